"""The conversions that gausskl and gausskl.torch ask for when they cannot read an input as it is.

Here, as in the extension module, an array of uint16 holds the bits of bfloat16.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

_DLPACK_CPU_DEVICES = (1, 3)  # plain and pinned memory
_PLAIN_TYPES = frozenset((float, int, np.ndarray, np.float64, np.float32))


def special_parts(given: Any) -> Iterator[Any]:
    """Yield whatever in nested sequences may hold more than its values: a mask, or a gradient."""
    if type(given) in _PLAIN_TYPES:
        return
    if type(given) is not list and (
        not isinstance(given, Sequence) or isinstance(given, (str, bytes, memoryview))
    ):
        yield given
    elif not set(map(type, given)) <= _PLAIN_TYPES:
        for part in given:
            yield from special_parts(part)


def _check_not_traced(given: Any, name: str) -> None:
    if any(
        kind.__name__ == "Tracer" and kind.__module__.startswith("jax")
        for kind in type(given).__mro__
    ):
        raise TypeError(
            f"{name} is a JAX tracer, which holds no values: call gausskl outside jax.jit, grad "
            "and vmap, or through jax.pure_callback"
        )


def _is_tensor(given: Any) -> bool:
    return not isinstance(given, np.ndarray) and hasattr(given, "__dlpack__")


def _check_tensor(tensor: Any, name: str) -> None:
    if getattr(tensor, "requires_grad", False):
        raise TypeError(f"{name} requires a gradient: use gausskl.torch, or detach it")
    if getattr(tensor, "_python_dispatch", False):
        # A masked, fake or distributed tensor exports memory that does not hold its values.
        raise TypeError(f"{name} is a {type(tensor).__name__}: pass a plain tensor")
    if not getattr(tensor, "is_cpu", False) and (
        getattr(tensor, "is_meta", False)
        or tensor.__dlpack_device__()[0] not in _DLPACK_CPU_DEVICES
    ):
        raise TypeError(f"{name} is not in CPU memory, and gausskl runs only on the CPU")


def _from_others(given: Any, name: str) -> NDArray[Any]:
    try:
        parts = list(special_parts(given))
        for part in parts:
            _check_not_traced(part, "it")
        masked = any(np.ma.is_masked(np.asanyarray(x)) for x in parts if not _is_tensor(x))
        for tensor in filter(_is_tensor, parts):
            _check_tensor(tensor, "it")
        if not masked:
            return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} is not an array of numbers: {error}") from error
    raise TypeError(f"{name} has masked entries: fill or drop them first")


def as_array(given: Any, name: str) -> Any:
    """Return a native array of floats, or a bfloat16 tensor for the caller to import."""
    _check_not_traced(given, name)
    if _is_tensor(given):
        _check_tensor(given, name)
        if hasattr(given, "resolve_neg"):
            # PyTorch can hold a negation as a flag, which DLPack drops.
            given = given.resolve_neg()
        if str(getattr(given, "dtype", "")).endswith("bfloat16"):
            return given
        array = np.from_dlpack(given)
    else:
        array = _from_others(given, name)
    dtype = array.dtype
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.name == "bfloat16":
        return array.view(np.uint16)
    if dtype.kind not in "biu":
        raise TypeError(f"{name} must hold real numbers of up to 64 bits, not {dtype}")
    return array.astype(np.float64)


def packed(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.broadcast_to(array, shape).copy()


def first_row(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return packed(array[(0,) * (array.ndim - len(shape)) + (...,)], shape)


def _with_rank(array: NDArray[Any], rank: int) -> NDArray[Any]:
    return array[(None,) * (rank - array.ndim) + (...,)]


def transposed(array: NDArray[Any], order: Sequence[int], row_rank: int) -> NDArray[Any]:
    """Put the axes of the batch, to which the array broadcasts, in the given order."""
    rank = len(order) + row_rank
    return _with_rank(array, rank).transpose(*order, *range(len(order), rank))


def transposed_back(array: NDArray[Any], order: Sequence[int], row_rank: int) -> NDArray[Any]:
    return transposed(array, [order.index(axis) for axis in range(len(order))], row_rank)
