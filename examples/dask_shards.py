"""Search a bank that is sharded over Dask workers, and merge the shards' results exactly."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from dask.distributed import Client, LocalCluster
from numpy.typing import NDArray

import gausskl as gk

Floats = NDArray[np.floating]
Found = tuple[Floats, NDArray[np.int64]]


class Shard:
    """A Dask actor. The bank is built on its worker, from arrays, and never leaves it."""

    def __init__(self, mean: Floats, variance: Floats, first_index: int) -> None:
        self.bank = gk.Bank(gk.Diagonal(mean, variance=variance), score="query_to_item")
        self.first_index = first_index

    def nearest(self, queries: gk.Diagonal, k: int) -> Found:
        values, indices = self.bank.nearest(queries, k)
        return values, np.where(indices < 0, -1, indices + self.first_index)


def make_shards(client: Client, mean: Floats, variance: Floats, count: int) -> list[Any]:
    """A real job would have each worker read its own rows."""
    edges = np.linspace(0, len(mean), count + 1).astype(int)
    return [
        client.submit(Shard, mean[begin:end], variance[begin:end], int(begin), actor=True)
        for begin, end in pairwise(edges)
    ]


def search(shards: Sequence[Any], queries: gk.Diagonal, k: int) -> Found:
    pending = [shard.result().nearest(queries, k) for shard in shards]
    found = [future.result() for future in pending]
    values, indices = (np.concatenate(parts, axis=-1) for parts in zip(*found, strict=True))
    # Ties go to the lower index, as in one bank, and the empty slots (-1) go last.
    best = np.lexsort((indices.view(np.uint64), values))[..., :k]
    return np.take_along_axis(values, best, -1), np.take_along_axis(indices, best, -1)


def main() -> None:
    random = np.random.default_rng(0)
    mean = random.normal(size=(40_000, 16)).astype(np.float32)
    variance = random.uniform(0.5, 2, size=mean.shape).astype(np.float32)
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster) as client:
        shards = make_shards(client, mean, variance, count=4)
        print(*search(shards, gk.Diagonal(mean[:2], variance=variance[:2]), k=3), sep="\n")


if __name__ == "__main__":
    main()
