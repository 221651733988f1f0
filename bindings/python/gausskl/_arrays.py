"""The conversions that the extension module asks for when it cannot read an input as it is.

Here, as there, an array of uint16 holds the bits of bfloat16.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_DLPACK_CPU_DEVICES = (1, 3)  # plain and pinned memory


def _from_tensor(tensor: Any, name: str) -> Any:
    if getattr(tensor, "requires_grad", False):
        raise TypeError(f"{name} requires a gradient: use gausskl.torch, or detach it")
    if not getattr(tensor, "is_cpu", False) and (
        getattr(tensor, "is_meta", False)
        or tensor.__dlpack_device__()[0] not in _DLPACK_CPU_DEVICES
    ):
        raise TypeError(f"{name} is not in CPU memory, and gausskl runs only on the CPU")
    if hasattr(tensor, "resolve_neg"):
        # PyTorch can hold a negation as a flag, which DLPack drops.
        tensor = tensor.resolve_neg()
    return (
        tensor if str(getattr(tensor, "dtype", "")).endswith("bfloat16") else np.from_dlpack(tensor)
    )


def as_array(given: Any, name: str) -> Any:
    """Return a native array of floats, or a bfloat16 tensor for the caller to import."""
    if not isinstance(given, np.ndarray) and hasattr(given, "__dlpack__"):
        given = _from_tensor(given, name)
        if not isinstance(given, np.ndarray):
            return given
    if np.ma.is_masked(given):
        raise TypeError(f"{name} has masked entries: fill or drop them first")
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise TypeError(f"{name} is not an array of numbers: {error}") from error
    dtype = array.dtype
    if dtype.kind == "f" and dtype.itemsize <= 8:
        return array if dtype.isnative else array.astype(dtype.newbyteorder("="))
    if dtype.name == "bfloat16":
        return array.view(np.uint16)
    if dtype.kind not in "biu":
        raise TypeError(f"{name} must hold real numbers of up to 64 bits, not {dtype}")
    return array.astype(np.float64)


def converted(array: NDArray[Any], dtype: str) -> NDArray[Any]:
    if array.dtype == np.uint16:
        array = np.asarray(array.astype(np.uint32) << 16, np.uint32).view(np.float32)
    return array.astype(dtype, order="C")


def packed(array: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    return np.broadcast_to(array, shape).copy()


def summed_to(gradient: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Finish the sum where an input was broadcast along only some axes."""
    rank = max(gradient.ndim, len(shape))
    gradient = gradient.reshape((1,) * (rank - gradient.ndim) + gradient.shape)
    sizes = (1,) * (rank - len(shape)) + shape
    axes = tuple(axis for axis in range(rank) if sizes[axis] != gradient.shape[axis])
    return np.asarray(gradient.sum(axes, dtype=np.float64), gradient.dtype).reshape(shape)
