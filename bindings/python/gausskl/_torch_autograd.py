"""The rules by which autograd and torch.func differentiate and batch a divergence.

Values, gradients and diagonal Hessian products come from the library.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._C._functorch import is_functorch_wrapped_tensor, is_legacy_batchedtensor
from torch._compile import _disable_dynamo
from torch.autograd import Function, forward_ad

from gausskl import _torch_stock as stock
from gausskl._gaussians import FULL
from gausskl._torch_operands import (
    Inputs,
    Spec,
    computed_type,
    element_shape,
    result_shape,
    row_ranks,
)
from gausskl._torch_operators import Divergence, is_observed

_UPSTREAM = 1 << 4


def _bits(flags: Sequence[Any]) -> int:
    return sum(1 << i for i, flag in enumerate(flags) if flag)


def _in_places(results: Sequence[Tensor | None], wanted: int) -> list[Tensor | None]:
    """One for each input, with None for those that are not wanted."""
    each = iter(results)
    return [next(each) if wanted >> i & 1 else None for i in range(4)]


def is_transforming() -> bool:
    """Whether forward mode or a transform of torch.func is at work."""
    return torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0


def _is_differentiated() -> bool:
    """Whether what a backward pass computes may be differentiated or batched in turn."""
    return torch.is_grad_enabled() or is_transforming()


class _Job:
    """A divergence with its spec."""

    __slots__ = ("divergence", "spec")

    def __init__(self, divergence: Divergence, spec: Spec) -> None:
        self.divergence = divergence
        self.spec = spec

    def gradients(self, inputs: Inputs, upstream: Tensor, wanted: int) -> Sequence[Tensor]:
        if is_legacy_batchedtensor(upstream):
            # The batches of is_grads_batched=True hide their memory, and take no rule of ours.
            return stock.gradients(
                self.divergence, self.spec, inputs, upstream, wanted, torch.float64
            )
        if _is_differentiated():
            return _Gradients.apply(self, wanted, *inputs, upstream)
        return self.divergence.gradients(self.spec, inputs, upstream, wanted)

    def backward(self, inputs: Inputs, upstream: Tensor, wanted: int) -> Sequence[Tensor]:
        """The gradients for inputs that require them."""
        if (
            not (torch.is_grad_enabled() and self.is_full())
            or is_transforming()
            or is_legacy_batchedtensor(upstream)
            # The function that torch.func.vjp returns runs after its transform has ended.
            or any(x is not None and is_functorch_wrapped_tensor(x) for x in inputs)
        ):
            return self.gradients(inputs, upstream, wanted)
        # A graph that is built once serves every Hessian product, of which TRPO takes many.
        with torch.no_grad():
            exact = self.gradients(inputs, upstream, wanted)
        return stock.with_graph(self.divergence, self.spec, inputs, upstream, wanted, exact)

    def is_full(self) -> bool:
        return FULL in (self.spec[1], self.spec[3])

    def slopes(self, inputs: Inputs, tangents: Inputs) -> Tensor:
        """The derivative of each result along the tangents."""
        dtype = computed_type(inputs)
        ones = torch.ones((), dtype=dtype).expand(result_shape(self.spec, inputs))
        shape = element_shape(self.spec, inputs)
        each = list(inputs)
        moves = []
        for i, (x, tangent, rank) in enumerate(
            zip(inputs, tangents, row_ranks(self.spec), strict=False)
        ):
            if x is None or tangent is None:
                continue
            if rank == 2 and x.shape[:-2].numel() < ones.numel():
                # A gradient for every pair would take far more memory than a shared matrix.
                return stock.second_derivatives(
                    self.divergence, self.spec, inputs, ones, tangents, _UPSTREAM, torch.float64
                )[0].to(dtype)
            each[i] = x.expand((*shape, shape[-1]) if rank == 2 else shape)
            moves.append(tangent)
        gradients = self.gradients(each, ones, _bits([t is not None for t in tangents]))
        total = torch.zeros_like(ones)
        for gradient, tangent in zip(gradients, moves, strict=True):
            terms = gradient * tangent
            row_axes = tuple(range(ones.ndim, terms.ndim))
            total = total + (terms.sum(row_axes) if row_axes else terms)
        return total

    def hessian_product(
        self, inputs: Inputs, upstream: Tensor, tangents: Inputs, wanted: int
    ) -> Sequence[Tensor]:
        if (
            self.is_full()
            or _is_differentiated()
            or is_observed((*inputs, upstream, *tangents))
            or any(t is not None and is_legacy_batchedtensor(t) for t in tangents)
        ):
            dtype = computed_type(inputs)
            products = stock.second_derivatives(
                self.divergence, self.spec, inputs, upstream, tangents, wanted, dtype
            )
            return [product.to(dtype) for product in products]
        return self.divergence.derivatives(self.spec, inputs, upstream, wanted, tangents)

    def with_new_first_axis(self, tensors: Inputs, axes: Sequence[int | None]) -> list[Any]:
        """Move vmap's axes in front of the batch, for the inputs and perhaps upstream."""
        cases = list(zip(tensors, axes, row_ranks(self.spec), strict=False))
        ranks = [x.ndim - rank - (axis is not None) for x, axis, rank in cases if x is not None]
        depth = max(0, *ranks)
        return [
            x
            if x is None or axis is None
            else x.movedim(axis, 0)[(slice(None),) + (None,) * (1 + depth + rank - x.ndim)]
            for x, axis, rank in cases
        ]


