"""Any layout, type or container gives the result of a clean array."""

import tracemalloc

import numpy as np
import pytest
import torch
from forms import draw, textbook_terms

import gausskl as gk


def disguise(random, array):
    """The same values in a seeded layout."""
    match random.integers(10):
        case 0:
            return np.asfortranarray(array) if array.ndim else array
        case 1 if array.ndim:
            axis = random.integers(array.ndim)
            return np.flip(np.flip(array, axis).copy(), axis)
        case 2 if array.ndim:
            axis = random.integers(array.ndim)
            return np.repeat(array, 2, axis)[(slice(None),) * axis + (slice(None, None, 2),)]
        case 3:
            return array.astype(array.dtype.newbyteorder())
        case 4:
            return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
        case 5:
            return torch.tensor(array)
        case 6 if array.ndim:
            return np.concatenate([array, array], -1)[..., : array.shape[-1]]
        case 7 | 8:
            order = random.permutation(array.ndim)
            return array.transpose(order).copy().transpose(order.argsort())
    return array


def seeded_arrays(random, dtype):
    shape = [*random.choice([0, 1, 2, 3, 3, 7], random.integers(5)), random.choice([1, 3, 8])]
    shapes = [[1 if random.random() < 0.25 else n for n in shape] for _ in range(4)]
    shapes = [
        own[random.integers(len(own) + 1) :] if random.random() < 0.3 else own for own in shapes
    ]
    return [np.asarray(random.uniform(0.5, 2, own), dtype) for own in shapes]


@pytest.mark.parametrize("kind", [gk.Diagonal, gk.Normal])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_random_shapes_strides_and_broadcasting(random, kind, dtype):
    def operands(arrays):
        return kind(arrays[0], variance=arrays[1]), kind(arrays[2], variance=arrays[3])

    for _ in range(400):
        arrays = seeded_arrays(random, dtype)
        clean = operands([x.copy() for x in np.broadcast_arrays(*arrays)])
        # Half the time, the four arrays are disguised alike.
        seeds = random.integers(1 << 30, size=random.choice([1, 4])).tolist() * 4
        odd = operands([disguise(np.random.default_rng(seeds[i]), x) for i, x in enumerate(arrays)])
        for call in (gk.kl, gk.kl_terms, gk.symmetric_kl, gk.kl_sum):
            np.testing.assert_array_equal(call(*odd), call(*clean), strict=True)

        tensors = [torch.tensor(x, dtype=torch.float64, requires_grad=True) for x in arrays]
        terms = torch.distributions.kl_divergence(
            torch.distributions.Normal(tensors[0], tensors[1].sqrt()),
            torch.distributions.Normal(tensors[2], tensors[3].sqrt()),
        )
        terms = terms if kind is gk.Normal else torch.atleast_1d(terms)
        np.testing.assert_allclose(gk.kl_terms(*odd), terms.detach(), rtol=1e-5, atol=1e-12)
        per_term = random.random() < 0.5
        result = terms if per_term or kind is gk.Normal else terms.sum(-1)
        weights = np.asarray(random.uniform(0.5, 2, result.shape[random.integers(2) :]))
        expected = torch.autograd.grad((result * torch.tensor(weights)).sum(), tensors)
        call = gk.kl_terms_gradient if per_term else gk.kl_gradient
        for ours, theirs in zip(call(*odd, disguise(random, weights)), expected, strict=True):
            assert ours.shape == theirs.shape
            np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("dim", [4, 13, 40])
