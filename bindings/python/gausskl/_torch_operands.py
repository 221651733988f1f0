"""Turns what gausskl.torch accepts into forms, kinds and tensors."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, distributions
from torch.utils.dlpack import from_dlpack

from gausskl._arrays import as_array, special_parts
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

Operand: TypeAlias = Gaussians | distributions.Distribution

Inputs: TypeAlias = Sequence[Tensor | None]
"""p's mean and spread, and then q's. Those of standard_normal are None."""

Spec: TypeAlias = list[int]
"""p's form and kind, q's form and kind, and two flags: an operator takes no other objects."""

PER_TERM = 4
RAISES = 5

_NAMES = ("p's mean", "p's spread", "q's mean", "q's spread")
_SINGLE = (torch.float32, torch.float16, torch.bfloat16)


def computed_type(inputs: Sequence[Any]) -> torch.dtype:
    types = [x.dtype for x in inputs if isinstance(x, Tensor)]
    return torch.float32 if types and all(dtype in _SINGLE for dtype in types) else torch.float64


def mean_shapes(kind: int, inputs: Inputs) -> list[torch.Size]:
    """The shapes of one operand's mean and spread, with a matrix counted as a row."""
    mean, spread = inputs
    if mean is None or spread is None:
        return []
    return [mean.shape, spread.shape[:-1] if kind == FULL else spread.shape]


def row_ranks(spec: Spec) -> list[int]:
    """How many of the last axes belong to one Gaussian, for each input and then for the result."""
    kinds = (spec[1], spec[3])
    if NORMAL in kinds:
        return [0] * 5
    return [rank for kind in kinds for rank in (1, 2 if kind == FULL else 1)] + [spec[PER_TERM]]


def element_shape(spec: Spec, inputs: Inputs) -> torch.Size:
    """The shape to which the means broadcast."""
    shapes = mean_shapes(spec[1], inputs[:2]) + mean_shapes(spec[3], inputs[2:])
    return torch.broadcast_shapes((1,) * row_ranks(spec)[0], *shapes)


def result_shape(spec: Spec, inputs: Inputs) -> torch.Size:
    shape = element_shape(spec, inputs)
    return shape if spec[PER_TERM] or NORMAL in (spec[1], spec[3]) else shape[:-1]


def unwrap(operand: Operand, name: str) -> tuple[Parts, int]:
    """Return the parts, and how many more of the last axes belong to one event."""
    if isinstance(operand, Gaussians):
        return operand._parts, 0
    if isinstance(operand, distributions.Normal):
        return (DIAGONAL_FORMS["stddev"], NORMAL, operand.loc, operand.scale), 0
    if isinstance(operand, distributions.MultivariateNormal):
        # Reading scale_tril would cache an expanded view, which has no gradient if it was made in
        # inference mode. PyTorch's own KL reads this attribute too.
        return (FULL_FORMS["cholesky"], FULL, operand.loc, operand._unbroadcasted_scale_tril), 0
    if not isinstance(operand, distributions.Independent):
        raise TypeError(f"{name} must be a Gaussian, not {type(operand).__name__}")
    (form, kind, mean, spread), axes = unwrap(operand.base_dist, name)
    axes += operand.reinterpreted_batch_ndims
    if kind == NORMAL and axes > 0:
        return (form, DIAGONAL, mean, spread), axes - 1
    return (form, kind, mean, spread), axes


def _as_tensor(given: Any, name: str) -> Tensor:
    if isinstance(given, Tensor):
        if not given.is_cpu:
            raise TypeError(f"{name[0]} is on {given.device}, and gausskl runs only on the CPU")
        return given
    special = list(special_parts(given))
    if any(isinstance(part, Tensor) for part in special):
        parts = [_as_tensor(part, name) for part in given]
        if any(part.shape != parts[0].shape for part in parts):
            raise TypeError(f"{name} is not an array of numbers: its parts differ in shape")
        return torch.stack([x.to(torch.promote_types(x.dtype, computed_type([x]))) for x in parts])
    if torch.compiler.is_dynamo_compiling() and not special:
        # The compiler holds plain arrays as tensors already, and cannot follow as_array.
        return torch.as_tensor(np.asarray(given))
    array = as_array(given, name)
    if not isinstance(array, np.ndarray):
        return from_dlpack(array)
    # A copy, since autograd would not notice a change to the array before the backward pass.
    tensor = torch.from_numpy(array.copy(order="K"))
    return tensor.view(torch.bfloat16) if array.dtype == np.uint16 else tensor


def _as_inputs(p: Parts, q: Parts) -> list[Any]:
    inputs = [p[2], p[3], q[2], q[3]]
    numbers = []
    for i, given in enumerate(inputs):
        if type(given) is Tensor and given.is_cpu:
            continue
        if (p if i < 2 else q)[1] == STANDARD:
            inputs[i] = None
        elif isinstance(given, (int, float)):
            numbers.append(i)
        else:
            inputs[i] = _as_tensor(given, _NAMES[i])
    for i in numbers:
        inputs[i] = torch.tensor(inputs[i], dtype=computed_type(inputs), device="cpu")
    return inputs


def _check_event(event: torch.Size, shapes: list[torch.Size]) -> None:
    """The shapes may broadcast to a distribution's event, but may not stretch it."""
    for shape in shapes:
        if any(size not in (1, own) for size, own in zip(shape[::-1], event[::-1], strict=False)):
            raise ValueError(f"the event shape {tuple(event)} cannot meet {tuple(shape)}")


def read_operands(p: Operand, q: Operand) -> tuple[list[int], Inputs, int]:
    """Return the form and kind of p and of q, the inputs, and the event's axes before its last."""
    p_parts, p_axes = unwrap(p, "p")
    q_parts, q_axes = unwrap(q, "q")
    inputs = _as_inputs(p_parts, q_parts)
    if isinstance(p, Gaussians):
        if not isinstance(q, Gaussians):
            _check_event(q.event_shape, mean_shapes(p_parts[1], inputs[:2]))
    elif isinstance(q, Gaussians):
        _check_event(p.event_shape, mean_shapes(q_parts[1], inputs[2:]))
    elif p.event_shape != q.event_shape:
        raise ValueError(f"the event shapes differ: {p.event_shape} and {q.event_shape}")
    return [p_parts[0], p_parts[1], q_parts[0], q_parts[1]], inputs, max(p_axes, q_axes)