def _primals(ctx: Any) -> list[Any]:
    return [x if x is None else forward_ad.unpack_dual(x).primal for x in ctx.saved_tensors]


def _remember(ctx: Any, job: _Job, tensors: Inputs) -> None:
    ctx.job = job
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*tensors)
    ctx.save_for_forward(*tensors)


class _Values(Function):
    @staticmethod
    def forward(job: _Job, *inputs: Tensor) -> Tensor:
        return job.divergence.values(job.spec, inputs)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
        _remember(ctx, inputs[0], inputs[1:])

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if upstream[0] is None:
            return (None,) * 5
        _, a, b, c, d = ctx.needs_input_grad
        wanted = a | b << 1 | c << 2 | d << 3
        gradients = ctx.job.backward(ctx.saved_tensors, upstream[0], wanted)
        return None, *(gradients if wanted == 0b1111 else _in_places(gradients, wanted))

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Tensor:
        # PyTorch turns forward mode off here, which would hide this from an outer jvp.
        with forward_ad._set_fwd_grad_enabled(True):
            return ctx.job.slopes(_primals(ctx), tangents[1:])

    @staticmethod
    def vmap(info: Any, axes: Any, job: _Job, *inputs: Tensor) -> tuple[Tensor, int]:
        return _Values.apply(job, *job.with_new_first_axis(inputs, axes[1:])), 0


class _Gradients(Function):
    """Its tensors are the inputs, and then upstream."""

    @staticmethod
    def forward(job: _Job, wanted: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tuple(job.divergence.gradients(job.spec, tensors[:4], tensors[4], wanted))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.wanted = inputs[1]
        _remember(ctx, inputs[0], inputs[2:])

    @staticmethod
    def backward(ctx: Any, *weights: Tensor | None) -> tuple[Tensor | None, ...]:
        if all(weight is None for weight in weights):
            return (None,) * 7
        *inputs, upstream = ctx.saved_tensors
        # The Hessian is symmetric, so the weights serve as tangents.
        tangents = _in_places(weights, ctx.wanted)
        wanted = _bits(ctx.needs_input_grad[2:6])
        products = ctx.job.hessian_product(inputs, upstream, tangents, wanted) if wanted else ()
        for_upstream = ctx.job.slopes(inputs, tangents) if ctx.needs_input_grad[6] else None
        return None, None, *_in_places(products, wanted), for_upstream

    @staticmethod
    def jvp(ctx: Any, *given: Tensor | None) -> tuple[Tensor, ...]:
        tangents, of_upstream = given[2:6], given[6]
        with forward_ad._set_fwd_grad_enabled(True):
            *inputs, upstream = _primals(ctx)
            parts = []
            if any(tangent is not None for tangent in tangents):
                parts.append(ctx.job.hessian_product(inputs, upstream, tangents, ctx.wanted))
            if of_upstream is not None:
                parts.append(ctx.job.gradients(inputs, of_upstream, ctx.wanted))
            return tuple(sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True))

    @staticmethod
    def vmap(info: Any, given_axes: Any, job: _Job, wanted: int, *given: Tensor) -> tuple[Any, int]:
        tensors, axes = list(given), list(given_axes[2:])
        shapes = []
        for i in (i for i in range(4) if wanted >> i & 1):
            # An input that the batch shares still has a gradient for each of its entries.
            if axes[i] is None:
                tensors[i], axes[i] = tensors[i].expand(info.batch_size, *tensors[i].shape), 0
            shapes.append(tensors[i].movedim(axes[i], 0).shape)
        gradients = _Gradients.apply(job, wanted, *job.with_new_first_axis(tensors, axes))
        return tuple(x.reshape(shape) for x, shape in zip(gradients, shapes, strict=True)), 0


class _QuickValues(Function):
    """For reverse mode alone. The setup_context that transforms need would triple a small call."""

    @staticmethod
    def forward(ctx: Any, job: _Job, *inputs: Tensor) -> Tensor:
        ctx.job = job
        ctx.save_for_backward(*inputs)
        return job.divergence.values(job.spec, inputs)

    backward = staticmethod(_Values.backward)


def _remember_operator(
    divergence: Divergence, ctx: Any, inputs: tuple[Any, ...], output: Tensor
) -> None:
    ctx.job = _Job(divergence, inputs[0])
    ctx.save_for_backward(*inputs[1:])


def differentiable(divergence: Divergence) -> Divergence:
    """Give its operator a backward pass."""
    divergence.operator.register_autograd(
        _Values.backward, setup_context=partial(_remember_operator, divergence)
    )
    return divergence


def apply(divergence: Divergence, spec: Spec, inputs: Inputs) -> Tensor:
    if is_transforming():
        return _transform(divergence, spec, list(inputs))
    if torch.compiler.is_compiling():
        return divergence.operator(spec, *inputs)
    return _QuickValues.apply(_Job(divergence, spec), *inputs)


# A compiler would record the operator, which has a rule for reverse mode alone.
@_disable_dynamo
def _transform(divergence: Divergence, spec: Spec, inputs: list[Any]) -> Tensor:
    for i in (0, 2):
        # A batch of such numbers would be refused as a column.
        if spec[i + 1] == FULL and inputs[i].ndim == 0:
            inputs[i] = inputs[i].expand(inputs[i + 1].shape[-1:])
    return _Values.apply(_Job(divergence, spec), *inputs)
