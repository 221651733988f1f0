"""Runs the operators in ONNX Runtime. GAUSSKL_ONNXRUNTIME_LIBRARY names the built library."""

import os

import numpy as np
import pytest
from models import constant, custom, node, session, stock_diagonal, stock_full, stock_vae

LIBRARY = os.environ["GAUSSKL_ONNXRUNTIME_LIBRARY"]
PAIR = ["mean_p", "spread_p", "mean_q", "spread_q"]


def run(nodes, inputs, threads=1):
    return session(nodes, inputs, LIBRARY, threads).run(None, inputs)[0]


def uniform(shape, seed=0, dtype=np.float32):
    return np.random.default_rng(seed).uniform(0.5, 2, shape).astype(dtype)


def encoder():
    """A convolutional VAE encoder with seeded weights: [B, 3, 64, 64] to [B, 8, 16, 16]."""
    random = np.random.default_rng(1)
    return [
        constant("w1", random.normal(0, 0.2, (16, 3, 3, 3))),
        constant("w2", random.normal(0, 0.05, (8, 16, 3, 3))),
        node("Conv", "image w1", "hidden", strides=[2, 2], pads=[1] * 4),
        node("Relu", "hidden", "active"),
        node("Conv", "active w2", "moments", strides=[2, 2], pads=[1] * 4),
    ]


def test_a_vae_encoder_gives_the_stock_graphs_result():
    image = {"image": uniform((5, 3, 64, 64))}
    ours = run(encoder() + custom("VaeKL", ["moments"]), image)
    assert ours.shape == (5,)
    np.testing.assert_allclose(ours, run(encoder() + stock_vae(), image), rtol=1e-5)


@pytest.mark.parametrize("shape", [(1, 8, 256, 256), (9, 8, 64, 64), (0, 8, 4, 4)])
def test_threads_and_float16_change_no_bit(shape):
    half = uniform(shape, dtype=np.float16) * 6
    expected = run(custom("VaeKL", ["moments"]), {"moments": half.astype(np.float32)})
    assert np.isfinite(expected).all()
    np.testing.assert_array_equal(run(custom("VaeKL", ["moments"]), {"moments": half}, 2), expected)


