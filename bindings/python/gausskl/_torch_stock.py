"""The derivatives that the library lacks, from differentiating PyTorch's own KL."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, Normal
from torch.distributions.kl import _kl_multivariatenormal_multivariatenormal, _kl_normal_normal

from gausskl._gaussians import DIAGONAL_FORMS, FULL, FULL_FORMS
from gausskl._torch_operands import Inputs, Spec, element_shape, result_shape
from gausskl._torch_operators import Divergence


def _factor(matrix: Tensor) -> Tensor:
    return torch.linalg.cholesky_ex(matrix).L


def _factor_of_inverse(matrix: Tensor) -> Tensor:
    root = _factor(matrix.flip(-2, -1)).flip(-2, -1).mT
    return torch.linalg.solve_triangular(
        root, torch.eye(matrix.shape[-1], dtype=matrix.dtype), upper=False
    )


_SCALES: dict[str, Callable[[Tensor], Tensor]] = {
    "variance": torch.sqrt,
    "stddev": torch.positive,
    "log_variance": lambda spread: (spread / 2).exp(),
    "log_stddev": torch.exp,
    "precision": torch.rsqrt,
    "softplus_stddev": lambda spread: torch.nn.functional.softplus(spread, threshold=40),
    "covariance": _factor,
    "precision_matrix": _factor_of_inverse,
    "cholesky": torch.tril,
    "upper_cholesky": lambda spread: spread.mT.tril(),
}
_SCALE_OF_FORM = {form: _SCALES[name] for name, form in (DIAGONAL_FORMS | FULL_FORMS).items()}


def _values(divergence: Divergence, spec: Spec, inputs: Inputs, dtype: torch.dtype) -> Tensor:
    shape = element_shape(spec, inputs)
    is_full = FULL in (spec[1], spec[3])

    def distribution(form: int, kind: int, mean: Tensor | None, spread: Tensor | None) -> Any:
        if mean is None or spread is None:
            mean, scale = torch.zeros((), dtype=dtype), torch.ones((), dtype=dtype)
        else:
            mean, scale = mean.to(dtype), _SCALE_OF_FORM[form](spread.to(dtype))
        if not is_full:
            return Normal(mean.expand(shape), scale, validate_args=False)
        if kind != FULL:
            scale = scale.expand(*scale.shape[:-1], shape[-1]).diag_embed()
        return MultivariateNormal(mean.expand(shape), scale_tril=scale, validate_args=False)

    p, q = (distribution(spec[i], spec[i + 1], inputs[i], inputs[i + 1]) for i in (0, 2))
    if is_full:
        return divergence.formula(_kl_multivariatenormal_multivariatenormal, p, q)
    terms = divergence.formula(_kl_normal_normal, p, q)
    return terms if result_shape(spec, inputs) == shape else terms.sum(-1)


def _pull_back(
    function: Callable[[Inputs], Any], at: Inputs, wanted: int, weights: Any
) -> list[Tensor]:
    chosen = [i for i in range(len(at)) if wanted >> i & 1]

    def of_chosen(*values: Tensor) -> Any:
        replaced = dict(zip(chosen, values, strict=True))
        return function([replaced.get(i, x) for i, x in enumerate(at)])

    return list(torch.func.vjp(of_chosen, *(at[i] for i in chosen))[1](weights))


def gradients(
    divergence: Divergence,
    spec: Spec,
    inputs: Inputs,
    upstream: Tensor,
    wanted: int,
    dtype: torch.dtype,
) -> list[Tensor]:
    return _pull_back(
        lambda x: _values(divergence, spec, x, dtype), inputs, wanted, upstream.to(dtype)
    )


def with_graph(
    divergence: Divergence,
    spec: Spec,
    inputs: Inputs,
    upstream: Tensor,
    wanted: int,
    exact: Sequence[Tensor],
) -> list[Tensor]:
    """Return the exact gradients, with the graph of PyTorch's own for a later backward pass."""
    # One tensor may serve as several inputs.
    views = [x if x is None else x.view_as(x) for x in inputs]
    chosen = [x for i, x in enumerate(views) if x is not None and wanted >> i & 1]
    values = _values(divergence, spec, views, exact[0].dtype)
    rough = torch.autograd.grad(values, chosen, upstream, create_graph=True)
    return [a + (b - b.detach()).where(b.isfinite(), 0) for a, b in zip(exact, rough, strict=True)]


def second_derivatives(
    divergence: Divergence,
    spec: Spec,
    inputs: Inputs,
    upstream: Tensor,
    tangents: Inputs,
    wanted: int,
    dtype: torch.dtype,
) -> list[Tensor]:
    """Differentiate the gradients times the tangents. Bit 4 of `wanted` is for `upstream`."""
    moved = sum(1 << i for i, tangent in enumerate(tangents) if tangent is not None)
    weights = [
        t.to(x.dtype)
        for x, t in zip(inputs, tangents, strict=True)
        if x is not None and t is not None
    ]

    def first(at: Sequence[Any]) -> list[Tensor]:
        return gradients(divergence, spec, at[:4], at[4], moved, dtype)

    return _pull_back(first, [*inputs, upstream], wanted, weights)
