"""gausskl beside PyTorch, in child processes, in threads and on Dask."""

import importlib
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from dask.distributed import Client, LocalCluster

import gausskl as gk

WORK = """
import numpy as np
def work(_=None):
    return gk.kl_sum(gk.Diagonal(np.ones((4096, 64)), variance=1), gk.standard_normal, threads=2)
"""


def run_script(tmp_path, text):
    script = tmp_path / "script.py"
    script.write_text(text)
    return subprocess.check_output([sys.executable, script], text=True, timeout=60).split()


@pytest.mark.parametrize("imports", ["torch, gausskl as gk", "gausskl as gk, torch"])
def test_either_import_order(tmp_path, imports):
    text = f"import {imports}{WORK}print(work(), torch.ones(1 << 20).sum().item(), work())"
    assert [round(float(x)) for x in run_script(tmp_path, text)] == [1 << 17, 1 << 20, 1 << 17]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_multiprocessing_after_a_parallel_call(tmp_path, method):
    text = f"""import multiprocessing, sys, gausskl as gk{WORK}
if __name__ == "__main__":
    with multiprocessing.get_context("{method}").Pool(2) if work() else None as pool:
        print(*pool.map(work, range(2)), "torch" in sys.modules)
"""
    assert run_script(tmp_path, text) == ["131072.0", "131072.0", "False"]


def test_a_forked_worker_may_import_late_after_kmeans(tmp_path):
    text = """import multiprocessing, os
os.environ["OMP_NUM_THREADS"] = "2"
import ctypes, ctypes.util
# Loaded first, this is the OpenMP that gausskl gets too, whichever copy a wheel carries.
ctypes.CDLL(ctypes.util.find_library("gomp"), ctypes.RTLD_GLOBAL)
import numpy as np
from sklearn.cluster import KMeans
def work():
    import gausskl as gk
    return gk.kl_sum(gk.Diagonal(np.ones((4096, 64)), variance=1), gk.standard_normal)
KMeans(4, random_state=0).fit(np.random.default_rng(0).random((5000, 4)))
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.apply_async(work).get(timeout=20))
"""
    assert run_script(tmp_path, text) == ["131072.0"]


def test_first_conversions_in_two_threads_do_not_deadlock(tmp_path):
    text = """import sys, threading, time
class SlowImports:
    def find_spec(self, name, path, target=None):
        time.sleep(0.2 * name.startswith("gausskl._arrays"))
sys.meta_path.insert(0, SlowImports())
import gausskl as gk
results = []
def work():
    results.append(gk.kl_sum(gk.Normal([1], stddev=1), gk.standard_normal))
threads = [threading.Thread(target=work) for _ in range(2)]
[thread.start() for thread in threads]
[thread.join() for thread in threads]
print(*results)
"""
    assert run_script(tmp_path, text) == ["0.5", "0.5"]


def test_the_gil_is_released():
    p = gk.Diagonal(np.ones(2048), variance=np.broadcast_to(np.ones(2048), (200_000, 2048)))
    order = []
    started = threading.Event()

    def compute():
        started.set()
        gk.kl_sum(p, gk.standard_normal, threads=1)
        order.append("computed")

    # With so long an interval, this thread runs again only when the other lets go by itself.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(100)
    try:
        worker = threading.Thread(target=compute)
        worker.start()
        started.wait()
        order.append("resumed")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    assert order == ["resumed", "computed"]


def test_dask_shards_equal_one_bank(random, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "examples")
    example = importlib.import_module("dask_shards")
    mean, variance = random.uniform(0.5, 2, (2, 700, 8)).astype(np.float32)[
        :, random.integers(700, size=2000)
    ]
    queries = gk.Diagonal(mean[:9], variance=variance[:9])
    bank = gk.Bank(gk.Diagonal(mean, variance=variance), score="query_to_item")
    with LocalCluster(n_workers=2, dashboard_address=None) as cluster, Client(cluster) as client:
        shards = example.make_shards(client, mean, variance, count=3)
        for k in (5, 2003):
            for merged, whole in zip(
                example.search(shards, queries, k), bank.nearest(queries, k), strict=True
            ):
                np.testing.assert_array_equal(merged, whole, strict=True)
