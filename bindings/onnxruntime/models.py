"""Small ONNX graphs that compute KL with gausskl's operators and with stock ones."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np
import onnxruntime
from onnx import NodeProto, TensorProto, helper, numpy_helper

Node = NodeProto
Shape = Sequence[int | str | None] | None


def custom(op: str, inputs: Sequence[str], **attributes: Any) -> list[Node]:
    return [helper.make_node(op, inputs, ["kl"], domain="ai.gausskl", **attributes)]


def node(op: str, inputs: str, outputs: str, **attributes: Any) -> Node:
    return helper.make_node(op, inputs.split(), outputs.split(), **attributes)


def constant(name: str, value: Any, dtype: type = np.float32) -> Node:
    return node("Constant", "", name, value=numpy_helper.from_array(np.array(value, dtype)))


def half_sum(axes: Sequence[int]) -> list[Node]:
    """kl = (terms - 1).sum(axes) / 2"""
    return [
        constant("one", 1),
        constant("half", 0.5),
        constant("axes", axes, np.int64),
        node("Sub", "terms one", "centred"),
        node("ReduceSum", "centred axes", "twice", keepdims=0),
        node("Mul", "twice half", "kl"),
    ]


def stock_vae() -> list[Node]:
    """From `moments`, of shape [B, 2C, H, W]."""
    return [
        node("Split", "moments", "mean log_variance", axis=1, num_outputs=2),
        node("Mul", "mean mean", "square"),
        node("Exp", "log_variance", "variance"),
        node("Add", "square variance", "moment"),
        node("Sub", "moment log_variance", "terms"),
        *half_sum([1, 2, 3]),
    ]


def stock_diagonal() -> list[Node]:
    return [
        node("Sub", "mean_p mean_q", "delta"),
        node("Mul", "delta delta", "square"),
        node("Add", "square spread_p", "moment"),
        node("Div", "moment spread_q", "scaled"),
        node("Div", "spread_q spread_p", "ratio"),
        node("Log", "ratio", "logarithm"),
        node("Add", "scaled logarithm", "terms"),
        *half_sum([-1]),
    ]


def stock_full(dim: int) -> list[Node]:
    """From p's covariance and q's precision matrix, since ONNX has no inverse."""
    return [
        node("Sub", "mean_p mean_q", "delta"),
        node("Einsum", "delta spread_q delta", "distance", equation="bi,bij,bj->b"),
        node("MatMul", "spread_q spread_p", "product"),
        node("Einsum", "spread_q spread_p", "trace", equation="bij,bij->b"),
        node("Det", "product", "determinant"),
        node("Log", "determinant", "logarithm"),
        constant("dim", dim),
        constant("half", 0.5),
        node("Add", "distance trace", "positive"),
        node("Add", "logarithm dim", "negative"),
        node("Sub", "positive negative", "twice"),
        node("Mul", "twice half", "kl"),
    ]


def session(
    nodes: Sequence[Node],
    inputs: dict[str, Any],
    library: str,
    threads: int = 1,
    shapes: Sequence[Shape] = (),
) -> onnxruntime.InferenceSession:
    """A session for a graph that takes arrays typed like `inputs` and gives `kl`.

    `shapes` are what the model declares for the inputs, in their order.
    """
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), shape)
        for (name, array), shape in zip_longest(inputs.items(), shapes)
    ]
    result = helper.make_tensor_value_info("kl", TensorProto.FLOAT, None)
    model = helper.make_model(
        helper.make_graph(nodes, "kl", declared, [result]),
        opset_imports=[helper.make_opsetid("", 18), helper.make_opsetid("ai.gausskl", 1)],
        ir_version=9,
    )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    options.register_custom_ops_library(library)
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, ["CPUExecutionProvider"]
    )
