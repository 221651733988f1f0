"""Runs the examples, the benchmark tool and the docs' samples. GAUSSKL_BUILD names the build."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("GAUSSKL_BUILD", ROOT / "build")).resolve()
BENCH = BUILD / "bench" / "gausskl-bench"
DATA = os.environ.get("GAUSSKL_TEST_DATA")


def run(*command, code=0):
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    return result.stdout if code == 0 else result.stderr


def test_demo():
    text = run(BUILD / "examples" / "demo")
    assert all(value in text for value in ("0.850182072", "3.56882126", "4.09995269", "GB/s"))


def test_eigen_tracks():
    lines = run(BUILD / "examples" / "eigen_tracks").splitlines()
    assert lines[:3] == ["track 17: 4.5", "track 23: 0", "track 42: nan"]


def closest(*arguments, code=0):
    return run(BUILD / "examples" / "closest", *arguments, code=code)


def test_closest(tmp_path):
    means, variances = tmp_path / "means", tmp_path / "variances"
    np.array([0, 1, 5, 5], np.float32).tofile(means)
    np.array([1, 1, 0, 0], np.float32).tofile(variances)
    assert closest(means, variances, 1).splitlines()[1:] == [
        "0\t1\t0.5",
        "1\t0\t0.5",
        "2\t3\t0",
        "3\t2\t0",
    ]
    assert "whole rows" in closest(means, variances, 3, code=2)
    assert "not a whole number" in closest(means, variances, "-1", code=2)
    assert "cannot open" in closest(means, tmp_path / "missing", 1, code=2)
    np.array([1, -1, 1, 1], np.float32).tofile(variances)
    assert "Gaussian 1 is invalid" in closest(means, variances, 1, code=1)
    variances.write_bytes(b"1,1,1")
    assert "not raw float32" in closest(means, variances, 1, code=2)


@pytest.mark.skipif(DATA is None, reason="GAUSSKL_TEST_DATA is not set")
@pytest.mark.parametrize("dim", [13, 39])
def test_closest_on_acoustic_models(dim):
    paths = [Path(DATA) / f"acoustic-{dim}.{name}.f32" for name in ("means", "variances")]
    table = np.loadtxt(closest(*paths, dim).splitlines()[1:])
    mean, variance = (
        np.fromfile(path, np.float32).reshape(-1, dim).astype(float) for path in paths
    )
    assert len(table) == len(mean)
    assert (table[:, 2] >= 0).all()
    proper = (variance > 0).all(1)
    for i in np.flatnonzero(proper)[::50]:
        others = np.flatnonzero(proper & (np.arange(len(mean)) != i))
        ratio = variance[i] / variance[others]
        kl = (ratio - 1 - np.log(ratio) + (mean[i] - mean[others]) ** 2 / variance[others]).sum(
            1
        ) / 2
        assert table[i, 2] == pytest.approx(kl.min(), rel=1e-5)


def test_named_workloads_report_accurate_results_and_chart(tmp_path):
    report = tmp_path / "$cost$.json"
    table = run(BENCH, "--quick", "--threads=1", f"--benchmark_out={report}")
    assert all(word in table for word in ("cpu", "compiler", "timbre-models/baseline", "p99.9"))
    rows = json.loads(report.read_text())["benchmarks"]
    assert all(row["error:gausskl"] < 1e-4 for row in rows)
    chart = tmp_path / "chart.svg"
    run(sys.executable, ROOT / "bench" / "chart.py", report, report, "--output", chart)
    assert "$cost$: " in chart.read_text()
    assert "cannot chart" in run(sys.executable, ROOT / "bench" / "chart.py", chart, code=2)


@pytest.mark.parametrize(
    "flags",
    [
        "--form=variance,stddev,log_variance,log_stddev,precision,softplus_stddev",
        "--form=stddev,log_variance --call=terms,symmetric",
        "--form=stddev,covariance --operands=standard,one_to_many,shared_spread,strided,gathered",
        "--form=variance --call=pairwise,nearest --queries=9",
    ],
)
def test_every_peer_computes_the_same_thing(flags):
    arguments = [
        "--quick",
        "--type=double",
        "--dim=3,21",
        "--count=40",
        "--threads=2",
        "--isa=baseline",
    ]
    rows = json.loads(run(BENCH, *arguments, *flags.split(), "--benchmark_format=json"))[
        "benchmarks"
    ]
    errors = [value for row in rows for key, value in row.items() if key.startswith("error:")]
    assert len(errors) > len(rows)
    assert max(errors) < 1e-9


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--dim=0", "whole numbers"),
        ("--form=sigma", "log_variance"),
        ("--fast", "unknown flag"),
        ("--count", "not ''"),
    ],
)
def test_a_bad_flag_gets_a_message(flag, message):
    assert message in run(BENCH, flag, code=2)


SAMPLES = [
    pytest.param(language, code, id=f"{page.name}-{number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, (language, code) in enumerate(
        re.findall(r"```(cpp|c|python)\n(.*?)```", page.read_text(), re.S)
    )
]
CPP_FRAME = """#include <gausskl/gausskl.hpp>
#include <cstdio>
#include <thread>
#include <vector>
namespace gk = gausskl;
int main() {{
{}}}
"""


@pytest.mark.parametrize(("language", "code"), SAMPLES)
def test_doc_sample(tmp_path, language, code):
    """Comments that start with "prints" give the whole of its output."""
    source = tmp_path / f"sample.{language}"
    source.write_text(CPP_FRAME.format(code) if language == "cpp" and "main(" not in code else code)
    command = [sys.executable, source]
    if language != "python":
        command = [tmp_path / "sample"]
        compiler = ["cc", "-std=c99"] if language == "c" else ["c++", "-std=c++20"]
        library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgausskl"]
        run(*compiler, "-Wall", "-Werror", f"-I{ROOT}/include", source, *library, "-o", *command)
    printed = run(*command).split()
    assert (
        printed == " ".join(re.findall(r"(?://|#|/\*) prints (.*?)(?: \*/)?$", code, re.M)).split()
    )
