"""The library's calls on tensors, and operators by which tracers record them."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gausskl import _core
from gausskl._gaussians import Gaussians, from_parts
from gausskl._torch_operands import PER_TERM, RAISES, Inputs, Spec, computed_type, result_shape

PLAIN_TYPES = {Tensor, torch.nn.Parameter, type(None)}
_FORWARD_SCHEMA = (
    "(SymInt[] spec, Tensor? p_mean, Tensor? p_spread, Tensor? q_mean, Tensor? q_spread) -> Tensor"
)
_BACKWARD_SCHEMA = "(SymInt[] spec, Tensor?[] inputs, Tensor upstream, SymInt wanted) -> Tensor[]"


def is_observed(tensors: Inputs) -> bool:
    """Whether a mode or a subclass follows operations. It would not see those done in NumPy."""
    return (
        torch._C._len_torch_dispatch_stack() > 0
        or torch.overrides.has_torch_function(tensors)
        or not PLAIN_TYPES.issuperset(map(type, tensors))
    )


def _array(tensor: Tensor | None) -> Any:
    if tensor is None:
        return None
    if tensor.dtype is torch.bfloat16:
        return tensor.detach()
    # A NumPy view is several times quicker to make than a DLPack capsule.
    return tensor.numpy(force=True)


def _operands(spec: Spec, inputs: Inputs) -> tuple[Gaussians, Gaussians]:
    p = from_parts((spec[0], spec[1], _array(inputs[0]), _array(inputs[1])))
    return p, from_parts((spec[2], spec[3], _array(inputs[2]), _array(inputs[3])))


def _fake_values(spec: Spec, *inputs: Tensor | None) -> Tensor:
    return torch.empty(result_shape(spec, inputs), dtype=computed_type(inputs), device="cpu")


def _fake_gradients(spec: Spec, inputs: Inputs, upstream: Tensor, wanted: int) -> list[Tensor]:
    dtype = computed_type(inputs)
    return [
        torch.empty_like(x, dtype=dtype)
        for i, x in enumerate(inputs)
        if x is not None and wanted >> i & 1
    ]


class Divergence:
    """Defines the operators gausskl::NAME and gausskl::NAME_backward.

    They cost several times what a plain call does, so they run only where they are seen.
    `wanted` has a bit for each input, and a list of derivatives has one for each bit that is set.
    """

    def __init__(self, name: str, formula: Callable[..., Tensor]) -> None:
        self.formula = formula
        """formula(kl, p, q) gives it in terms of KL."""
        self._calls: _core.Divergence = getattr(_core, name)
        define: Any = partial(torch.library.custom_op, mutates_args=())
        self.operator = define(f"gausskl::{name}", self._values_as_faked, schema=_FORWARD_SCHEMA)
        self.operator.register_fake(_fake_values)
        self._backward_operator = define(
            f"gausskl::{name}_backward", self._gradients_as_faked, schema=_BACKWARD_SCHEMA
        )
        self._backward_operator.register_fake(_fake_gradients)

    def values(self, spec: Spec, inputs: Inputs) -> Tensor:
        return self.operator(spec, *inputs) if is_observed(inputs) else self._values(spec, inputs)

    def gradients(self, spec: Spec, inputs: Inputs, upstream: Tensor, wanted: int) -> list[Tensor]:
        if is_observed((*inputs, upstream)):
            return self._backward_operator(spec, list(inputs), upstream, wanted)
        return self.derivatives(spec, inputs, upstream, wanted)

    def derivatives(
        self,
        spec: Spec,
        inputs: Inputs,
        upstream: Tensor,
        wanted: int,
        tangents: Inputs | None = None,
    ) -> list[Tensor]:
        """The gradients, or their derivatives along the tangents. No tracer sees this."""
        p, q = _operands(spec, inputs)
        along = tangents and tuple(map(_array, tangents))
        results = self._calls.derivatives(
            p,
            q,
            _array(upstream),
            along,
            bool(spec[PER_TERM]),
            wanted,
            torch.get_num_threads(),
            False,
        )
        return [torch.from_numpy(result) for result in results if result is not None]

    def _values(self, spec: Spec, inputs: Inputs) -> Tensor:
        p, q = _operands(spec, inputs)
        call = self._calls.terms if spec[PER_TERM] else self._calls.values
        values = call(p, q, torch.get_num_threads(), bool(spec[RAISES]))
        return torch.from_numpy(np.asarray(values))

    # A compiler relies on the strides that the fake functions promised.
    def _values_as_faked(self, spec: Spec, *inputs: Tensor | None) -> Tensor:
        return self._values(spec, inputs).contiguous()

    def _gradients_as_faked(
        self, spec: Spec, inputs: Inputs, upstream: Tensor, wanted: int
    ) -> list[Tensor]:
        gradients = self.derivatives(spec, inputs, upstream, wanted)
        promised = _fake_gradients(spec, inputs, upstream, wanted)
        return [
            gradient if gradient.stride() == empty.stride() else empty.copy_(gradient)
            for gradient, empty in zip(gradients, promised, strict=True)
        ]
