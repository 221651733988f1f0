"""Time the Python package and the ONNX Runtime operators beside their peers, on one core.

Each row's contenders take turns, and the times are medians. Needs the "test" dependency
group of pyproject.toml. The section "search" needs "bench" too.
"""

import argparse
import importlib
import os
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

# These must precede the imports, whose thread pools and kernels are chosen as they load.
os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(variable, None)
sys.path.append(str(Path(__file__).parents[1] / "bindings" / "onnxruntime"))

import models
import numpy as np
import python_losses
import python_untidy
import torch
from torch.distributions import MultivariateNormal, Normal, kl_divergence

import gausskl as gk

Call = Callable[[], Any]
Rows = Iterator[tuple[str, Call, dict[str, Call]]]
"""A label, gausskl's call, and the peers' calls."""

CLEAN = "clean data"
"""In place of a peer's name: gausskl itself, on tidy inputs of the same shape."""

RANDOM = np.random.default_rng(0)


@cache
def load(name: str) -> Any:
    """Import a peer that only some sections need."""
    module = importlib.import_module(name)
    print(name, module.__version__)
    return module


def seconds(call: Call, count: int) -> float:
    start = time.perf_counter()
    for _ in range(count):
        call()
    return (time.perf_counter() - start) / count


def race(calls: list[Call]) -> list[float]:
    warm = [min(seconds(call, 1) for _ in range(2)) for call in calls]
    counts = [max(1, int(2e-3 / each)) for each in warm]
    rounds = int(np.clip(1 / sum(warm), 3, 41))
    samples = [[seconds(*each) for each in zip(calls, counts, strict=True)] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*samples, strict=True)]


def draw(count: int, dim: int, log_spread: float = 0.5) -> list[Any]:
    mean, log_variance = RANDOM.standard_normal((2, count, dim), np.float32)
    return [mean, np.exp(log_spread * log_variance)]


def textbook(xp: Any, mp: Any, vp: Any, mq: Any, vq: Any) -> Any:
    return 0.5 * (xp.log(vq / vp) + (vp + (mp - mq) ** 2) / vq - 1).sum(-1)


def ours(mp: Any, vp: Any, mq: Any, vq: Any) -> Any:
    return gk.kl(gk.Diagonal(mp, variance=vp), gk.Diagonal(mq, variance=vq))


def by_distributions(mp: Any, sp: Any, mq: Any, sq: Any) -> Any:
    return kl_divergence(Normal(mp, sp, False), Normal(mq, sq, False)).sum(-1)


def compiled_textbook() -> Any:
    torch.compiler.reset()
    return torch.compile(partial(textbook, torch), dynamic=False)


def finished(function: Any, *arrays: Any) -> Any:
    return function(*arrays).block_until_ready()


def small(_: argparse.Namespace) -> Rows:
    """One pair, with the Gaussians built beforehand."""
    for shape in [(48,), (1, 48)]:
        arrays = [x.reshape(shape) for x in draw(1, 48) + draw(1, 48)]
        p, q = (gk.Diagonal(arrays[i], variance=arrays[i + 1]) for i in (0, 2))
        yield f"one pair, {shape}", partial(gk.kl, p, q), {"NumPy": partial(textbook, np, *arrays)}


def untidy(arguments: argparse.Namespace) -> Rows:
    calls: dict[Any, Any] = {
        gk.kl: python_untidy.numpy_kl,
        gk.kl_gradient: python_untidy.numpy_gradient,
    }
    count, dim = arguments.shape
    for call, formula in calls.items():
        timed = partial(call, threads=1, invalid="nan")
        for label, pairs, clean in python_untidy.cases(count, dim, arguments.dtype, arguments.far):
            yield (
                f"{call.__name__}, {label}",
                partial(timed, *pairs.operands()),
                {CLEAN: partial(timed, *clean.operands()), "NumPy": partial(formula, pairs)},
            )


