import numpy as np
import pytest
import torch
from forms import ALL_FORMS, draw
from sklearn.datasets import load_digits
from torch.distributions import Independent, MultivariateNormal, Normal, kl_divergence

import gausskl as gk
import gausskl.torch


def leaves(*arrays):
    return [torch.tensor(np.ascontiguousarray(x), requires_grad=True) for x in arrays]


def rebuilt(like, mean, spread):
    """Keeps the spread in its form while gradcheck moves one entry at a time."""
    if like.form.endswith("cholesky"):
        spread = spread.tril() if like.form == "cholesky" else spread.triu()
    elif isinstance(like, gk.Full):
        spread = (spread + spread.mT) / 2
    return type(like)(mean, **{like.form: spread})


@pytest.mark.parametrize("form_p", ALL_FORMS)
@pytest.mark.parametrize("form_q", ALL_FORMS)
def test_gradcheck(random, form_p, form_q):
    p, q = draw(random, form_p, (2, 3))[0], draw(random, form_q, (3,))[0]
    terms = form_p == form_q and isinstance(p, gk.Diagonal)

    def loss(*x):
        call = gausskl.torch.kl_terms if terms else gausskl.torch.kl
        return call(rebuilt(p, *x[:2]), rebuilt(q, *x[2:]))

    assert torch.autograd.gradcheck(loss, leaves(p.mean, p.spread, q.mean, q.spread))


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


def losses(mean, log_variance):
    p = gk.Diagonal(mean, log_variance=log_variance)
    full = gk.Full(mean, covariance=torch.diag_embed(log_variance.exp()))
    return (
        gausskl.torch.kl(p, gk.standard_normal).mean()
        + gausskl.torch.kl_terms(gk.Normal(0.5, stddev=2.0), gk.Normal(mean, stddev=1)).mean()
        + gausskl.torch.kl(full, gk.Diagonal(mean[0], variance=3.0)).mean()
    )


def test_compiles_as_one_graph(random):
    compiled = torch.compile(losses, fullgraph=True)
    for count in (4, 9):
        x = leaves(*random.normal(size=(2, count, 3)).astype(np.float32))
        eager, fused = losses(*x), compiled(*x)
        torch.testing.assert_close(fused, eager)
        torch.testing.assert_close(torch.autograd.grad(fused, x), torch.autograd.grad(eager, x))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_float_values_and_half_gradients(dtype):
    mean = torch.tensor([[1.0, 2.0]], dtype=dtype, requires_grad=True)
    result = gausskl.torch.kl(gk.Diagonal(mean, log_variance=0), gk.standard_normal)
    result.sum().backward()
    torch.testing.assert_close(result, torch.tensor([2.5]))
    torch.testing.assert_close(mean.grad, mean.detach())


def test_clear_errors():
    mean = torch.ones(3, requires_grad=True)
    loss = gausskl.torch.kl(gk.Diagonal(mean, stddev=1), gk.standard_normal)
    with pytest.raises(RuntimeError, match="second derivative"):
        torch.autograd.grad(loss, mean, create_graph=True)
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
