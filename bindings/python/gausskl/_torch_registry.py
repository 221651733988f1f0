"""Puts gausskl behind torch.distributions.kl_divergence."""

import sys
from collections.abc import Callable
from functools import reduce
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.distributions import Independent, MultivariateNormal, Normal, register_kl
from torch.distributions.kl import _KL_MEMOIZE, _KL_REGISTRY, _dispatch_kl

from gausskl._gaussians import DIAGONAL, DIAGONAL_FORMS, FULL, FULL_FORMS
from gausskl._torch_autograd import apply, is_transforming
from gausskl._torch_operands import computed_type, unwrap
from gausskl._torch_operators import PLAIN_TYPES, Divergence

Rule: TypeAlias = Callable[[Any, Any], Tensor]
Side: TypeAlias = tuple[tuple[int, int, Tensor, Tensor], int]
"""The parts, and how many more of the last axes belong to one event."""

_FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)


def _read_plain(given: Any) -> Side | None:
    return unwrap(given, "it")


def _read_independent(given: Any) -> Side | None:
    # A subclass may have a rule of its own, which PyTorch's rule for Independent will find.
    return unwrap(given, "it") if type(given.base_dist) is Normal else None


def _read_gpytorch(given: Any) -> Side | None:
    operators = sys.modules["linear_operator.operators"]
    covariance = given.lazy_covariance_matrix
    if isinstance(covariance, operators.DiagLinearOperator):
        return (DIAGONAL_FORMS["variance"], DIAGONAL, given.loc, covariance.diagonal()), 0
    if isinstance(covariance, operators.CholLinearOperator) and not covariance.upper:
        return (FULL_FORMS["cholesky"], FULL, given.loc, covariance.root.to_dense()), 0
    return None


def _is_served(tensors: list[Tensor]) -> bool:
    """A graph that may leave this process must not need gausskl."""
    if torch.compiler.is_dynamo_compiling():
        if torch.compiler.is_exporting() or is_transforming():
            return False
    elif torch._C._len_torch_dispatch_stack() > 0 or torch.jit.is_tracing():  # type: ignore[attr-defined]
        return False
    return all(
        type(x) in PLAIN_TYPES
        and x.is_cpu
        and x.dtype in _FLOATS
        and x.layout == torch.strided
        and not x.is_nested
        for x in tensors
    )


def _compute(kl: Divergence, p: Side, q: Side) -> Tensor | None:
    ((p_form, p_kind, p_mean, p_spread), axes), ((q_form, q_kind, q_mean, q_spread), q_axes) = p, q
    inputs = [p_mean, p_spread, q_mean, q_spread]
    if (
        axes != q_axes
        or (p_kind != q_kind and FULL not in (p_kind, q_kind))
        or not _is_served(inputs)
    ):
        return None
    # PyTorch's rule of promotion, in which a tensor with no axes counts only among its like.
    dtype = reduce(torch.promote_types, [x.dtype for x in [x for x in inputs if x.ndim] or inputs])
    if torch.is_grad_enabled() and any(x.requires_grad for x in inputs):
        # PyTorch does not keep these for the backward pass, so a program may write over them.
        wide = computed_type(inputs)
        inputs[:3] = p_mean.to(wide) - q_mean.to(wide), p_spread.clone(), p_mean.new_zeros(())
    raises = not torch.compiler.is_compiling()
    try:
        result = apply(kl, [p_form, p_kind, q_form, q_kind, 0, int(raises)], inputs)
    except ValueError:
        return None
    return (result.sum(tuple(range(-axes, 0))) if axes else result).to(dtype)


def _in_front_of(own: Rule, kl: Divergence, read: Callable[[Any], Side | None]) -> Rule:
    def rule(p: Any, q: Any) -> Tensor:
        sides = (read(p), read(q)) if p.event_shape == q.event_shape else (None, None)
        result = _compute(kl, sides[0], sides[1]) if sides[0] and sides[1] else None
        return own(p, q) if result is None else result

    return rule


def _install(kind: type, rule: Rule) -> Rule:
    # Registering forgets what was looked up, and torch.compile cannot trace a new lookup.
    known = [*_KL_MEMOIZE, (kind, kind)]
    register_kl(kind, kind)(rule)
    _KL_MEMOIZE.update({types: _dispatch_kl(*types) for types in known})
    return rule


class Registration:
    """Undoes register() on remove(), or at the end of a `with` block."""

    _count = 0
    _replaced: dict[type, tuple[Rule, Rule]] = {}  # noqa: RUF012
    """For each class, the rule that was there and ours."""

    def __init__(self, kl: Divergence) -> None:
        readers: dict[type, Callable[[Any], Side | None]] = {
            Normal: _read_plain,
            MultivariateNormal: _read_plain,
            Independent: _read_independent,
        }
        if "gpytorch" in sys.modules:
            readers[sys.modules["gpytorch"].distributions.MultivariateNormal] = _read_gpytorch
        for kind, read in readers.items():
            if kind not in self._replaced:
                own = _KL_REGISTRY[kind, kind]
                self._replaced[kind] = own, _install(kind, _in_front_of(own, kl, read))
        Registration._count += 1
        self._is_active = True

    def remove(self) -> None:
        """PyTorch's own rules return once every registration is removed."""
        Registration._count -= self._is_active
        self._is_active = False
        while Registration._count == 0 and self._replaced:
            kind, (own, ours) = self._replaced.popitem()
            if _KL_REGISTRY[kind, kind] is ours:
                _install(kind, own)

    def __enter__(self) -> "Registration":
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
