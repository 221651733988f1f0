"""gausskl and gausskl.torch read the same inputs alike, and drop no mask or gradient."""

from collections import deque

import ml_dtypes
import numpy as np
import pytest
import torch

import gausskl as gk
import gausskl.torch

MASKED = np.ma.masked_array([1.0, 99.0], [False, True])
both_modules = pytest.mark.parametrize("module", [gk, gausskl.torch])


class MaskedSource:
    """As a netCDF variable is."""

    def __array__(self, dtype=None, copy=None):
        return MASKED


def half_square(module, mean):
    return module.kl(gk.Diagonal(mean, variance=1), gk.standard_normal)


@both_modules
@pytest.mark.parametrize(
    "mean",
    [
        MASKED,
        [MASKED, MASKED],
        ([np.ones(2)], [MASKED]),
        deque([MASKED]),
        [1.0, np.ma.masked],
        [torch.ones(2), MASKED],
        MaskedSource(),
    ],
)
def test_masked_entries_are_refused(module, mean):
    with pytest.raises(TypeError, match="p's mean has masked entries"):
        half_square(module, mean)


@both_modules
@pytest.mark.parametrize(
    ("mean", "dtype"),
    [
        ([[1, 2]], np.float64),
        (np.array([[1, 2]]), np.float64),
        (np.ma.masked_array([[1.0, 2.0]], False), np.float64),
        (np.array([[2, 1]], np.float32)[:, ::-1], np.float32),
        (np.array([[1, 2]], ">f4"), np.float32),
        (np.array([[1, 2]], ml_dtypes.bfloat16), np.float32),
        (np.broadcast_to(np.float32([1, 2]), (1, 2)), np.float32),
        ([np.float32([1, 2])], np.float32),
        ([torch.tensor([1.0, 2.0])], np.float32),
        ([[torch.tensor(1.0), 2.0]], np.float64),
        ([[torch.tensor(1.0), torch.tensor(2)]], np.float64),
    ],
)
def test_containers_give_the_same_value_and_type(module, mean, dtype):
    result = np.asarray(half_square(module, mean))
    np.testing.assert_array_equal(result, np.array([2.5], dtype), strict=True)


@both_modules
@pytest.mark.parametrize(
    "mean", ["1", None, [[1], [1, 2]], [torch.ones(1), torch.ones(2)], np.ones(2) + 1j]
)
def test_what_is_no_array_of_reals_is_refused(module, mean):
    with pytest.raises(TypeError, match="p's mean"):
        half_square(module, mean)


@both_modules
def test_a_number_is_not_rounded_for_a_float_array_before_a_double_one(module):
    p = gk.Normal(np.float32([0]), stddev=0.1)
    assert module.kl(p, gk.Normal([0], stddev=[0.1])).item() == 0


@both_modules
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_masked_tensor_is_refused(module):
    masked = torch.masked.masked_tensor(torch.tensor([1.0, 99.0]), torch.tensor([True, False]))
    with pytest.raises(TypeError, match="MaskedTensor"):
        half_square(module, masked)


def test_a_list_of_tensors_keeps_its_gradients():
    a, b = (torch.tensor(x, requires_grad=True) for x in (1.0, [3.0, 4.0]))
    half_square(gausskl.torch, [[a, 2.0], b]).sum().backward()
    assert (a.grad.item(), b.grad.tolist()) == (1, [3, 4])
    with pytest.raises(TypeError, match=r"use gausskl\.torch"):
        half_square(gk, [[a, 2.0], b])


@both_modules
@pytest.mark.parametrize("shape", [(2, 1), (5, 2, 1), (1,), (3,)])
def test_a_full_gaussians_mean_is_no_column(module, shape):
    column = gk.Full(np.ones(shape), covariance=np.eye(2))
    for pair in [(column, gk.standard_normal), (gk.Diagonal(0, variance=1), column)]:
        with pytest.raises(ValueError, match="is a number or has dim entries in its last axis"):
            module.kl(*pair)


def test_every_call_refuses_a_column_and_takes_its_entries():
    column, row = (gk.Full(mean, covariance=np.eye(2)) for mean in ([[1], [2]], [1, 2]))
    bank = gk.Bank(gk.Full([[0, 0]], covariance=np.eye(2)), "query_to_item")
    for call in (gk.kl_sum, gk.kl_gradient, gk.pairwise_kl, lambda p, _: bank.scores(p)):
        with pytest.raises(ValueError, match="column"):
            call(column, gk.standard_normal)
    with pytest.raises(ValueError, match="column"):
        gk.Bank(column, "symmetric")
    assert gk.kl(row, gk.standard_normal) == pytest.approx(2.5)
    assert gk.kl(gk.Full(2, covariance=np.eye(2)), gk.standard_normal) == pytest.approx(4)
    assert gk.kl(gk.Full([[1], [2]], covariance=[[1]]), gk.standard_normal).tolist() == [0.5, 2]
