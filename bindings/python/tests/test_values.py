import mpmath
import numpy as np
import pytest
import torch
from forms import ALL_FORMS, draw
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
    np.testing.assert_allclose(gk.kl_sum(p, q), forward.sum(), rtol=1e-12)
    np.testing.assert_allclose(gk.pairwise_kl(p, q).diagonal(), forward, rtol=1e-12)
    np.testing.assert_allclose(
        gk.pairwise_symmetric_kl(p, q).diagonal(), forward + back, rtol=1e-12
    )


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


def test_slots_that_cannot_be_filled():
    bank = gk.Bank(gk.Normal([0, 2], stddev=1), "query_to_item")
    values, indices = bank.nearest(gk.standard_normal, 3)
    assert (values.tolist(), indices.tolist()) == ([0, 2, np.inf], [0, 1, -1])
