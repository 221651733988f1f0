"""Any layout, type or container gives the result of a clean array."""

import tracemalloc

import numpy as np
import pytest
import torch
from forms import draw, textbook_terms

import gausskl as gk


def disguise(random, array):
    """The same values in a seeded layout."""
    match random.integers(8):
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
    return array


def seeded_arrays(random, dtype):
    shape = [*random.choice([0, 1, 2, 3, 3, 7], random.integers(4)), random.choice([1, 3, 8])]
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
        odd = operands([disguise(random, x) for x in arrays])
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


def test_full_layouts_and_broadcasting(random):
    for _ in range(100):
        p, q = draw(random, "cholesky", (3, 1, 4))[0], draw(random, "covariance", (5, 4))[0]
        clean = gk.kl(
            gk.Full(np.repeat(p.mean, 5, 1), cholesky=np.repeat(p.spread, 5, 1)),
            gk.Full(np.stack([q.mean] * 3), covariance=np.stack([q.spread] * 3)),
        )
        a = gk.Full(disguise(random, p.mean), cholesky=disguise(random, p.spread))
        b = gk.Full(disguise(random, q.mean), covariance=disguise(random, q.spread))
        np.testing.assert_array_equal(gk.kl(a, b), clean)
        shapes = [x.shape for x in (p.mean, p.spread, q.mean, q.spread)]
        assert [g.shape for g in gk.kl_gradient(a, b)] == shapes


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
    gk.kl(p, gk.standard_normal)
    tracemalloc.start()
    result = gk.kl(p, gk.standard_normal)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < result.nbytes + mean.nbytes / 8
