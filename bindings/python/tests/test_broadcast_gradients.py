"""The library sums the gradient of an input that is broadcast along any axes."""

import itertools
import tracemalloc

import numpy as np
import pytest

import gausskl as gk

KINDS = {
    "Normal": lambda m, s: gk.Normal(m, stddev=s),
    "Diagonal": lambda m, s: gk.Diagonal(m, log_variance=s),
    "Full": lambda m, s: gk.Full(m, cholesky=s),
}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(3, 4, 2, 5, 3), (2, 0, 3, 1, 2)])
def test_every_pattern_matches_the_sum_over_expanded_inputs(random, kind, sizes):
    make = KINDS[kind]
    patterns = list(itertools.product([False, True], repeat=5))

    def draw(pattern, is_spread):
        shape = [size if kept else 1 for size, kept in zip(sizes, pattern, strict=True)]
        if kind == "Full":
            shape[-1:] = sizes[-1:] * (2 if is_spread else 1)
        while shape and shape[0] == 1 and random.random() < 0.5:
            del shape[0]
        array = np.array(random.uniform(1, 2, shape), order=random.choice(["C", "F"]))
        return np.tril(array) if kind == "Full" and is_spread else array

    for first in patterns:
        others = [patterns[i] for i in random.integers(len(patterns), size=3)]
        arrays = [draw(pattern, i % 2) for i, pattern in enumerate([first, *others])]
        tails = [(sizes[-1],) if kind == "Full" and i % 2 else () for i in range(4)]
        shape = np.broadcast_shapes(
            *(x.shape[: x.ndim - len(tail)] for x, tail in zip(arrays, tails, strict=True))
        )
        whole = [
            np.broadcast_to(x, shape + tail).copy() for x, tail in zip(arrays, tails, strict=True)
        ]
        weights = random.normal(size=shape if kind == "Normal" else shape[:-1])
        summed, each = (
            gk.kl_gradient(make(*x[:2]), make(*x[2:]), weights) for x in (arrays, whole)
        )
        for array, total, rows in zip(arrays, summed, each, strict=True):
            own = (1,) * (rows.ndim - array.ndim) + array.shape
            expected = rows.sum(tuple(i for i, size in enumerate(own) if size == 1))
            np.testing.assert_allclose(
                total, expected.reshape(array.shape), 1e-12, 1e-13, strict=True
            )


def test_no_gradient_is_kept_for_every_pair(random):
    mean = random.normal(size=(200, 64))
    p, q = gk.Diagonal(mean[:, None], stddev=1), gk.Diagonal(mean, stddev=np.ones((200, 1)))
    tracemalloc.start()
    gk.kl_gradient(p, q)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * mean.nbytes
