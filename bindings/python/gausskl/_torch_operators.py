"""A divergence as PyTorch sees it: an autograd function, and operators for tracers to record.

A "spec" is the list [p's form, p's kind, q's form, q's kind, per term, raises], because an
operator's other arguments must be tensors.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gausskl import _core
from gausskl._gaussians import NORMAL, Gaussians, from_parts
from gausskl._torch_operands import Inputs, computed_type, mean_shapes

_PER_TERM = 4
_RAISES = 5
_UNWRAPPED_TYPES = {Tensor, torch.nn.Parameter, type(None)}
_FORWARD_SCHEMA = (
    "(SymInt[] spec, Tensor? p_mean, Tensor? p_spread, Tensor? q_mean, Tensor? q_spread) -> Tensor"
)
_BACKWARD_SCHEMA = "(SymInt[] spec, Tensor?[] inputs, Tensor upstream, SymInt wanted) -> Tensor[]"


def _is_observed(tensors: Inputs) -> bool:
    """Whether a mode or a subclass follows operations. It would not see those done in NumPy."""
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch.overrides.has_torch_function(tensors)
        or not _UNWRAPPED_TYPES.issuperset(map(type, tensors))
    )


def _array(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    if tensor.dtype is torch.bfloat16:
        return tensor.detach()
    # A NumPy view is several times quicker to make than a DLPack capsule.
    return tensor.numpy(force=True)


def _operands(spec: list[int], inputs: Inputs) -> tuple[Gaussians, Gaussians]:
    p = from_parts((spec[0], spec[1], _array(inputs[0]), _array(inputs[1])))
    return p, from_parts((spec[2], spec[3], _array(inputs[2]), _array(inputs[3])))


def _fake_values(spec: list[int], *inputs: Tensor | None) -> Tensor:
    shapes = mean_shapes(spec[1], inputs[:2]) + mean_shapes(spec[3], inputs[2:])
    shape = torch.broadcast_shapes(*shapes)
    if NORMAL not in (spec[1], spec[3]):
        shape = (shape or (1,)) if spec[_PER_TERM] else shape[:-1]
    return torch.empty(shape, dtype=computed_type(inputs), device="cpu")


def _fake_gradients(spec: list[int], inputs: Inputs, upstream: Tensor, wanted: int) -> list[Tensor]:
    dtype = computed_type(inputs)
    return [
        torch.empty_like(x, dtype=dtype)
        for i, x in enumerate(inputs)
        if x is not None and wanted >> i & 1
    ]


class Divergence:
    """Defines the operators gausskl::NAME and gausskl::NAME_backward.

    They cost several times what the autograd function does, so they run only where they are seen.
    """

    def __init__(self, name: str) -> None:
        self._calls: _core.Divergence = getattr(_core, name)
        define: Any = partial(torch.library.custom_op, mutates_args=())
        self.operator = define(f"gausskl::{name}", self._values_as_faked, schema=_FORWARD_SCHEMA)
        self.operator.register_fake(_fake_values)
        self.operator.register_autograd(self.backward, setup_context=_save)
        self._backward_operator = define(
            f"gausskl::{name}_backward", self._gradients_as_faked, schema=_BACKWARD_SCHEMA
        )
        self._backward_operator.register_fake(_fake_gradients)

    def apply(self, spec: list[int], inputs: Inputs) -> Tensor:
        if torch.compiler.is_compiling():
            return self.operator(spec, *inputs)
        # Transforms that gausskl lacks fail here, where an operator could drop their derivatives.
        return _Function.apply((self, spec), *inputs)

    def backward(self, ctx: Any, upstream: Tensor) -> tuple[Tensor | None, ...]:
        """Return a gradient, or None, for the spec and for each input."""
        if torch.is_grad_enabled():
            raise RuntimeError(
                "gausskl.torch has no second derivative, so it refuses create_graph=True"
            )
        needs = ctx.needs_input_grad[1:]
        wanted = needs[0] | needs[1] << 1 | needs[2] << 2 | needs[3] << 3
        inputs = list(ctx.saved_tensors)
        compute = self._backward_operator if _is_observed([*inputs, upstream]) else self._gradients
        gradients = iter(compute(ctx.spec, inputs, upstream, wanted))
        return None, *[next(gradients) if needed else None for needed in needs]

    def values(self, spec: list[int], inputs: Inputs) -> Tensor:
        p, q = _operands(spec, inputs)
        call = self._calls.terms if spec[_PER_TERM] else self._calls.values
        values = call(p, q, torch.get_num_threads(), bool(spec[_RAISES]))
        return torch.from_numpy(values.__array__())

    def _gradients(
        self, spec: list[int], inputs: Inputs, upstream: Tensor, wanted: int
    ) -> list[Tensor]:
        p, q = _operands(spec, inputs)
        gradients = self._calls.gradient(
            p, q, _array(upstream), bool(spec[_PER_TERM]), wanted, torch.get_num_threads(), False
        )
        return [torch.from_numpy(gradient) for gradient in gradients if gradient is not None]

    # A compiler relies on the strides that the fake functions promised.
    def _values_as_faked(self, spec: list[int], *inputs: Tensor | None) -> Tensor:
        return self.values(spec, inputs).contiguous()

    def _gradients_as_faked(
        self, spec: list[int], inputs: Inputs, upstream: Tensor, wanted: int
    ) -> list[Tensor]:
        gradients = self._gradients(spec, inputs, upstream, wanted)
        promised = _fake_gradients(spec, inputs, upstream, wanted)
        return [
            gradient if gradient.stride() == empty.stride() else empty.copy_(gradient)
            for gradient, empty in zip(gradients, promised, strict=True)
        ]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.spec = inputs[0]
    ctx.save_for_backward(*inputs[1:])


class _Function(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, job: tuple[Divergence, list[int]], *inputs: Tensor) -> Tensor:
        divergence, spec = ctx.divergence, ctx.spec = job
        ctx.save_for_backward(*inputs)
        if _is_observed(inputs):
            return divergence.operator(spec, *inputs)
        return divergence.values(spec, inputs)

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.divergence.backward(ctx, upstream[0])
