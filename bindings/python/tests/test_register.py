"""After register(), kl_divergence is gausskl's, and a program that ran before still runs."""

import gpytorch
import pytest
import torch
from sb3_contrib import TRPO
from torch import distributions as d
from torch.distributions import Independent, MultivariateNormal, Normal, kl_divergence
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import gausskl.torch
from gausskl._torch_operators import Divergence

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def calls(monkeypatch):
    """The library's calls, by name."""
    seen = []

    def spy(name):
        call = getattr(Divergence, name)

        def spied(*arguments):
            result = call(*arguments)
            seen.append("hessian" if len(arguments) == 6 else name.lstrip("_"))
            return result

        monkeypatch.setattr(Divergence, name, spied)

    spy("_values")
    spy("derivatives")
    return seen


def before_and_after(program):
    torch.manual_seed(0)
    before = program()
    with gausskl.torch.register():
        torch.manual_seed(0)
        return before, program()


class Tempered(Normal):
    pass


@d.register_kl(Tempered, Tempered)
def tempered_kl(p, q):
    return (p.loc - q.loc) * p.scale * q.scale


TANH = d.TanhTransform()
SERVED = {
    "normal": Normal,
    "independent": lambda m, s: Independent(Normal(m, s), 2),
    "nested": lambda m, s: Independent(Independent(Normal(m, s), 1), 1),
    "full": lambda m, s: MultivariateNormal(m, s.diag_embed() + 0.1),
    "independent full": lambda m, s: Independent(MultivariateNormal(m, s.diag_embed()), 1),
    "tanh": lambda m, s: d.TransformedDistribution(Independent(Normal(m, s), 1), [TANH]),
    "log-normal": d.LogNormal,
}
NOT_SERVED = {
    "low rank": lambda m, s: d.LowRankMultivariateNormal(m, m[..., None], s),
    "subclass": lambda m, s: Independent(Tempered(m, s), 1),
    "negative scale": lambda m, s: Normal(m, -s, False),
    "NaN": lambda m, s: Normal(m * torch.tensor([1, 1, torch.nan]), s, False),
    "infinite": lambda m, s: MultivariateNormal(m / 0, s.diag_embed(), validate_args=False),
    "square factor": lambda m, s: MultivariateNormal(
        m, scale_tril=s.diag_embed() + 0.1, validate_args=False
    ),
    "Laplace": lambda m, s: Independent(d.Laplace(m, s), 1),
}


@pytest.mark.parametrize("name", SERVED | NOT_SERVED)
def test_values_and_gradients_stay(calls, name):
    make = (SERVED | NOT_SERVED)[name]

    def program():
        x = [
            (torch.rand(shape) + 0.5).requires_grad_()
            for shape in [(4, 2, 3), (3,), (2, 3), (2, 3)]
        ]
        values = kl_divergence(make(*x[:2]), make(*x[2:]))
        return values, torch.autograd.grad(values, x, torch.rand(values.shape))

    assert_close(*before_and_after(program), rtol=1e-4, atol=1e-5, equal_nan=True)
    assert calls == (["values", "derivatives"] if name in SERVED else [])


def close_pair():
    return kl_divergence(Normal(0, torch.tensor(1 + 2**-12)), Normal(0, 1)).item() / 2**-24


def test_it_is_right_for_close_pairs_until_every_handle_is_removed():
    wrong = close_pair()
    assert wrong != pytest.approx(1 - 2**-12 / 3, rel=1e-5)
    first, second = gausskl.torch.register(), gausskl.torch.register()
    first.remove()
    first.remove()
    assert close_pair() == pytest.approx(1 - 2**-12 / 3, rel=1e-6)
    second.remove()
    assert close_pair() == wrong


@pytest.mark.parametrize(
    "dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64, torch.int64]
)
@pytest.mark.parametrize("shape", [(), (0,), (3,)])
def test_types_and_shapes_stay(dtype, shape):
    def program():
        p = Normal(torch.ones(shape, dtype=dtype), torch.full(shape, 2, dtype=dtype))
        priors = Normal(0, 1), Normal(torch.tensor(0.0).double(), 1), Normal(torch.zeros(1), 1)
        return [kl_divergence(p, q) for q in priors]

    assert_close(*before_and_after(program), rtol=1e-2, atol=0)


def test_other_devices_and_errors_stay():
    with gausskl.torch.register():
        p = Normal(torch.zeros(3, device="meta"), 1.0, False)
        assert kl_divergence(p, p).is_meta
        with pytest.raises(NotImplementedError):
            kl_divergence(*(Independent(Normal(torch.zeros(2, 2), 1), axes) for axes in (0, 1)))
        with pytest.raises(RuntimeError, match="must match"):
            kl_divergence(*(Normal(torch.zeros(size), 1) for size in (2, 3)))


