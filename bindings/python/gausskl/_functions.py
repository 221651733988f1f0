"""The calls. Shapes broadcast and types promote as in NumPy.

`threads` is the most threads to use, and 0 takes OpenMP's count. `invalid` says what an invalid
Gaussian gives: a ValueError that names it ("raise"), or NaN for it alone ("nan").
"""

from collections.abc import Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gausskl import _core
from gausskl._gaussians import Array, Gaussians

Floats: TypeAlias = NDArray[np.floating[Any]]
Invalid: TypeAlias = Literal["raise", "nan"]
Score: TypeAlias = Literal["query_to_item", "item_to_query", "symmetric"]

_SCORES = {"query_to_item": 1, "item_to_query": 2, "symmetric": 3}
_ALL_FOUR = 0b1111


class _Raises(dict[str, bool]):
    """A table, since calling a function shows in a small call."""

    def __missing__(self, invalid: str) -> bool:
        raise ValueError(f"invalid must be 'raise' or 'nan', not {invalid!r}")


RAISES = _Raises({"raise": True, "nan": False})


def kl(p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise") -> Floats:
    """KL(p || q) in nats, one value per pair.

    `threads` caps the threads, and 0 takes OpenMP's count. With invalid="nan", an invalid
    Gaussian gives NaN in place of a ValueError. Every other call takes these two as well.
    """
    return _core.kl.values(p, q, threads, RAISES[invalid])


def kl_terms(p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise") -> Floats:
    """KL(p || q) of diagonal Gaussians, one value per pair and dimension."""
    return _core.kl.terms(p, q, threads, RAISES[invalid])


def kl_sum(p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise") -> float:
    """The sum of what kl gives, added in double precision."""
    return _core.kl.sum(p, q, threads, RAISES[invalid])


def symmetric_kl(
    p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise"
) -> Floats:
    """KL(p || q) + KL(q || p), not halved, one value per pair."""
    return _core.symmetric_kl.values(p, q, threads, RAISES[invalid])


def symmetric_kl_terms(
    p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise"
) -> Floats:
    """symmetric_kl of diagonal Gaussians, one value per pair and dimension."""
    return _core.symmetric_kl.terms(p, q, threads, RAISES[invalid])


def symmetric_kl_sum(
    p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise"
) -> float:
    """The sum of what symmetric_kl gives, added in double precision."""
    return _core.symmetric_kl.sum(p, q, threads, RAISES[invalid])


def pairwise_kl(
    p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise"
) -> Floats:
    """KL of every p against every q. The shape is p's batch shape followed by q's."""
    return _core.kl.pairwise(p, q, threads, RAISES[invalid])


def pairwise_symmetric_kl(
    p: Gaussians, q: Gaussians, *, threads: int = 0, invalid: Invalid = "raise"
) -> Floats:
    """symmetric_kl of every p against every q."""
    return _core.symmetric_kl.pairwise(p, q, threads, RAISES[invalid])


class Gradients(NamedTuple):
    """Each has its input's shape and is for the form given. Those of standard_normal are None."""

    p_mean: Floats | None
    p_spread: Floats | None
    q_mean: Floats | None
    q_spread: Floats | None


Tangents: TypeAlias = Sequence[Array]
"""(p_mean, p_spread, q_mean, q_spread). Each broadcasts to its input's shape, or is None for 0."""


def _derivatives(
    divergence: _core.Divergence,
    p: Gaussians,
    q: Gaussians,
    upstream: Array,
    tangents: Tangents | None,
    per_term: bool,
    threads: int,
    invalid: Invalid,
) -> Gradients:
    weights = 1.0 if upstream is None else upstream
    return Gradients(
        *divergence.derivatives(
            p, q, weights, tangents, per_term, _ALL_FOUR, threads, RAISES[invalid]
        )
    )


def kl_gradient(
    p: Gaussians,
    q: Gaussians,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The gradient of (upstream * kl(p, q)).sum(). No upstream is all ones."""
    return _derivatives(_core.kl, p, q, upstream, None, False, threads, invalid)


def kl_terms_gradient(
    p: Gaussians,
    q: Gaussians,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The gradient of (upstream * kl_terms(p, q)).sum()."""
    return _derivatives(_core.kl, p, q, upstream, None, True, threads, invalid)


def symmetric_kl_gradient(
    p: Gaussians,
    q: Gaussians,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The gradient of (upstream * symmetric_kl(p, q)).sum()."""
    return _derivatives(_core.symmetric_kl, p, q, upstream, None, False, threads, invalid)


def symmetric_kl_terms_gradient(
    p: Gaussians,
    q: Gaussians,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The gradient of (upstream * symmetric_kl_terms(p, q)).sum()."""
    return _derivatives(_core.symmetric_kl, p, q, upstream, None, True, threads, invalid)


def kl_hessian_product(
    p: Gaussians,
    q: Gaussians,
    tangents: Tangents,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The derivative of kl_gradient along the tangents, for diagonal Gaussians."""
    return _derivatives(_core.kl, p, q, upstream, tuple(tangents), False, threads, invalid)


def kl_terms_hessian_product(
    p: Gaussians,
    q: Gaussians,
    tangents: Tangents,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The derivative of kl_terms_gradient along the tangents, for diagonal Gaussians."""
    return _derivatives(_core.kl, p, q, upstream, tuple(tangents), True, threads, invalid)


def symmetric_kl_hessian_product(
    p: Gaussians,
    q: Gaussians,
    tangents: Tangents,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The derivative of symmetric_kl_gradient along the tangents, for diagonal Gaussians."""
    return _derivatives(
        _core.symmetric_kl, p, q, upstream, tuple(tangents), False, threads, invalid
    )


def symmetric_kl_terms_hessian_product(
    p: Gaussians,
    q: Gaussians,
    tangents: Tangents,
    upstream: Array = None,
    *,
    threads: int = 0,
    invalid: Invalid = "raise",
) -> Gradients:
    """The derivative of symmetric_kl_terms_gradient along the tangents, for diagonal Gaussians."""
    return _derivatives(_core.symmetric_kl, p, q, upstream, tuple(tangents), True, threads, invalid)


class Bank:
    """An immutable copy of some Gaussians, prepared for one score. Threads may share it.

    "query_to_item" is KL(query || item). An invalid item is a ValueError.
    """

    def __init__(self, items: Gaussians, score: Score, *, threads: int = 0) -> None:
        if score not in _SCORES:
            raise ValueError(f"score must be one of {', '.join(_SCORES)}, not {score!r}")
        self._bank = _core.Bank(items, _SCORES[score], threads)

    def __len__(self) -> int:
        return self._bank.count()

    def __reduce__(self) -> str:
        raise TypeError("a Bank cannot be pickled: send its arrays, and build it there")

    def scores(self, queries: Gaussians, *, threads: int = 0, invalid: Invalid = "raise") -> Floats:
        """Every query's score against every item, with the items along the last axis."""
        return self._bank.scores(queries, threads, RAISES[invalid])

    def nearest(
        self, queries: Gaussians, k: int, *, threads: int = 0, invalid: Invalid = "raise"
    ) -> tuple[Floats, NDArray[np.int64]]:
        """The scores and indices of each query's k best items, best first and exact.

        Ties go to the lower index. Slots that cannot be filled hold inf and -1.
        """
        return self._bank.nearest(queries, k, threads, RAISES[invalid])


def active_isa() -> str:
    """Return "avx512", "avx2", "neon" or "baseline". The variable GAUSSKL_ISA caps it."""
    return _core.active_isa()
