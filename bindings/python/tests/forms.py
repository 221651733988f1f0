"""Seeded Gaussians in every form, and the textbook formula for them."""

import numpy as np

import gausskl as gk

FROM_VARIANCE = {
    "variance": lambda v: v,
    "stddev": np.sqrt,
    "log_variance": np.log,
    "log_stddev": lambda v: np.log(v) / 2,
    "precision": np.reciprocal,
    "softplus_stddev": lambda v: np.log(np.expm1(np.sqrt(v))),
}
FROM_COVARIANCE = {
    "covariance": lambda s: s,
    "precision_matrix": np.linalg.inv,
    "cholesky": np.linalg.cholesky,
    "upper_cholesky": lambda s: np.linalg.cholesky(s).mT,
}
ALL_FORMS = [*FROM_VARIANCE, *FROM_COVARIANCE]


def draw(random, form, shape):
    """Return the Gaussians, and their dense covariances."""
    mean = random.normal(size=shape)
    if form in FROM_VARIANCE:
        variance = random.uniform(0.5, 2, shape)
        dense = variance[..., None] * np.eye(shape[-1])
        return gk.Diagonal(mean, **{form: FROM_VARIANCE[form](variance)}), dense
    root = random.normal(size=(*shape, shape[-1]))
    dense = root @ root.mT / shape[-1] + np.eye(shape[-1])
    return gk.Full(mean, **{form: FROM_COVARIANCE[form](dense)}), dense


def textbook_terms(mean_p, variance_p, mean_q, variance_q):
    ratio = variance_p / variance_q
    return (ratio - 1 - np.log(ratio) + (mean_p - mean_q) ** 2 / variance_q) / 2