def paired(_: argparse.Namespace) -> Rows:
    jax = load("jax")
    for count, dim in [(1, 48), (256, 128), (24576, 12), (4096, 128)]:
        arrays = draw(count, dim) + draw(count, dim)
        tensors = [torch.from_numpy(x) for x in arrays]
        jitted = jax.jit(partial(textbook, jax.numpy))
        yield (
            f"kl {count}x{dim}",
            partial(ours, *arrays),
            {
                "NumPy": partial(textbook, np, *arrays),
                "torch.distributions": partial(by_distributions, *tensors),
                "torch.compile": partial(compiled_textbook(), *tensors),
                "jax.jit": partial(finished, jitted, *jax.device_put(arrays)),
            },
        )


def full(_: argparse.Namespace) -> Rows:
    def with_ours(mp: Any, sp: Any, mq: Any, sq: Any) -> Any:
        return gk.kl(gk.Full(mp, covariance=sp), gk.Full(mq, covariance=sq))

    def with_torch(mp: Any, sp: Any, mq: Any, sq: Any) -> Any:
        return kl_divergence(
            MultivariateNormal(mp, sp, validate_args=False),
            MultivariateNormal(mq, sq, validate_args=False),
        )

    for dim in (2, 3, 4, 8, 16):
        roots = RANDOM.standard_normal((2, 4096, dim, dim), np.float32)
        matrices = roots @ roots.mT / dim + np.eye(dim, dtype=np.float32)
        arrays = [draw(4096, dim)[0], matrices[0], draw(4096, dim)[0], matrices[1]]
        peers: dict[str, Call] = {"PyTorch": partial(with_torch, *map(torch.from_numpy, arrays))}
        yield f"full 4096x{dim}", partial(with_ours, *arrays), peers


def loss_rows(cases: Iterator[python_losses.Case]) -> Rows:
    step = python_losses.step
    for label, own, theirs, tensors in cases:
        torch.compiler.reset()
        peers: dict[str, Call] = {
            "eager": partial(step, theirs, tensors),
            "torch.compile": partial(step, torch.compile(theirs, dynamic=False), tensors),
            "an empty operator": partial(step, python_losses.empty_loss(tensors), tensors),
        }
        yield label, partial(step, own, tensors), peers


def backward(_: argparse.Namespace) -> Rows:
    """Forward and backward."""
    yield from loss_rows(python_losses.diagonal([(256, 12), (256, 128), (24576, 12), (4096, 128)]))


def full_backward(arguments: argparse.Namespace) -> Rows:
    yield from loss_rows(python_losses.full(arguments.dims))


def shared_backward(_: argparse.Namespace) -> Rows:
    yield from loss_rows(python_losses.shared([6, 16, 64, 256]))
    yield from loss_rows(python_losses.whitened([512]))


def query_features(mean: Any, variance: Any) -> Any:
    return np.hstack([variance + mean**2, mean, np.ones((len(mean), 1), np.float32)])


def item_features(mean: Any, variance: Any) -> Any:
    """Their inner product with a query's is -KL(query || item), but for the query's own term."""
    offset = (mean**2 / variance + np.log(variance)).sum(1, keepdims=True)
    return np.hstack([-0.5 / variance, mean / variance, -0.5 * offset])


def search_rows(label: str, mean: Any, variance: Any) -> Rows:
    """The first 256 Gaussians are the queries, and the rest the items."""
    bank = gk.Bank(gk.Diagonal(mean[256:], variance=variance[256:]), "query_to_item")
    index = load("faiss").IndexFlatIP(2 * mean.shape[1] + 1)
    index.add(item_features(mean[256:], variance[256:]))
    for count in (1, 256):
        queries = gk.Diagonal(mean[:count], variance=variance[:count])
        features = query_features(mean[:count], variance[:count])
        peers: dict[str, Call] = {"Faiss": partial(index.search, features, 10)}
        yield f"top 10, {label}, {count} queries", partial(bank.nearest, queries, 10), peers


