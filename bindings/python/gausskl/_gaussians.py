"""Batches of Gaussians. They keep their arrays as given, and the calls check them."""

from typing import Any, TypeAlias

from gausskl import _core

Array: TypeAlias = Any
"""A NumPy array, a CPU tensor, a list or a number."""

Parts: TypeAlias = tuple[int, int, Array, Array]
"""A gausskl_form, a kind, the mean and the spread."""

NORMAL, DIAGONAL, FULL, STANDARD = range(4)

DIAGONAL_FORMS = _core.diagonal_forms
FULL_FORMS = _core.full_forms


class Gaussians:
    """The base of Normal, Diagonal and Full."""

    __slots__ = ("_parts",)
    _parts: Parts
    _kind: int
    _forms: dict[str, int] = DIAGONAL_FORMS

    def __init__(self, mean: Array, **spread: Array) -> None:
        try:
            ((form, array),) = spread.items()
            self._parts = (self._forms[form], self._kind, mean, array)
        except (ValueError, KeyError):
            raise TypeError(
                f"{type(self).__name__} takes exactly one of these keywords: "
                f"{', '.join(self._forms)}; got {', '.join(spread) or 'none'}"
            ) from None

    @property
    def mean(self) -> Array:
        return self._parts[2]

    @property
    def spread(self) -> Array:
        return self._parts[3]

    @property
    def form(self) -> str:
        """The keyword that the spread was given by."""
        return next(name for name, code in self._forms.items() if code == self._parts[0])

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.mean!r}, {self.form}={self.spread!r})"


def from_parts(parts: Parts) -> Gaussians:
    """Gaussians that serve only as an operand of the extension module."""
    made = object.__new__(Gaussians)
    made._parts = parts
    return made


class Normal(Gaussians):
    """Univariate Gaussians, element by element. It takes the keywords of Diagonal."""

    __slots__ = ()
    _kind = NORMAL


class Diagonal(Gaussians):
    """Gaussians with independent dimensions. The arrays are (..., dim).

    Give exactly one of variance, stddev, log_variance, log_stddev, precision and softplus_stddev.
    """

    __slots__ = ()
    _kind = DIAGONAL


class Full(Gaussians):
    """Gaussians with a mean of (..., dim) and a matrix of (..., dim, dim).

    The mean may also be a number, but not a column.

    Give exactly one of covariance, precision_matrix, cholesky (lower L, with covariance L @ L.T)
    and upper_cholesky (U, with covariance U.T @ U, which is SciPy's default).
    """

    __slots__ = ()
    _kind = FULL
    _forms = FULL_FORMS


class _StandardNormal(Gaussians):
    """N(0, I), in the other operand's shape."""

    __slots__ = ()
    _kind = STANDARD
    _forms = {"variance": _core.standard_normal_form}  # noqa: RUF012

    def __repr__(self) -> str:
        return "standard_normal"


standard_normal: Gaussians = _StandardNormal(0.0, variance=1.0)