def test_a_program_may_still_write_over_its_tensors():
    def program():
        x = torch.rand(2, 5, requires_grad=True)
        mean, scale = x[0] * 2, torch.nn.functional.softplus(x[1])
        values = kl_divergence(Normal(mean, scale), Normal(0, 1)).clamp_(min=0.1)
        return torch.autograd.grad((values + mean.add_(scale.mul_(3))).sum(), x)

    assert_close(*before_and_after(program))


@pytest.mark.parametrize("name", ["normal", "full"])
def test_second_derivatives_work_under_hooks_for_saved_tensors(name):
    def program():
        x = torch.rand(3).add(1).requires_grad_()
        with torch.autograd.graph.save_on_cpu():
            value = kl_divergence(SERVED[name](x, x), SERVED[name](-x, x * x)).sum()
            (gradient,) = torch.autograd.grad(value, x, create_graph=True)
            return torch.autograd.grad(gradient.square().sum(), x)

    assert_close(*before_and_after(program), rtol=1e-4, atol=1e-5)


def test_a_gradient_scaler_skips_a_step_that_overflowed():
    weight = torch.ones(2, requires_grad=True)
    optimiser = torch.optim.SGD([weight], 0.5)
    scaler = torch.amp.GradScaler("cpu", init_scale=4)
    with gausskl.torch.register():
        for size in (1e5, torch.nan, 1):
            optimiser.zero_grad()
            p = Normal((weight * size).half(), torch.ones(2).half(), False)
            scaler.scale(kl_divergence(p, Normal(0, 1)).sum()).backward()
            scaler.step(optimiser)
            scaler.update()
    assert (weight.tolist(), scaler.get_scale()) == ([0.5, 0.5], 1)


class Loss(torch.nn.Module):
    def forward(self, mean, scale):
        return kl_divergence(Normal(mean, scale, False), Normal(0.0, 1.0, False)).sum()


@pytest.mark.parametrize("transform", [lambda f: f, torch.func.grad], ids=["plain", "grad"])
def test_it_compiles_as_one_graph(calls, transform):
    def program():
        torch.compiler.reset()
        compiled = torch.compile(transform(Loss()), fullgraph=True, backend="aot_eager")
        return compiled(torch.rand(3), torch.rand(3).requires_grad_())

    close_pair()  # PyTorch's own lookup of a rule cannot be traced
    assert_close(*before_and_after(program))
    assert calls == ([] if transform is torch.func.grad else ["values"])


def test_a_graph_that_may_be_saved_does_not_need_gausskl():
    x = (torch.rand(3), torch.rand(3))
    with gausskl.torch.register():
        graphs = [make_fx(Loss())(*x).graph]
        graphs += [torch.export.export(Loss(), x, strict=strict).graph for strict in (False, True)]
    for graph in graphs:
        assert "log" in str(graph)
        assert "ops.gausskl" not in str(graph)


def test_trpo_takes_the_same_steps(calls):
    def program():
        model = TRPO(
            "MlpPolicy",
            "Pendulum-v1",
            n_steps=128,
            cg_max_steps=5,
            cg_damping=0.5,
            seed=0,
            device="cpu",
        )
        losses = []
        for _ in range(3):
            model.learn(128, reset_num_timesteps=False)
            logged = model.logger.name_to_value
            losses.append(
                [
                    logged[f"train/{name}"]
                    for name in ("kl_divergence_loss", "policy_objective", "value_loss")
                ]
            )
        return torch.tensor(losses)

    before, after = before_and_after(program)
    assert (before[:, 0] > 1e-3).all()
    assert_close(before, after, rtol=2e-3, atol=0)
    assert calls.count("hessian") >= 15


class Process(gpytorch.models.ApproximateGP):
    def __init__(self, family):
        points = torch.linspace(0, 6, 60)
        super().__init__(gpytorch.variational.VariationalStrategy(self, points, family(60)))
        self.kernel = gpytorch.kernels.RBFKernel()

    def forward(self, x):
        return gpytorch.distributions.MultivariateNormal(torch.zeros(len(x)), self.kernel(x))


@pytest.mark.parametrize("family", ["Cholesky", "MeanField"])
def test_a_variational_gaussian_process_has_the_same_losses(calls, family):
    def program():
        x = 6 * torch.rand(50)
        model = Process(getattr(gpytorch.variational, f"{family}VariationalDistribution"))
        bound = gpytorch.mlls.VariationalELBO(gpytorch.likelihoods.GaussianLikelihood(), model, 50)
        optimiser = torch.optim.SGD(model.variational_parameters(), 0.5)
        losses = []
        for _ in range(8):
            optimiser.zero_grad()
            losses.append(-bound(model(x), x.sin()))
            losses[-1].backward()
            optimiser.step()
        return torch.stack([*losses, model.variational_strategy.kl_divergence()])

    before, after = before_and_after(program)
    assert before[-2] < 0.8 * before[0]
    assert_close(before, after, rtol=1e-4, atol=0)
    assert calls.count("derivatives") == 8
