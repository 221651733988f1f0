import tracemalloc

import numpy as np
import pytest
import torch
from forms import ALL_FORMS, draw
from sklearn.datasets import load_digits
from tensors import leaves, rebuilt
from torch.distributions import Independent, MultivariateNormal, Normal, kl_divergence

import gausskl as gk
import gausskl.torch


@pytest.mark.parametrize("form_p", ALL_FORMS)
@pytest.mark.parametrize("form_q", ALL_FORMS)
@pytest.mark.parametrize("name", ["kl", "symmetric_kl"])
def test_gradcheck(random, form_p, form_q, name):
    p, q = draw(random, form_p, (2, 3))[0], draw(random, form_q, (3,))[0]
    terms = form_p == form_q and isinstance(p, gk.Diagonal)

    def loss(*x):
        call = getattr(gausskl.torch, f"{name}_terms" if terms else name)
        return call(rebuilt(p, *x[:2]), rebuilt(q, *x[2:]))

    x = leaves(p.mean, p.spread, q.mean, q.spread)
    assert torch.autograd.gradcheck(loss, x)
    assert torch.autograd.gradgradcheck(loss, x, fast_mode=True)


@pytest.mark.parametrize(
    "make",
    [
        Normal,
        lambda *x: Independent(Normal(*x), 1),
        lambda *x: Independent(Normal(*x), 2),
        lambda *x: Independent(Independent(Normal(*x), 1), 1),
        lambda m, s: MultivariateNormal(m, torch.diag_embed(s) + 0.3),
        lambda m, s: Independent(
            MultivariateNormal(m, precision_matrix=torch.diag_embed(s) + 0.3), 1
        ),
    ],
)
def test_distributions_match_pytorch(random, make):
    x = leaves(*(random.uniform(0.5, 2, shape) for shape in [(5, 2, 3), (3,), (2, 3), (2, 3)]))
    ours, theirs = (f(make(*x[:2]), make(*x[2:])) for f in (gausskl.torch.kl, kl_divergence))
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.square().sum(), x) for y in (ours, theirs)))


def diagonal(shape, event_axes):
    return Independent(Normal(torch.zeros(shape), 1), event_axes)


@pytest.mark.parametrize(
    "pair",
    [
        (diagonal((4, 1), 1), diagonal((4, 3), 1)),
        (diagonal((1, 3), 2), diagonal((4, 3), 2)),
        (diagonal((4, 3), 1), diagonal((4, 3), 2)),
        (diagonal((3, 1), 1), MultivariateNormal(torch.zeros(3), torch.eye(3))),
        (diagonal((3, 1), 1), gk.Full(0, covariance=np.eye(3))),
        (diagonal((1, 3), 2), gk.Diagonal(torch.zeros(4, 3), stddev=1)),
    ],
)
def test_an_event_shape_does_not_broadcast(pair):
    for p, q in (pair, pair[::-1]):
        with pytest.raises(ValueError, match="event shape"):
            gausskl.torch.kl(p, q)


def test_gaussians_broadcast_to_a_distributions_event():
    q = gk.Diagonal(torch.ones(5, 1, 1), stddev=1)
    assert gausskl.torch.kl(diagonal((2, 3), 2), q).tolist() == [3] * 5


@pytest.mark.parametrize("keyword", ["covariance_matrix", "precision_matrix", "scale_tril"])
def test_a_call_in_inference_mode_costs_no_gradient(keyword):
    matrix = (2 * torch.eye(2)).requires_grad_()
    p = MultivariateNormal(torch.ones(5, 2), **{keyword: matrix})
    q = MultivariateNormal(torch.zeros(2), torch.eye(2))
    with torch.inference_mode():
        gausskl.torch.kl(p, q)
    ours, theirs = (
        torch.autograd.grad(f(p, q).sum(), matrix, retain_graph=True)
        for f in (gausskl.torch.kl, kl_divergence)
    )
    torch.testing.assert_close(ours, theirs)


