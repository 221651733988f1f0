"""Forward mode, higher derivatives and torch.func."""

import numpy as np
import pytest
import torch
from forms import ALL_FORMS, draw
from tensors import leaves, rebuilt
from torch import func
from torch.distributions import MultivariateNormal, Normal, kl_divergence
from torch.testing import assert_close

import gausskl as gk
import gausskl.torch

pytestmark = pytest.mark.filterwarnings("ignore:.*(torch.jit.script|performance drop)")


@pytest.mark.parametrize("form", ALL_FORMS)
@pytest.mark.parametrize("name", ["kl", "symmetric_kl_terms"])
def test_every_mode_of_gradcheck(random, form, name):
    p, q = draw(random, form, (2, 2))[0], draw(random, form, (2,))[0]
    call = getattr(gausskl.torch, name.removesuffix("_terms") if isinstance(p, gk.Full) else name)

    def loss(*x):
        return call(rebuilt(p, *x[:2]), rebuilt(q, *x[2:]))

    x = leaves(p.mean, p.spread, q.mean, q.spread)
    options = {"check_batched_grad": True, "fast_mode": True}
    assert torch.autograd.gradcheck(loss, x, check_forward_ad=True, **options)
    assert torch.autograd.gradgradcheck(loss, x, check_fwd_over_rev=True, **options)


def diagonal_losses():
    def ours(mean, scale):
        return gausskl.torch.kl(gk.Diagonal(mean, stddev=scale), gk.Diagonal(0.5, stddev=scale + 1))

    def theirs(mean, scale):
        return kl_divergence(Normal(mean, scale, False), Normal(0.5, scale + 1, False)).sum(-1)

    return ours, theirs


def elementwise_losses():
    def ours(mean, scale):
        return gausskl.torch.kl(gk.standard_normal, gk.Normal(mean, stddev=scale))

    return ours, lambda mean, scale: kl_divergence(Normal(0.0, 1.0), Normal(mean, scale, False))


def full_losses():
    def ours(mean, scale):
        covariance = scale.diag_embed() + 0.2
        return gausskl.torch.kl(
            gk.Full(scale[0], covariance=covariance), gk.Diagonal(mean, variance=2)
        )

    def theirs(mean, scale):
        p = MultivariateNormal(scale[0].expand(3), scale.diag_embed() + 0.2, validate_args=False)
        return kl_divergence(
            p, MultivariateNormal(mean, 2 * torch.eye(3).double(), validate_args=False)
        )

    return ours, theirs


def total(loss):
    return lambda *x: loss(*x).square().sum()


def stacked(x, axis):
    return torch.stack([x, 2 * x, 3 * x, x + 1], axis)


BOTH = (0, 1)
TRANSFORMS = {
    "grad": lambda f, x: func.grad(total(f), BOTH)(*x),
    "jvp": lambda f, x: func.jvp(f, x, x),
    "vjp": lambda f, x: func.vjp(f, *x)[1](f(*x)),
    "vmap": lambda f, x: func.vmap(f, (1, None))(stacked(x[0], 1), x[1]),
    "vmap of the lower rank": lambda f, x: func.vmap(f, (None, 1))(x[0], stacked(x[1], 1)),
    "per sample": lambda f, x: func.vmap(func.grad(total(f), BOTH), (0, None))(*x),
    "grad of vmap": lambda f, x: func.grad(total(func.vmap(f, (0, None))), BOTH)(*x),
    "jacrev": lambda f, x: func.jacrev(f, BOTH)(*x),
    "jacfwd": lambda f, x: func.jacfwd(f, BOTH)(*x),
    "hessian": lambda f, x: func.hessian(total(f), BOTH)(*x),
    "forward twice": lambda f, x: func.jacfwd(func.jacfwd(total(f), BOTH), BOTH)(*x),
    "reverse of forward": lambda f, x: func.jacrev(func.jacfwd(total(f), 1), BOTH)(*x),
    "third": lambda f, x: func.jacrev(func.jacrev(func.jacrev(total(f), 1), 1), BOTH)(*x),
    "functional hvp": lambda f, x: torch.autograd.functional.hvp(total(f), x, x),
    "vectorized": lambda f, x: torch.autograd.functional.hessian(total(f), x, vectorize=True),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("losses", [diagonal_losses, elementwise_losses, full_losses])
def test_transforms_match_pytorch(random, losses, transform):
    x = tuple(torch.tensor(random.uniform(0.5, 2, shape)) for shape in [(2, 3), (3,)])
    assert_close(*(TRANSFORMS[transform](loss, x) for loss in losses()))


def test_first_derivatives_stay_accurate_for_close_pairs_under_transforms():
    def loss(scale):
        return gausskl.torch.kl(gk.Normal(0, stddev=scale), gk.Normal(0, stddev=3.0))

    scale = torch.tensor([3.000001])
    exact = (scale.double() / 9 - 1 / scale.double()).float()
    for slope in (func.vmap(func.grad(loss))(scale), func.jvp(loss, (scale,), (torch.ones(1),))[1]):
        assert_close(slope, exact, rtol=1e-6, atol=0)


@pytest.mark.parametrize("name", ["kl", "kl_terms", "symmetric_kl", "symmetric_kl_terms"])
def test_hessian_products_on_arrays_match_autograd_bit_for_bit(random, name):
    arrays = [
        random.uniform(0.5, 2, shape).astype(np.float32)
        for shape in [(4, 1, 3), (4, 1, 1), (5, 3), (3,)]
    ]
    tangents = [random.normal(size=x.shape).astype(np.float32) for x in arrays]

    def operands(x):
        return gk.Diagonal(x[0], log_stddev=x[1]), gk.Diagonal(x[2], softplus_stddev=x[3])

    x = leaves(*arrays)
    values = getattr(gausskl.torch, name)(*operands(x))
    weights = torch.tensor(random.normal(size=values.shape), dtype=torch.float32)
    gradients = torch.autograd.grad(values, x, weights, create_graph=True)
    expected = torch.autograd.grad(gradients, x, [torch.tensor(t) for t in tangents])
    products = getattr(gk, f"{name}_hessian_product")(*operands(arrays), tangents, weights.numpy())
    assert_close([torch.tensor(each) for each in products], list(expected), rtol=0, atol=0)


def test_bad_tangents_are_named():
    p = gk.Diagonal(np.zeros((2, 3)), stddev=1)
    assert gk.kl_hessian_product(p, gk.standard_normal, (2, 1, None, None)).p_spread == 12
    with pytest.raises(ValueError, match=r"tangent of p's mean is \(2,\)"):
        gk.kl_hessian_product(p, p, ([1, 2], None, None, None))
    with pytest.raises(ValueError, match="no parameters"):
        gk.kl_hessian_product(p, gk.standard_normal, (1, 1, 1, 1))
    with pytest.raises(TypeError, match="p_mean, p_spread"):
        gk.kl_hessian_product(p, p, (1, 1))
    with pytest.raises(ValueError, match="only for diagonal"):
        gk.kl_hessian_product(p, gk.Full(0, covariance=np.eye(3)), (1, 1, 1, None))
