"""Losses on PyTorch tensors, forward and backward: gausskl's, and the usual ones."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.distributions import MultivariateNormal, kl_divergence

import gausskl as gk
import gausskl.torch

Loss = Callable[..., Tensor]

KEYWORDS = {
    "cholesky": "scale_tril",
    "covariance": "covariance_matrix",
    "precision_matrix": "precision_matrix",
}
"""PyTorch's name for each form."""


class Case(NamedTuple):
    label: str
    ours: Loss
    theirs: Loss
    tensors: list[Tensor]


def step(loss: Loss, tensors: list[Tensor]) -> Any:
    return torch.autograd.grad(loss(*tensors), tensors)


def empty_loss(tensors: list[Tensor]) -> Loss:
    """What autograd costs by itself: a function that hands back results made beforehand."""
    values = torch.zeros(tensors[0].shape[:-1])
    gradients = tuple(torch.zeros_like(x) for x in tensors)

    class Empty(torch.autograd.Function):
        @staticmethod
        def forward(ctx: Any, *inputs: Tensor) -> Tensor:
            ctx.save_for_backward(*inputs)
            return values.detach()

        @staticmethod
        def backward(ctx: Any, *upstream: Tensor) -> tuple[Tensor, ...]:
            return gradients[: len(ctx.saved_tensors)]

    return lambda *inputs: Empty.apply(*inputs).mean()


def means(*shape: int) -> Tensor:
    return torch.randn(shape).requires_grad_()


def matrices(form: str, dim: int, *batch: int) -> Tensor:
    roots = torch.randn(*batch, dim, dim)
    drawn = roots @ roots.mT / dim + torch.eye(dim)
    given = torch.linalg.cholesky(drawn) if form == "cholesky" else (drawn + drawn.mT) / 2
    return given.contiguous().requires_grad_()


def our_full(form: str, mp: Tensor, sp: Tensor, mq: Tensor, sq: Tensor) -> Tensor:
    return gausskl.torch.kl(gk.Full(mp, **{form: sp}), gk.Full(mq, **{form: sq})).mean()


def their_full(form: str, mp: Tensor, sp: Tensor, mq: Tensor, sq: Tensor) -> Tensor:
    p = MultivariateNormal(mp, validate_args=False, **{KEYWORDS[form]: sp})
    q = MultivariateNormal(mq, validate_args=False, **{KEYWORDS[form]: sq})
    return kl_divergence(p, q).mean()


def full(dims: list[int]) -> Iterator[Case]:
    for form in KEYWORDS:
        for dim in dims:
            count = max(1, min(4096, 2**17 // dim**2))
            tensors = [x for _ in "pq" for x in (means(count, dim), matrices(form, dim, count))]
            yield Case(
                f"{form}, {count}x{dim}",
                partial(our_full, form),
                partial(their_full, form),
                tensors,
            )


def shared(dims: list[int]) -> Iterator[Case]:
    form = "cholesky"
    for dim in dims:
        tensors = [x for _ in "pq" for x in (means(4096, dim), matrices(form, dim))]
        yield Case(
            f"4096 means, one factor a side, dim {dim}",
            partial(our_full, form),
            partial(their_full, form),
            tensors,
        )


def whitened(dims: list[int]) -> Iterator[Case]:
    """The term of a variational Gaussian process."""

    def ours(mean: Tensor, factor: Tensor) -> Tensor:
        return gausskl.torch.kl(gk.Full(mean, cholesky=factor), gk.standard_normal)

    def theirs(mean: Tensor, factor: Tensor) -> Tensor:
        squares = factor.square().sum() + mean.square().sum()
        return (squares - len(mean)) / 2 - factor.diagonal().log().sum()

    for dim in dims:
        yield Case(
            f"a factor against N(0, I), dim {dim}",
            ours,
            theirs,
            [means(dim), matrices("cholesky", dim)],
        )


def diagonal(shapes: list[tuple[int, int]]) -> Iterator[Case]:
    def ours(mp: Tensor, vp: Tensor, mq: Tensor, vq: Tensor) -> Tensor:
        return gausskl.torch.kl(gk.Diagonal(mp, variance=vp), gk.Diagonal(mq, variance=vq)).mean()

    def theirs(mp: Tensor, vp: Tensor, mq: Tensor, vq: Tensor) -> Tensor:
        return 0.5 * ((vq / vp).log() + (vp + (mp - mq) ** 2) / vq - 1).sum(-1).mean()

    for count, dim in shapes:
        variances = [(torch.randn(count, dim) / 2).exp().requires_grad_() for _ in "pq"]
        tensors = [x for variance in variances for x in (means(count, dim), variance)]
        yield Case(f"diagonal, {count}x{dim}", ours, theirs, tensors)
