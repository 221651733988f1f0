"""The KL divergence between Gaussians: fast, and accurate however close they are.

>>> import gausskl as gk
>>> float(gk.kl(gk.Normal(1.0, variance=1.0), gk.standard_normal))
0.5

For a differentiable loss on PyTorch tensors, import gausskl.torch.
"""

from gausskl import _core
from gausskl._functions import (
    Bank,
    Gradients,
    active_isa,
    kl,
    kl_gradient,
    kl_hessian_product,
    kl_sum,
    kl_terms,
    kl_terms_gradient,
    kl_terms_hessian_product,
    pairwise_kl,
    pairwise_symmetric_kl,
    symmetric_kl,
    symmetric_kl_gradient,
    symmetric_kl_hessian_product,
    symmetric_kl_sum,
    symmetric_kl_terms,
    symmetric_kl_terms_gradient,
    symmetric_kl_terms_hessian_product,
)
from gausskl._gaussians import Diagonal, Full, Gaussians, Normal, standard_normal

__version__ = _core.version()

__all__ = [
    "Bank",
    "Diagonal",
    "Full",
    "Gaussians",
    "Gradients",
    "Normal",
    "active_isa",
    "kl",
    "kl_gradient",
    "kl_hessian_product",
    "kl_sum",
    "kl_terms",
    "kl_terms_gradient",
    "kl_terms_hessian_product",
    "pairwise_kl",
    "pairwise_symmetric_kl",
    "standard_normal",
    "symmetric_kl",
    "symmetric_kl_gradient",
    "symmetric_kl_hessian_product",
    "symmetric_kl_sum",
    "symmetric_kl_terms",
    "symmetric_kl_terms_gradient",
    "symmetric_kl_terms_hessian_product",
]