def test_full_layouts_and_broadcasting(random, dim):
    for _ in range(400 // dim):
        p, q = draw(random, "cholesky", (3, 1, dim))[0], draw(random, "covariance", (5, dim))[0]
        clean = gk.kl(
            gk.Full(np.repeat(p.mean, 5, 1), cholesky=np.repeat(p.spread, 5, 1)),
            gk.Full(np.stack([q.mean] * 3), covariance=np.stack([q.spread] * 3)),
        )
        a = gk.Full(disguise(random, p.mean), cholesky=disguise(random, p.spread))
        b = gk.Full(disguise(random, q.mean), covariance=disguise(random, q.spread))
        np.testing.assert_array_equal(gk.kl(a, b), clean)
        for ours, expected in zip(gk.kl_gradient(a, b), gk.kl_gradient(p, q), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-12, atol=1e-13, strict=True)


@pytest.mark.parametrize("form", ["log_variance", "cholesky"])
def test_scoring_takes_any_layout_and_mixed_types(random, form):
    p, q = draw(random, form, (2, 9, 5))[0], draw(random, form, (70, 5))[0]
    p = type(p)(p.mean.astype(np.float32), **{form: p.spread.astype(np.float32)})
    wide = type(p)(p.mean.astype(np.float64), **{form: p.spread.astype(np.float64)})

    def results(p, q):
        bank = gk.Bank(q, "query_to_item")
        return gk.pairwise_kl(p, q), gk.pairwise_kl(q, p), bank.scores(p), *bank.nearest(p, 3)

    for _ in range(20):
        odd = [
            type(g)(disguise(random, g.mean), **{form: disguise(random, g.spread)}) for g in (p, q)
        ]
        for ours, expected in zip(results(*odd), results(wide, q), strict=True):
            np.testing.assert_allclose(ours, expected, rtol=1e-10, strict=True)


@pytest.mark.parametrize(
    ("mean", "spread", "dtype"),
    [
        ([1, 2], [1, 4], np.float64),
        (np.array([1, 2], np.uint16), np.array([1, 4], np.float32), np.float64),
        (np.array([1, 2], np.float16), np.array([1, 4], np.float32), np.float32),
        (torch.tensor([1, 2], dtype=torch.bfloat16), np.array([1, 4], np.float16), np.float32),
        (torch.tensor([1, 0, 2], dtype=torch.bfloat16)[::2], (1.0, 4.0), np.float64),
        (torch.tensor([-1j, -2j]).conj().imag, torch.tensor([1.0, 4.0]), np.float32),
        (torch.tensor([1, 2]), torch.tensor([1.0, 4.0]), np.float64),
    ],
)
def test_types_promote(mean, spread, dtype):
    result = gk.kl(gk.Normal(mean, variance=spread), gk.Normal(1, variance=2.0))
    assert result.dtype == dtype
    np.testing.assert_allclose(
        result, textbook_terms(np.array([1, 2]), np.array([1, 4]), 1, 2), 1e-6
    )


def test_numbers_alone_are_double():
    result = gk.kl(gk.Normal(5, stddev=3), gk.Normal(10, stddev=4))
    assert type(result) is np.float64
    assert result == pytest.approx(0.8501820724517809, rel=1e-15)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", [gk.Normal, gk.Diagonal])
def test_halves_of_a_tensor_are_not_copied(kind, dtype):
    mean, log_variance = torch.zeros(8, 8, 64, 64, dtype=dtype).chunk(2, dim=1)
    p = kind(mean, log_variance=log_variance)
    assert spare_memory(lambda: [gk.kl(p, gk.standard_normal)]) < mean.nbytes / 8


def spare_memory(call):
    """The most bytes that NumPy held for anything but the results."""
    call()
    tracemalloc.start()
    results = call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak - sum(result.nbytes for result in results if result is not None)


def stored_as(array, order):
    """The same values, with the axes in that order in memory."""
    return array.transpose(order).copy().transpose(np.argsort(order))


LAYOUTS = {
    "Fortran": np.asfortranarray,
    "channel-first": lambda x: stored_as(x, (0, 3, 1, 2)),
    "struct of arrays": lambda x: stored_as(x, (3, 0, 1, 2)),
    "batch axes swapped": lambda x: stored_as(x, (1, 0, 2, 3)),
    "every other element": lambda x: np.repeat(x, 2, -1)[..., ::2],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("kind", [gk.Normal, gk.Diagonal])
def test_strided_arrays_are_read_in_place_and_results_follow_their_order(random, layout, kind):
    arrays = random.uniform(0.5, 2, (2, 6, 20, 30, 16)).astype(np.float32)
    mean, variance = map(LAYOUTS[layout], arrays)

    def results(mean, variance):
        pair = kind(mean, variance=variance), gk.standard_normal
        return gk.kl_terms(*pair), *gk.kl_terms_gradient(*pair, mean)[:2]

    assert spare_memory(lambda: results(mean, variance)) < mean.nbytes / 8
    for ours, expected in zip(results(mean, variance), results(*arrays), strict=True):
        np.testing.assert_array_equal(ours, expected)
        assert ours.strides == np.empty_like(mean).strides


@pytest.mark.parametrize("order", [(0, 2, 1), (1, 2, 0), (2, 1, 0)])
def test_strided_matrices_are_read_in_place(random, order):
    p = draw(random, "cholesky", (2000, 6))[0]
    odd = gk.Full(p.mean, cholesky=stored_as(p.spread, order))
    assert spare_memory(lambda: gk.kl_gradient(odd, gk.standard_normal)) < p.spread.nbytes / 8
    ours, expected = (gk.kl_gradient(g, gk.standard_normal).p_spread for g in (odd, p))
    np.testing.assert_array_equal(ours, expected)
    assert ours.strides == odd.spread.strides


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_a_column_of_variances_and_narrower_types_are_not_expanded(random, dtype):
    mean = random.normal(size=(2000, 64)).astype(dtype)
    variance = random.uniform(0.5, 2, (2000, 1))
    p = gk.Diagonal(mean, variance=variance)
    assert spare_memory(lambda: [gk.kl(p, gk.standard_normal)]) < mean.nbytes / 8
    clean = gk.Diagonal(mean.astype(np.float64), variance=np.repeat(variance, 64, 1))
    np.testing.assert_array_equal(
        gk.kl(p, gk.standard_normal), gk.kl(clean, gk.standard_normal), strict=True
    )