def test_a_shared_matrix_is_not_copied_for_every_pair():
    matrix = (2 * torch.eye(32)).requires_grad_()
    p = MultivariateNormal(torch.zeros(512, 32), matrix)
    tracemalloc.start()
    gausskl.torch.kl(p, gk.standard_normal).sum().backward()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 512 * matrix.nbytes / 8
    torch.testing.assert_close(matrix.grad, 128 * torch.eye(32))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_float_values_and_half_gradients(dtype):
    mean = torch.tensor([[1.0, 2.0]], dtype=dtype, requires_grad=True)
    result = gausskl.torch.kl(gk.Diagonal(mean, log_variance=0), gk.standard_normal)
    result.sum().backward()
    torch.testing.assert_close(result, torch.tensor([2.5]))
    torch.testing.assert_close(mean.grad, mean.detach())


def test_clear_errors():
    mean = torch.ones(3, requires_grad=True)
    with pytest.raises(TypeError, match="q is on meta"):
        gausskl.torch.kl(gk.standard_normal, gk.Normal(mean.to("meta"), stddev=1))
    with pytest.raises(TypeError, match="must be a Gaussian"):
        gausskl.torch.kl(torch.distributions.Gamma(1, 1), gk.standard_normal)
    with pytest.raises(ValueError, match=r"p\[0\] is invalid"):
        gausskl.torch.kl(gk.Normal(mean, stddev=-1), gk.standard_normal)


def train_vae(divergence):
    torch.manual_seed(0)
    images = torch.tensor(load_digits().data / 16, dtype=torch.float32)
    nn = torch.nn
    encoder = nn.Sequential(nn.Linear(64, 48), nn.Tanh(), nn.Linear(48, 8))
    decoder = nn.Sequential(nn.Linear(4, 48), nn.Tanh(), nn.Linear(48, 64))
    optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 3e-3)
    curve = []
    for batch in images.repeat(10, 1).split(128):
        mean, log_variance = encoder(batch).chunk(2, dim=1)
        logits = decoder(mean + torch.randn_like(mean) * (log_variance / 2).exp())
        misfit = nn.functional.binary_cross_entropy_with_logits(logits, batch, reduction="none")
        loss = (misfit.sum(1) + divergence(mean, log_variance)).mean()
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        curve.append(loss.item())
    return curve


def test_a_vae_trains_along_the_same_curve():
    ours = train_vae(
        lambda m, v: gausskl.torch.kl(gk.Diagonal(m, log_variance=v), gk.standard_normal)
    )
    theirs = train_vae(lambda m, v: kl_divergence(Normal(m, (v / 2).exp()), Normal(0, 1)).sum(1))
    assert ours[-1] < 0.7 * ours[0]
    np.testing.assert_allclose(ours, theirs, rtol=1e-4)


def test_boxes_built_under_autocast_count_as_symmetric():
    generator = torch.Generator().manual_seed(0)
    angle, width, height = torch.rand(3, 1000, generator=generator)
    cos, sin = (3 * angle).cos(), (3 * angle).sin()
    turn = torch.stack([cos, -sin, sin, cos], 1).view(-1, 2, 2)
    scales = torch.diag_embed((10 + 20 * torch.stack([width, height], 1)) ** 2).requires_grad_()
    with torch.autocast("cpu", torch.bfloat16):
        boxes = turn @ scales @ turn.mT
    assert boxes.dtype == torch.bfloat16
    assert (boxes != boxes.mT).any()
    mirrored = boxes.tril().float() + boxes.tril(-1).mT.float()
    for q in (gk.standard_normal, gk.Diagonal(np.ones(2), variance=300)):
        ours, expected = (gausskl.torch.kl(gk.Full(0, covariance=x), q) for x in (boxes, mirrored))
        torch.testing.assert_close(ours, expected)
    assert torch.autograd.grad(ours.sum(), scales)[0].isfinite().all()
