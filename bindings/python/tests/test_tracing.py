"""Compilers and tracers record the computation, and not its result."""

import forms
import numpy as np
import pytest
import torch
from tensors import leaves
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.autograd import forward_ad
from torch.distributions import Independent, MultivariateNormal, Normal
from torch.fx.experimental.proxy_tensor import make_fx

import gausskl as gk
import gausskl.torch

PRIOR_MEAN = np.float32([0.5, 1, 2])


def losses(mean, log_variance):
    p = gk.Diagonal(mean, log_variance=log_variance)
    full = gk.Full(mean, covariance=torch.diag_embed(log_variance.exp()))
    return (
        gausskl.torch.kl(p, gk.standard_normal).mean()
        + gausskl.torch.kl_terms(gk.Normal(0.5, stddev=2.0), gk.Normal(mean, stddev=1))
        .square()
        .mean()
        + gausskl.torch.symmetric_kl(full, gk.Diagonal(mean[0], variance=3.0)).mean()
    )


def losses_of_other_operands(mean, log_variance):
    diagonal = Independent(Normal(mean, log_variance.exp(), False), 1, False)
    full = MultivariateNormal(mean[0], scale_tril=torch.eye(3), validate_args=False)
    rows = gk.Diagonal([mean[0], mean[1]], stddev=2)
    return (
        gausskl.torch.kl(diagonal, full).sum()
        + gausskl.torch.kl(rows, gk.Diagonal(PRIOR_MEAN, variance=[1, 2, 3.5])).sum()
    )


def with_gradients(function):
    def both(*x):
        loss = function(*x)
        return loss, *torch.autograd.grad(loss, x)

    return both


def draw(seed, count=4, transposed=False):
    values = torch.randn(2, count, 3, generator=torch.Generator().manual_seed(seed))
    return [(x.T.contiguous().T if transposed else x).requires_grad_() for x in values]


def test_compiles_as_one_graph():
    compiled = with_gradients(torch.compile(losses, fullgraph=True))
    for x in (draw(0), draw(1, 9, transposed=True)):
        torch.testing.assert_close(compiled(*x), with_gradients(losses)(*x))


def test_distributions_arrays_and_lists_compile_as_one_graph():
    compiled = torch.compile(losses_of_other_operands, fullgraph=True, backend="aot_eager")
    expected = with_gradients(losses_of_other_operands)(*draw(0))
    torch.testing.assert_close(with_gradients(compiled)(*draw(0)), expected)


class Losses(torch.nn.Module):
    def forward(self, mean, log_variance):
        return losses(mean, log_variance)


TRACERS = {
    "make_fx": lambda x: make_fx(losses)(*x),
    "fake": lambda x: make_fx(losses, tracing_mode="fake")(*x),
    "symbolic": lambda x: make_fx(losses, tracing_mode="symbolic")(*x),
    "pre_dispatch": lambda x: make_fx(losses, pre_dispatch=True)(*x),
    "export": lambda x: torch.export.export(Losses(), tuple(x)).module(),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_follows_new_inputs(tracer):
    traced = TRACERS[tracer](draw(0))
    torch.testing.assert_close(with_gradients(traced)(*draw(1)), with_gradients(losses)(*draw(1)))


def test_a_trace_of_the_backward_pass_follows_new_inputs():
    both = with_gradients(losses)
    torch.testing.assert_close(make_fx(both)(*draw(0))(*draw(1)), both(*draw(1)))

    x = draw(0)
    loss = losses(*x)

    def backward(weight):
        return torch.autograd.grad(loss, x, weight, retain_graph=True)

    three = torch.tensor(3.0)
    torch.testing.assert_close(make_fx(backward)(torch.tensor(1.0))(three), backward(three))


def test_fake_tensors_get_shapes_and_types():
    with FakeTensorMode():
        mean = torch.empty(5, 3, dtype=torch.bfloat16, requires_grad=True)
        result = gausskl.torch.kl(gk.Diagonal(mean, stddev=1), gk.standard_normal)
        (gradient,) = torch.autograd.grad(result.sum(), mean)
    assert (result.shape, result.dtype, gradient.shape) == ((5,), torch.float32, (5, 3))


@pytest.mark.filterwarnings("ignore")
def test_second_derivatives_and_transforms_can_be_traced_and_compiled():
    def curvature(*x):
        gradients = torch.autograd.grad(losses(*x), x, create_graph=True)
        return torch.autograd.grad(sum(g.square().sum() for g in gradients), x)

    def forward_mode(mean, log_variance):
        with forward_ad.dual_level():
            loss = losses(forward_ad.make_dual(mean, mean), log_variance)
            return forward_ad.unpack_dual(loss).tangent

    for call in (curvature, forward_mode, torch.func.grad(losses)):
        torch.testing.assert_close(make_fx(call)(*draw(0))(*draw(1)), call(*draw(1)))

    def mapped(mean, log_variance):
        return torch.func.vmap(losses, (0, None))(torch.stack([mean, -mean]), log_variance)

    x = [each.detach() for each in draw(0)]
    for call in (forward_mode, torch.func.grad(losses), mapped):
        torch.testing.assert_close(torch.compile(call, backend="aot_eager")(*x), call(*x))


def test_a_symbolic_trace_fails():
    with pytest.raises(torch.fx.proxy.TraceError):
        torch.fx.symbolic_trace(
            lambda m: gausskl.torch.kl(gk.Normal(m, stddev=1), gk.standard_normal)
        )


@pytest.mark.parametrize("form", forms.ALL_FORMS)
def test_opcheck(random, form):
    p, q = forms.draw(random, form, (4, 3))[0], forms.draw(random, form, (3,))[0]
    index = forms.ALL_FORMS.index(form)
    name = "symmetric_kl" if index % 3 == 0 else "kl"
    spec = [*p._parts[:2], *q._parts[:2], int(index in (2, 3)), 1]
    mean = torch.tensor(p.mean, dtype=torch.float32).T.contiguous().T.requires_grad_()
    inputs = [mean, *leaves(p.spread, q.mean), torch.tensor(q.spread)]
    operator = getattr(torch.ops.gausskl, name)
    torch.library.opcheck(operator, (spec, *inputs))
    inputs = [x.detach() for x in inputs]
    backward = getattr(torch.ops.gausskl, f"{name}_backward")
    torch.library.opcheck(backward, (spec, inputs, operator(spec, *inputs), 0b1011))
