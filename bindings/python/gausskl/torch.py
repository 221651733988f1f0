"""KL on PyTorch CPU tensors, with autograd. It keeps to PyTorch's thread count.

Operands are gausskl's Gaussians, or torch.distributions' Normal, Independent and
MultivariateNormal.
"""

from typing import Any, TypeAlias

import torch
from torch import Tensor, distributions

from gausskl import _core
from gausskl._functions import Invalid, raises
from gausskl._gaussians import (
    DIAGONAL,
    DIAGONAL_FORMS,
    FULL,
    FULL_FORMS,
    NORMAL,
    STANDARD,
    Gaussians,
    Parts,
)

__all__ = ["kl", "kl_terms"]

Operand: TypeAlias = Gaussians | distributions.Distribution

# A "spec" is the list [p's form, p's kind, q's form, q's kind, per term, raises], because an
# operator's other arguments must be tensors.
_PER_TERM = 4
_RAISES = 5
_SINGLE = (torch.float32, torch.float16, torch.bfloat16)


def _array(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    if tensor.dtype is torch.bfloat16 or tensor.is_neg() or torch.is_grad_enabled():
        return tensor.detach()
    # A NumPy view is several times quicker to make than a DLPack capsule.
    return tensor.numpy()


def _operands(spec: list[int], arrays: list[Any]) -> tuple[Parts, Parts]:
    return (spec[0], spec[1], arrays[0], arrays[1]), (spec[2], spec[3], arrays[2], arrays[3])


def _forward(
    spec: list[int],
    p_mean: Tensor | None,
    p_spread: Tensor | None,
    q_mean: Tensor | None,
    q_spread: Tensor | None,
) -> Tensor:
    p, q = _operands(spec, [_array(p_mean), _array(p_spread), _array(q_mean), _array(q_spread)])
    call = _core.kl_terms if spec[_PER_TERM] else _core.kl
    return torch.from_numpy(call(p, q, torch.get_num_threads(), bool(spec[_RAISES])).__array__())


def _backward(
    spec: list[int], inputs: list[Tensor | None], upstream: Tensor, wanted: int
) -> list[Tensor]:
    p, q = _operands(spec, [_array(tensor) for tensor in inputs])
    gradients = _core.gradient(
        p, q, _array(upstream), bool(spec[_PER_TERM]), wanted, torch.get_num_threads(), False
    )
    return [torch.from_numpy(gradient) for gradient in gradients if gradient is not None]


def _input_gradients(ctx: Any, upstream: Tensor, backward: Any) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "gausskl.torch has no second derivative, so it refuses create_graph=True"
        )
    needs = ctx.needs_input_grad[1:]
    wanted = needs[0] | needs[1] << 1 | needs[2] << 2 | needs[3] << 3
    gradients = iter(backward(ctx.spec, list(ctx.saved_tensors), upstream, wanted))
    return None, *[next(gradients) if needed else None for needed in needs]


class _Eager(torch.autograd.Function):
    """It costs a fraction of what the operator below does, which only torch.compile needs."""

    @staticmethod
    def forward(ctx: Any, spec: list[int], *inputs: Tensor) -> Tensor:
        ctx.spec = spec
        ctx.save_for_backward(*inputs)
        return _forward(spec, *inputs)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return _input_gradients(ctx, upstream[0], _backward)


_operator = torch.library.custom_op("gausskl::kl", _forward, mutates_args=())
_backward_operator = torch.library.custom_op("gausskl::kl_backward", _backward, mutates_args=())


def _computed_type(inputs: Any) -> torch.dtype:
    types = [x.dtype for x in inputs if isinstance(x, Tensor)]
    return torch.float32 if types and all(dtype in _SINGLE for dtype in types) else torch.float64


