"""Helpers for tests on PyTorch tensors."""

import numpy as np
import torch

import gausskl as gk


def leaves(*arrays):
    return [torch.tensor(np.ascontiguousarray(x), requires_grad=True) for x in arrays]


def rebuilt(like, mean, spread):
    """Keeps the spread in its form while gradcheck moves one entry at a time."""
    if like.form.endswith("cholesky"):
        spread = spread.tril() if like.form == "cholesky" else spread.triu()
    elif isinstance(like, gk.Full):
        spread = (spread + spread.mT) / 2
    return type(like)(mean, **{like.form: spread})
