"""KL on PyTorch CPU tensors, with autograd. It keeps to PyTorch's thread count.

Operands are gausskl's Gaussians, or torch.distributions' Normal, Independent and
MultivariateNormal.
"""

from torch import Tensor

from gausskl._functions import RAISES, Invalid
from gausskl._torch_autograd import apply, differentiable
from gausskl._torch_operands import Operand, read_operands
from gausskl._torch_operators import Divergence
from gausskl._torch_registry import Registration

__all__ = ["Registration", "kl", "kl_terms", "register", "symmetric_kl", "symmetric_kl_terms"]

_KL = differentiable(Divergence("kl", lambda kl, p, q: kl(p, q)))
_SYMMETRIC_KL = differentiable(Divergence("symmetric_kl", lambda kl, p, q: kl(p, q) + kl(q, p)))


def register() -> Registration:
    """Make torch.distributions.kl_divergence use gausskl, until the handle's remove().

    PyTorch's own code still takes whatever gausskl does not serve, and any invalid Gaussian.
    """
    return Registration(_KL)


def _compute(
    divergence: Divergence, p: Operand, q: Operand, per_term: bool, invalid: Invalid
) -> Tensor:
    forms_and_kinds, inputs, event_axes = read_operands(p, q)
    result = apply(divergence, [*forms_and_kinds, int(per_term), int(RAISES[invalid])], inputs)
    return result.sum(tuple(range(-event_axes, 0))) if event_axes and not per_term else result


def kl(p: Operand, q: Operand, *, invalid: Invalid = "raise") -> Tensor:
    """KL(p || q) in nats, one value per pair. Half-precision inputs give float32.

    With invalid="nan", an invalid Gaussian gives NaN in place of a ValueError.
    """
    return _compute(_KL, p, q, False, invalid)


def kl_terms(p: Operand, q: Operand, *, invalid: Invalid = "raise") -> Tensor:
    """KL(p || q) of diagonal Gaussians, one value per pair and dimension."""
    return _compute(_KL, p, q, True, invalid)


def symmetric_kl(p: Operand, q: Operand, *, invalid: Invalid = "raise") -> Tensor:
    """KL(p || q) + KL(q || p), not halved, one value per pair."""
    return _compute(_SYMMETRIC_KL, p, q, False, invalid)


def symmetric_kl_terms(p: Operand, q: Operand, *, invalid: Invalid = "raise") -> Tensor:
    """symmetric_kl of diagonal Gaussians, one value per pair and dimension."""
    return _compute(_SYMMETRIC_KL, p, q, True, invalid)
