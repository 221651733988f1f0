import mpmath
import numpy as np
import pytest
import torch
from forms import ALL_FORMS, draw
from scipy.spatial.distance import squareform
from torch.distributions import MultivariateNormal, kl_divergence

import gausskl as gk


@pytest.mark.parametrize("form_p", ALL_FORMS)
@pytest.mark.parametrize("form_q", ALL_FORMS)
def test_every_pair_of_forms_agrees_with_pytorch(random, form_p, form_q):
    (p, dense_p), (q, dense_q) = draw(random, form_p, (6, 4)), draw(random, form_q, (6, 4))
    a = MultivariateNormal(torch.tensor(p.mean), torch.tensor(dense_p))
    b = MultivariateNormal(torch.tensor(q.mean), torch.tensor(dense_q))
    forward, back = kl_divergence(a, b).numpy(), kl_divergence(b, a).numpy()
    np.testing.assert_allclose(gk.kl(p, q), forward, rtol=1e-12, strict=True)
    np.testing.assert_allclose(gk.symmetric_kl(p, q), forward + back, rtol=1e-12)
    np.testing.assert_allclose(gk.symmetric_kl_sum(p, q), (forward + back).sum(), rtol=1e-12)
    np.testing.assert_allclose(gk.kl_sum(p, q), forward.sum(), rtol=1e-12)
    np.testing.assert_allclose(gk.pairwise_kl(p, q).diagonal(), forward, rtol=1e-12)
    np.testing.assert_allclose(
        gk.pairwise_symmetric_kl(p, q).diagonal(), forward + back, rtol=1e-12
    )


@pytest.mark.parametrize("kind", [gk.Diagonal, gk.Normal])
def test_the_symmetric_calls_add_both_directions(random, kind):
    p, q = (kind(mean, stddev=stddev) for mean, stddev in random.uniform(0.5, 2, (2, 2, 6, 4)))
    terms = gk.symmetric_kl_terms(p, q)
    np.testing.assert_allclose(terms, gk.kl_terms(p, q) + gk.kl_terms(q, p), 1e-13, strict=True)
    for symmetric, directed, weights in [
        (gk.symmetric_kl_gradient, gk.kl_gradient, gk.kl(p, q)),
        (gk.symmetric_kl_terms_gradient, gk.kl_terms_gradient, terms),
    ]:
        forward, back = directed(p, q, weights), directed(q, p, weights)
        expected = np.add(forward, back[2:] + back[:2])
        np.testing.assert_allclose(symmetric(p, q, weights), expected, 1e-11, strict=True)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_close_pairs_agree_with_mpmath(random, dtype):
    p = random.uniform(0.5, 2, 200).astype(dtype)
    q = (p * (1 + 10.0 ** random.uniform(-6, -1, 200))).astype(dtype)
    with mpmath.workdps(60):
        ratios = [(mpmath.mpf(float(a)) / float(b)) ** 2 for a, b in zip(p, q, strict=True)]
        exact = [float((r - 1 - mpmath.log(r)) / 2) for r in ratios]
    result = gk.kl(gk.Normal(0, stddev=p), gk.Normal(0, stddev=q))
    assert result.dtype == dtype
    np.testing.assert_allclose(result, exact, rtol=32 * np.finfo(dtype).eps)


@pytest.mark.parametrize("form", ["log_variance", "cholesky"])
@pytest.mark.parametrize("score", ["query_to_item", "item_to_query", "symmetric"])
def test_a_bank_equals_brute_force(random, form, score):
    items, queries = draw(random, form, (900, 5))[0], draw(random, form, (3, 4, 1, 5))[0]
    brute = {
        "query_to_item": gk.kl(queries, items),
        "item_to_query": gk.kl(items, queries),
        "symmetric": gk.symmetric_kl(queries, items),
    }[score][:, :, None]
    bank = gk.Bank(items, score=score)
    values, indices = bank.nearest(queries, 7)
    assert len(bank) == 900
    np.testing.assert_array_equal(indices, brute.argsort(kind="stable")[..., :7], strict=True)
    np.testing.assert_array_equal(values, np.sort(brute)[..., :7])
    np.testing.assert_allclose(bank.scores(queries), brute, rtol=1e-12, strict=True)


@pytest.mark.parametrize("form", ["log_variance", "cholesky"])
def test_double_queries_meet_a_float_bank_unrounded(random, form):
    drawn, queries = draw(random, form, (900, 5))[0], draw(random, form, (3, 5))[0]
    items = type(drawn)(drawn.mean.astype(np.float32), **{form: drawn.spread.astype(np.float32)})
    bank, brute = gk.Bank(items, "query_to_item"), gk.pairwise_kl(queries, items)
    np.testing.assert_allclose(bank.scores(queries), brute, rtol=1e-11, strict=True)
    np.testing.assert_allclose(
        bank.nearest(queries, 4)[0], np.sort(brute)[:, :4], rtol=1e-11, strict=True
    )


def test_slots_that_cannot_be_filled():
    bank = gk.Bank(gk.Normal([0, 2], stddev=1), "query_to_item")
    values, indices = bank.nearest(gk.standard_normal, 3)
    assert (values.tolist(), indices.tolist()) == ([0, 2, np.inf], [0, 1, -1])


@pytest.mark.parametrize("form", ["variance", "log_stddev", "covariance"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_scipy_takes_the_symmetric_matrix_for_distances(random, form, dtype):
    drawn = draw(random, form, (150, 8))[0]
    g = type(drawn)(drawn.mean.astype(dtype), **{form: drawn.spread.astype(dtype)})
    rows, columns = np.triu_indices(150, 1)
    p, q = (type(g)(g.mean[i], **{form: g.spread[i]}) for i in (rows, columns))
    distances = squareform(gk.pairwise_symmetric_kl(g, g), checks=True)
    np.testing.assert_allclose(distances, gk.symmetric_kl(p, q), rtol=1e-4)


def test_gradients_of_tiny_matrices():
    p, q = (gk.Full(0, covariance=scale * np.eye(2)) for scale in (2e-160, 1e-160))
    gradient = gk.kl_gradient(p, q)
    np.testing.assert_allclose(gradient.p_spread, 2.5e159 * np.eye(2), rtol=1e-12)
    np.testing.assert_allclose(gradient.q_spread, -5e159 * np.eye(2), rtol=1e-12)


def test_the_gradient_of_a_nearly_symmetric_matrix_is_its_lower_triangles():
    p = gk.Full([1, 2], covariance=2 * np.eye(2))
    ours, expected = (
        gk.kl_gradient(p, gk.Full(0, covariance=[[1, x], [0, 1]])) for x in (0.996e-3, 0)
    )
    for a, b in zip(ours, expected, strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-12, equal_nan=False)


@pytest.mark.parametrize(
    ("spread", "expected"),
    [({"log_variance": np.float32([-800, 0])}, -0.5), ({"variance": np.float32([0, 1])}, -np.inf)],
)
def test_gradients_of_a_vanishing_variance_against_a_full_gaussian(spread, expected):
    p = gk.Diagonal(np.float32([1, 2]), **spread)
    gradient = gk.kl_gradient(p, gk.Full(0, covariance=np.eye(2, dtype=np.float32)))
    np.testing.assert_allclose(gradient.p_mean, [1, 2], atol=1e-6)
    np.testing.assert_allclose(gradient.p_spread, [expected, 0], atol=1e-6)
    np.testing.assert_allclose(gradient.q_spread, [[0, -1], [-1, -2]], atol=1e-6)