def search(arguments: argparse.Namespace) -> Rows:
    count = 1_000_256
    for dim in (32, 128, 256):
        yield from search_rows(f"dim {dim}", *draw(count, dim))
    yield from search_rows("heavy tails, dim 128", *draw(count, 128, 1.5))
    mean, variance = (x[np.arange(count) % 100] for x in draw(100, 128))
    shift, scale = draw(count, 128, 0.05)
    yield from search_rows("100 clusters, dim 128", mean + shift / 10, variance * scale)
    if arguments.model:
        means, variances, size = arguments.model
        mean, variance = (
            np.fromfile(path, np.float32).reshape(-1, int(size)) for path in (means, variances)
        )
        # The inner product cannot hold a variance of zero.
        kept = RANDOM.permutation(np.flatnonzero((variance > 0).all(1)))
        yield from search_rows(Path(means).name, mean[kept], variance[kept])


def pairwise(_: argparse.Namespace) -> Rows:
    jax = load("jax")
    p, q = draw(2048, 128), draw(2048, 128)
    a, b = query_features(*p), item_features(*q).T.copy()
    call = partial(
        gk.pairwise_kl, gk.Diagonal(p[0], variance=p[1]), gk.Diagonal(q[0], variance=q[1])
    )
    yield (
        "all pairs 2048x2048x128",
        call,
        {
            "NumPy": partial(np.matmul, a, b),
            "PyTorch": partial(torch.matmul, torch.from_numpy(a), torch.from_numpy(b)),
            "XLA": partial(finished, jax.jit(jax.numpy.matmul), *jax.device_put([a, b])),
        },
    )


def with_bound_arrays(session: Any, inputs: dict[str, Any]) -> Call:
    """As a C++ host runs a graph, without converting arrays on each run."""
    binding = session.io_binding()
    binding.bind_cpu_input("moments", inputs["moments"])
    binding.bind_output("kl")
    return partial(session.run_with_iobinding, binding)


def onnxruntime(arguments: argparse.Namespace) -> Rows:
    for shape in [(1, 8, 64, 64), (16, 32, 128, 128)] if arguments.onnxruntime_library else []:
        inputs = {"moments": RANDOM.standard_normal(shape, np.float32)}
        sessions = [
            models.session(nodes, inputs, arguments.onnxruntime_library)
            for nodes in (models.custom("VaeKL", ["moments"]), models.stock_vae())
        ]
        plain = [partial(session.run, None, inputs) for session in sessions]
        yield f"VaeKL {list(shape)}", plain[0], {"stock operators": plain[1]}
        bound = [with_bound_arrays(session, inputs) for session in sessions]
        yield f"VaeKL {list(shape)}, I/O binding", bound[0], {"stock operators": bound[1]}


def main() -> None:
    losses = (backward, full_backward, shared_backward)
    sections = (small, paired, untidy, full, *losses, pairwise, search, onnxruntime)
    groups = {f.__name__: f for f in sections}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--model", nargs=3, metavar=("MEANS.f32", "VARIANCES.f32", "DIM"))
    parser.add_argument("--onnxruntime-library", metavar="libgausskl_onnxruntime.so")
    parser.add_argument("--shape", nargs=2, type=int, default=[512, 64], help="of untidy inputs")
    parser.add_argument(
        "--dtype", choices=["float32", "float64"], default="float32", help="of untidy inputs"
    )
    parser.add_argument(
        "--dims",
        nargs="+",
        type=int,
        default=[2, 7, 16, 24, 32, 64, 256, 1024],
        help="of full_backward",
    )
    parser.add_argument("--far", type=int, default=1, help="multiplies their extreme exponents")
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    print(gk.active_isa(), *(f"{m.__name__} {m.__version__}" for m in (np, torch)), sep=", ")
    for group in arguments.only:
        for label, call, peers in groups[group](arguments):
            own, *others = race([call, *peers.values()])
            ratios = ", ".join(
                f"{own / t:.2f}x the time of {CLEAN}" if name == CLEAN else f"{name} {t / own:.2f}x"
                for t, name in sorted(zip(others, peers, strict=True))
            )
            print(f"{label:48} {own * 1e6:11.2f} us   {ratios}", flush=True)


if __name__ == "__main__":
    main()