@_operator.register_fake
def _(spec: list[int], *inputs: Tensor | None) -> Tensor:
    kinds = (spec[1], spec[1], spec[3], spec[3])
    # Each as the shape of a mean.
    shapes = [
        x.shape[:-1] if kinds[i] == FULL and i % 2 else x.shape
        for i, x in enumerate(inputs)
        if x is not None
    ]
    shape = torch.broadcast_shapes(*shapes)
    if NORMAL not in kinds:
        shape = (shape or (1,)) if spec[_PER_TERM] else shape[:-1]
    return torch.empty(shape, dtype=_computed_type(inputs))


@_backward_operator.register_fake
def _(spec: list[int], inputs: list[Tensor | None], upstream: Tensor, wanted: int) -> list[Tensor]:
    return [
        upstream.new_empty(x.shape)
        for i, x in enumerate(inputs)
        if x is not None and wanted >> i & 1
    ]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.spec = inputs[0]
    ctx.save_for_backward(*inputs[1:])


_operator.register_autograd(
    lambda ctx, upstream: _input_gradients(ctx, upstream, _backward_operator), setup_context=_save
)


def _unwrap(operand: Operand, name: str) -> tuple[Parts, int]:
    """Return the parts, and how many more of the last axes belong to one event."""
    if isinstance(operand, Gaussians):
        return operand._parts, 0
    if isinstance(operand, distributions.Normal):
        return (DIAGONAL_FORMS["stddev"], NORMAL, operand.loc, operand.scale), 0
    if isinstance(operand, distributions.MultivariateNormal):
        return (FULL_FORMS["cholesky"], FULL, operand.loc, operand.scale_tril), 0
    if not isinstance(operand, distributions.Independent):
        raise TypeError(f"{name} must be a Gaussian, not {type(operand).__name__}")
    (form, kind, mean, spread), axes = _unwrap(operand.base_dist, name)
    axes += operand.reinterpreted_batch_ndims
    if kind == NORMAL and axes > 0:
        return (form, DIAGONAL, mean, spread), axes - 1
    return (form, kind, mean, spread), axes


def _as_tensor(given: Any, others: list[Any]) -> Tensor:
    if isinstance(given, int | float):
        return torch.tensor(given, dtype=_computed_type(others))
    return torch.tensor(given, dtype=torch.float64 if isinstance(given, list | tuple) else None)


def _divergence(p: Operand, q: Operand, per_term: bool, invalid: Invalid) -> Tensor:
    p_parts, p_axes = _unwrap(p, "p")
    q_parts, q_axes = _unwrap(q, "q")
    if (
        p_axes != q_axes
        and isinstance(p, distributions.Distribution)
        and isinstance(q, distributions.Distribution)
    ):
        raise ValueError(f"the event shapes differ: {p.event_shape} and {q.event_shape}")
    inputs = [
        *((None, None) if p_parts[1] == STANDARD else p_parts[2:]),
        *((None, None) if q_parts[1] == STANDARD else q_parts[2:]),
    ]
    for i, given in enumerate(inputs):
        if isinstance(given, Tensor):
            if not given.is_cpu:
                raise TypeError(
                    f"{'ppqq'[i]} is on {given.device}, and gausskl runs only on the CPU"
                )
        elif given is not None:
            inputs[i] = _as_tensor(given, inputs)
    spec = [p_parts[0], p_parts[1], q_parts[0], q_parts[1], int(per_term), int(raises(invalid))]
    result: Tensor = (_operator if torch.compiler.is_compiling() else _Eager.apply)(spec, *inputs)
    axes = 0 if per_term else max(p_axes, q_axes)
    return result.sum(tuple(range(-axes, 0))) if axes else result


def kl(p: Operand, q: Operand, *, invalid: Invalid = "raise") -> Tensor:
    """KL(p || q) in nats, one value per pair. Half-precision inputs give float32.

    With invalid="nan", an invalid Gaussian gives NaN in place of a ValueError.
    """
    return _divergence(p, q, False, invalid)


def kl_terms(p: Operand, q: Operand, *, invalid: Invalid = "raise") -> Tensor:
    """KL(p || q) of diagonal Gaussians, one value per pair and dimension."""
    return _divergence(p, q, True, invalid)
