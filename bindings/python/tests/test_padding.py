"""A pair whose weight is 0 adds nothing to any gradient, even if it is invalid."""

import numpy as np
import pytest
import torch
from forms import draw

import gausskl as gk
import gausskl.torch

KEPT = np.array([True, False, True, True, False])


def padded_and_kept(random, form, padding, kind=None):
    p, q = draw(random, form, (5, 3))[0], draw(random, form, (3,))[0]
    p.spread[~KEPT] = padding
    kind = kind or type(p)
    return lambda *x: (kind(x[0], **{form: x[1]}), kind(x[2], **{form: x[3]})), [
        p.mean,
        p.spread,
        q.mean,
        q.spread,
    ]


CASES = pytest.mark.parametrize(
    ("form", "padding", "kind"),
    [
        ("variance", np.nan, None),
        ("variance", 0, None),
        ("stddev", -1, gk.Normal),
        ("log_variance", np.inf, None),
        ("covariance", 0, None),
        ("cholesky", np.nan, None),
    ],
)


@CASES
@pytest.mark.parametrize("call", [gk.kl_gradient, gk.symmetric_kl_gradient])
def test_zero_weights(random, form, padding, kind, call):
    operands, x = padded_and_kept(random, form, padding, kind)
    padded = call(*operands(*x), KEPT[:, None] if kind else KEPT, invalid="nan")
    kept = call(*operands(x[0][KEPT], x[1][KEPT], *x[2:]))
    for ours, expected in zip(padded[:2], kept[:2], strict=True):
        np.testing.assert_array_equal(ours[KEPT], expected)
        np.testing.assert_array_equal(ours[~KEPT], 0)
    for ours, expected in zip(padded[2:], kept[2:], strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-13, equal_nan=False)


@CASES
def test_a_masked_loss(random, form, padding, kind):
    operands, arrays = padded_and_kept(random, form, padding, kind)
    x = [torch.tensor(array, requires_grad=True) for array in arrays]
    masked = gausskl.torch.kl(*operands(*x), invalid="nan")[KEPT].mean()
    kept = gausskl.torch.kl(*operands(x[0][KEPT], x[1][KEPT], *x[2:])).mean()
    torch.testing.assert_close(torch.autograd.grad(masked, x), torch.autograd.grad(kept, x))