@pytest.mark.parametrize("q_shape", [(3, 7, 20), (20,), (1, 1, 1, 20)])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_diagonal(q_shape, dtype):
    shapes = [(3, 7, 20), (3, 7, 20), q_shape, q_shape]
    inputs = {name: uniform(shapes[i], i, dtype) for i, name in enumerate(PAIR)}
    stock = run(stock_diagonal(), {name: x.astype(np.float32) for name, x in inputs.items()})
    ours = run(custom("DiagonalKL", PAIR, form="variance"), inputs)
    np.testing.assert_allclose(ours, stock, rtol=1e-5)
    assert (ours.shape, ours.dtype) == (stock.shape, stock.dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_full(dtype):
    inputs = {name: uniform((30, 4), i, dtype) for i, name in enumerate(PAIR)}
    for name in ("spread_p", "spread_q"):
        inputs[name] = inputs[name][:, None] * inputs[name][..., None] + 2 * np.eye(4, dtype=dtype)
    stock = run(stock_full(4), {name: x.astype(np.float32) for name, x in inputs.items()})
    ours = run(custom("FullKL", PAIR, form="covariance", q_form="precision_matrix"), inputs)
    np.testing.assert_allclose(ours, stock, rtol=1e-4)
    assert (ours.shape, ours.dtype) == (stock.shape, stock.dtype)


def test_an_invalid_gaussian_is_nan_alone():
    moments = np.array([[0, 1], [0, -1], [2, 1]], np.float32)
    result = run(custom("VaeKL", ["moments"], form="stddev"), {"moments": moments})
    np.testing.assert_array_equal(result, [0, np.nan, 2])


@pytest.mark.parametrize(
    ("op", "shapes", "form", "message"),
    [
        ("VaeKL", [(2, 3, 4)], "stddev", r"\[B, 2C, ...\], not \[2, 3, 4\]"),
        ("VaeKL", [(4,)], "stddev", r"not \[4\]"),
        ("VaeKL", [(2, 0)], "stddev", "dim must be at least 1"),
        ("VaeKL", [(2, 4)], "sigma", "must be one of"),
        ("DiagonalKL", [(2, 3), (3, 2), (2, 3), (2, 3)], "stddev", "does not go with"),
        ("DiagonalKL", [(2, 3), (2, 3), (4, 3), (4, 3)], "stddev", "do not match"),
        ("DiagonalKL", [(2, 3), (2, 3), (2, 4), (2, 4)], "stddev", "differ in dim"),
        ("DiagonalKL", [()] * 4, "stddev", "does not go with"),
        ("FullKL", [(2, 3)] * 4, "covariance", "does not go with"),
        ("FullKL", [(2, 3), (2, 3, 3)] * 2, "variance", "must be one of"),
    ],
)
def test_bad_shapes_and_forms_become_an_error_status(op, shapes, form, message):
    inputs = {name: uniform(shape) for name, shape in zip(PAIR, shapes, strict=False)}
    with pytest.raises(Exception, match=message):
        run(custom(op, list(inputs), form=form), inputs)


def test_double_is_refused():
    with pytest.raises(Exception, match="float or float16"):
        run(custom("VaeKL", ["moments"]), {"moments": np.ones((1, 2))})


@pytest.mark.parametrize("batch", [5, "B"])
def test_a_vaes_shape_is_inferred(batch):
    image = {"image": uniform((5, 3, 64, 64))}
    graph = encoder() + custom("VaeKL", ["moments"])
    made = session(graph, image, LIBRARY, shapes=[[batch, 3, None, None]])
    assert made.get_outputs()[0].shape == [batch]
    assert made.run(None, image)[0].shape == (5,)


def paired_graph(op, declared, actual):
    """Return a node, its inputs and their declared shapes, from the batch shapes of p and q."""
    form, spread = ("covariance", np.eye(3)) if op == "FullKL" else ("variance", np.ones(3))
    rows = [np.zeros(3), spread]
    arrays = [np.tile(row, (*batch, *[1] * row.ndim)) for batch in actual for row in rows]
    inputs = {name: x.astype(np.float32) for name, x in zip(PAIR, arrays, strict=True)}
    shapes = [None if own is None else [*own, *row.shape] for own in declared for row in rows]
    return custom(op, PAIR, form=form), inputs, shapes


@pytest.mark.parametrize("op", ["DiagonalKL", "FullKL"])
@pytest.mark.parametrize(
    ("p", "q", "expected"),
    [
        ([4, 2], [4, 2], [4, 2]),
        (["N", 2], ["N", 2], ["N", 2]),
        (["N"], [], ["N"]),
        ([1, 1], ["N"], [1, "N"]),
        (["N"], [4], [4]),
        ([4], [None], [4]),
    ],
)
def test_paired_shapes_are_inferred(op, p, q, expected):
    def actual(shape):
        return tuple(size if isinstance(size, int) else 4 for size in shape)

    nodes, inputs, shapes = paired_graph(op, (p, q), (actual(p), actual(q)))
    made = session(nodes, inputs, LIBRARY, shapes=shapes)
    assert made.get_outputs()[0].shape == expected
    assert made.run(None, inputs)[0].shape == actual(expected)


@pytest.mark.parametrize("declared", [(["N"], ["M"]), ([1], [None]), ([1], None), (None, None)])
def test_no_shape_is_guessed(declared):
    """The runtime folds a Shape node into a constant wherever it believes that it can."""
    nodes, inputs, shapes = paired_graph("DiagonalKL", declared, ([1], [4]))
    nodes[0].output[0] = "values"
    nodes += [node("Shape", "values", "sizes"), node("Cast", "sizes", "kl", to=1)]
    assert session(nodes, inputs, LIBRARY, shapes=shapes).run(None, inputs)[0].tolist() == [4]
