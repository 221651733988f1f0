"""Untidy inputs for python_peers.py, each beside clean data of its shape, and NumPy's formulas."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import gausskl as gk

RANDOM = np.random.default_rng(0)


@dataclass
class Pairs:
    form: str
    arrays: list[Any]
    """p's mean and spread, and then q's."""

    @property
    def is_full(self) -> bool:
        return self.form in ("covariance", "precision_matrix")

    def operands(self) -> list[gk.Gaussians]:
        kind = gk.Full if self.is_full else gk.Diagonal
        return [kind(self.arrays[i], **{self.form: self.arrays[i + 1]}) for i in (0, 2)]

    def with_spreads(self, change: Callable[[Any], Any], form: str = "") -> "Pairs":
        arrays = [change(x).astype(x.dtype) if i % 2 else x for i, x in enumerate(self.arrays)]
        return Pairs(form or self.form, arrays)

    def with_arrays(self, change: Callable[[Any], Any]) -> "Pairs":
        return Pairs(self.form, [change(x) for x in self.arrays])


def diagonal_kl(form: str, mp: Any, sp: Any, mq: Any, sq: Any) -> Any:
    if form == "log_variance":
        return 0.5 * (np.exp(sp - sq) + (mp - mq) ** 2 * np.exp(-sq) - 1 - sp + sq).sum(-1)
    if form == "softplus_stddev":
        sp, sq = np.log1p(np.exp(sp)) ** 2, np.log1p(np.exp(sq)) ** 2
    return 0.5 * (np.log(sq / sp) + (sp + (mp - mq) ** 2) / sq - 1).sum(-1)


def diagonal_gradient(form: str, mp: Any, sp: Any, mq: Any, sq: Any) -> Any:
    def variance(s: Any) -> tuple[Any, Any]:
        """Return it, and the slope of half its logarithm."""
        if form == "variance":
            return s, 0.5 / s
        exp = np.exp(s)
        if form == "log_variance":
            return exp, 0.5
        stddev = np.log1p(exp)
        return stddev**2, exp / ((1 + exp) * stddev)

    (vp, slope_p), (vq, slope_q) = variance(sp), variance(sq)
    delta = mp - mq
    pull, excess = delta / vq, vp / vq - 1
    spread_q = -slope_q * (excess + delta * pull)
    if sp.shape[-1] < mp.shape[-1]:
        return pull, slope_p * excess * mp.shape[-1], -pull, spread_q.sum(-1, keepdims=True)
    return pull, slope_p * excess, -pull, spread_q


def precision_kl(mp: Any, pp: Any, mq: Any, pq: Any) -> Any:
    delta = mp - mq
    ratio = np.linalg.solve(pp, pq)
    distance = np.einsum("bi,bij,bj->b", delta, pq, delta)
    trace = np.einsum("bii->b", ratio)
    return 0.5 * (trace + distance - mp.shape[-1] - np.linalg.slogdet(ratio)[1])


def precision_gradient(mp: Any, pp: Any, mq: Any, pq: Any) -> Any:
    delta = mp - mq
    sp, sq = np.linalg.inv(pp), np.linalg.inv(pq)
    pull = np.einsum("bij,bj->bi", pq, delta)
    return (
        pull,
        0.5 * (sp - sp @ pq @ sp),
        -pull,
        0.5 * (sp - sq + delta[..., None] * delta[:, None]),
    )


def numpy_kl(pairs: Pairs) -> Any:
    with np.errstate(all="ignore"):
        return (
            precision_kl(*pairs.arrays) if pairs.is_full else diagonal_kl(pairs.form, *pairs.arrays)
        )


def numpy_gradient(pairs: Pairs) -> Any:
    with np.errstate(all="ignore"):
        if pairs.is_full:
            return precision_gradient(*pairs.arrays)
        return diagonal_gradient(pairs.form, *pairs.arrays)


def draw(shape: tuple[int, ...], dtype: str) -> Pairs:
    arrays = [RANDOM.standard_normal(shape).astype(dtype) for _ in range(4)]
    return Pairs("log_variance", arrays).with_spreads(lambda s: s / 2)


def cases(count: int, dim: int, dtype: str, far: int) -> Iterator[tuple[str, Pairs, Pairs]]:
    """Yield a label, the untidy pairs and the clean ones. `far` multiplies extreme exponents."""
    logs = draw((count, dim), dtype)
    clean = logs.with_spreads(np.exp, "variance")
    softplus = Pairs("softplus_stddev", logs.arrays)

    def scaled(factor: float) -> Pairs:
        factors = [factor**0.5, factor] * 2
        return Pairs("variance", [x * f for x, f in zip(clean.arrays, factors, strict=True)])

    def filled(places: Any, value: float) -> Pairs:
        return clean.with_spreads(lambda s: np.where(places, value, s))

    yield "tiny variances", scaled(1e-25**far), clean
    yield "huge variances", scaled(1e20**far), clean
    yield "very negative log-variances", logs.with_spreads(lambda s: s - 50 * far), logs
    mean_p, log_p, *q = logs.arrays
    gaps = RANDOM.choice([-25 * far, 25 * far], log_p.shape).astype(dtype)
    yield "log-variances far apart", Pairs(logs.form, [mean_p, log_p + gaps, *q]), logs
    yield "very negative softplus", softplus.with_spreads(lambda s: s - 25 * far), softplus

    padding = RANDOM.random((count, 1)) < 0.5
    yield "half the rows NaN", clean.with_arrays(lambda x: np.where(padding, np.nan, x)), clean
    yield "half the rows zero", clean.with_arrays(lambda x: np.where(padding, 0, x)), clean
    yield "a column of zero variances", filled(np.arange(dim) == dim // 2, 0), clean
    yield "10% of variances zero", filled(RANDOM.random((count, dim)) < 0.1, 0), clean

    yield "Fortran order", clean.with_arrays(np.asfortranarray), clean
    images = draw((-(-count // 256), 16, 16, dim), dtype).with_spreads(np.exp, "variance")
    channel_first = images.with_arrays(lambda x: np.moveaxis(np.moveaxis(x, 3, 1).copy(), 1, 3))
    yield "channel-first", channel_first, images
    yield "every other element", clean.with_arrays(lambda x: np.repeat(x, 2, 1)[:, ::2]), clean
    yield "(N, 1) variances", clean.with_spreads(lambda s: s[:, :1]), clean

    yield "softplus_stddev", softplus, clean
    mixed = [x.astype("float32" if i < 2 else "float64") for i, x in enumerate(clean.arrays)]
    yield "float32 against float64", Pairs("variance", mixed), clean

    def matrices(rows: Any) -> Any:
        root = RANDOM.standard_normal((len(rows), 3, 3))
        return root @ root.mT / 3 + np.eye(3)

    covariances = draw((count * dim // 8, 3), dtype).with_spreads(matrices, "covariance")
    yield "precision_matrix, dim 3", Pairs("precision_matrix", covariances.arrays), covariances
