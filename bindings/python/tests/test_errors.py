import pickle

import numpy as np
import pytest
import torch

import gausskl as gk

ONES = np.ones((4, 3))
GOOD = gk.Diagonal(ONES, variance=ONES)
BANK = gk.Bank(gk.Diagonal(ONES.astype(np.float32), variance=1), "symmetric")


def with_mean(mean):
    return gk.kl(GOOD, gk.Diagonal(mean, variance=ONES))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: gk.Diagonal(ONES), TypeError, "exactly one of .*log_variance"),
        (lambda: gk.Diagonal(ONES, variance=1, stddev=1), TypeError, "got variance, stddev"),
        (lambda: gk.Full(ONES, variance=1), TypeError, "covariance"),
        (lambda: gk.kl(ONES, GOOD), TypeError, "p must be .* not ndarray"),
        (lambda: gk.kl(GOOD, gk.Normal(0, stddev=1)), TypeError, "element by element"),
        (lambda: gk.kl(gk.standard_normal, gk.standard_normal), ValueError, "no dim"),
        (lambda: with_mean(np.ones((5, 3))), ValueError, r"broadcast.*q's mean is \(5, 3\)"),
        (lambda: with_mean(np.ones((4, 2))), ValueError, r"last dimensions.*\(4, 2\)"),
        (lambda: with_mean(ONES + 1j), TypeError, "q's mean must hold real"),
        (lambda: with_mean("1"), TypeError, "q's mean"),
        (lambda: with_mean(None), TypeError, "q's mean"),
        (lambda: with_mean([[1], [1, 2]]), TypeError, "q's mean is not an array"),
        (lambda: with_mean(np.ma.masked_equal(ONES, 1)), TypeError, "masked"),
        (lambda: with_mean(torch.ones(3, requires_grad=True)), TypeError, "use gausskl.torch"),
        (lambda: with_mean(torch.ones(3, device="meta")), TypeError, "only on the CPU"),
        (
            lambda: gk.kl(gk.Full(ONES, covariance=ONES), GOOD),
            ValueError,
            r"dim, dim\), not \(4, 3\)",
        ),
        (lambda: gk.kl(gk.Full(0, covariance=[[1]]), GOOD), ValueError, "last dimensions"),
        (
            lambda: gk.kl_terms(gk.Full(0, covariance=np.eye(3)), GOOD),
            ValueError,
            "only for diagonal",
        ),
        (lambda: gk.kl(GOOD, GOOD, invalid="ignore"), ValueError, "'raise' or 'nan'"),
        (lambda: gk.kl(GOOD, GOOD, threads=-1), ValueError, "threads"),
        (lambda: gk.kl_gradient(GOOD, GOOD, ONES), ValueError, r"upstream is \(4, 3\)"),
        (
            lambda: gk.kl_gradient(GOOD, GOOD, [1, 1, np.nan, 1]),
            ValueError,
            r"upstream\[2\] is invalid",
        ),
        (lambda: gk.Bank(GOOD, "nearest"), ValueError, "score must be"),
        (
            lambda: gk.Bank(gk.Normal([0, 0], stddev=[1, -1]), "symmetric"),
            ValueError,
            r"items\[1\]",
        ),
        (lambda: BANK.scores(gk.Diagonal(np.ones(2, "f"), stddev=1)), ValueError, "dim is 3"),
        (lambda: BANK.nearest(gk.standard_normal, -1), ValueError, "k must"),
        (lambda: pickle.dumps(BANK), TypeError, "send its arrays"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize(("kind", "index"), [(gk.Diagonal, (1, 0)), (gk.Normal, (1, 0, 2))])
@pytest.mark.parametrize("order", ["C", "F"])
def test_an_invalid_gaussian_is_named_or_is_nan_alone(kind, index, order):
    both = np.ones((2, 4, 5), order=order)
    both[1, 2, 2] = -1
    p = kind(both[:, :2], stddev=both[:, 2:])
    place = ", ".join(map(str, index))
    with pytest.raises(ValueError, match=rf"q\[{place}\] is invalid: .* negative \(1 invalid"):
        gk.kl(gk.standard_normal, p)
    result = gk.kl(p, gk.standard_normal, invalid="nan")
    assert np.argwhere(np.isnan(result)).tolist() == [list(index)]
    gradient = gk.kl_gradient(p, gk.standard_normal, invalid="nan")
    assert np.isnan(gradient.p_mean).sum() == (1 if kind is gk.Normal else 5)
    assert gradient.q_mean is None


@pytest.mark.parametrize("kind", [gk.Diagonal, gk.Normal])
@pytest.mark.parametrize("shape", [(), (3,), (2, 1, 3), (2, 1)])
def test_a_sum_of_opposite_infinities_is_an_error_or_nan(kind, shape):
    p = kind(np.ones((2, 2, 3)) * [[[1], [-1]], [[-1], [1]]], variance=1)
    q = kind(np.zeros(shape), variance=np.zeros((2, 2, 3)))
    with pytest.raises(ValueError, match="infinities of both signs"):
        gk.kl_gradient(p, q)
    assert np.isnan(gk.kl_gradient(p, q, invalid="nan").q_mean).all()


def test_a_jax_tracer_is_named():
    jax = pytest.importorskip("jax")

    def loss(mean):
        return gk.kl(gk.Diagonal(mean, stddev=1), gk.standard_normal)

    ones = jax.numpy.ones((2, 3))
    assert loss(ones).tolist() == [1.5, 1.5]
    for traced in (jax.jit(loss), jax.grad(loss), jax.vmap(loss), jax.jit(lambda x: loss([x]))):
        with pytest.raises(TypeError, match="is a JAX tracer"):
            traced(ones)
