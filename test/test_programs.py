"""Runs the examples, the benchmark tool and the docs' samples. GAUSSKL_BUILD names the build."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from programs import BUILD, ROOT, check_sample, run, samples_in

BENCH = BUILD / "bench" / "gausskl-bench"
DATA = os.environ.get("GAUSSKL_TEST_DATA")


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


def report_of(flags):
    fixed = ["--quick", "--isa=baseline", "--benchmark_format=json"]
    return json.loads(run(BENCH, *fixed, *flags.split()))["benchmarks"]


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
        "--form=covariance,precision_matrix,cholesky,upper_cholesky"
        " --operands=paired,standard,diagonal_q",
        "--form=precision_matrix,cholesky --call=kl,symmetric --operands=paired,one_to_many",
        "--form=variance --call=pairwise,nearest --queries=9",
    ],
)
def test_every_peer_computes_the_same_thing(flags):
    rows = report_of(f"--type=double --dim=3,21 --count=40 --threads=2 {flags}")
    errors = [value for row in rows for key, value in row.items() if key.startswith("error:")]
    assert len(errors) > len(rows)
    assert max(errors) < 1e-9


@pytest.mark.parametrize(
    "untidy",
    [
        "--data=mixed,tiny,huge,collapsed,apart,nan_padding,zero_padding,zero_column,some_zeros",
        "--operands=fortran,channel_first",
    ],
)
def test_untidy_workloads_are_right_and_timed_beside_clean_ones(untidy):
    rows = report_of(
        "--no-peers --threads=1 --form=log_variance,covariance --type=float,double --dim=3"
        f" --count=96 --queries=2 --call=kl,gradient,pairwise,search {untidy}"
    )
    assert all(row["slowdown"] > 0 and row.get("error:gausskl", 0) < 1e-4 for row in rows)


def test_a_sweep_is_drawn_as_one_curve(tmp_path):
    report, chart = tmp_path / "sweep.json", tmp_path / "sweep.svg"
    rows = report_of(f"--threads=1 --dim=1 --count=sweep --benchmark_out={report}")
    assert (rows[0]["pairs"], rows[-1]["pairs"]) == (1, 1_000_000)
    run(sys.executable, ROOT / "bench" / "chart.py", report, "--sweep", "--output", chart)
    assert chart.read_text().count("kl/variance/float/Nx1/") == 1


def test_tables_replace_the_ones_in_a_page(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("<!-- table: threads -->\n\n| old |\n|---|\n\nText.\n\n| other |\n")
    flags = ["--match=^threads", "--seconds=0.001", "--write", page]
    printed = run(sys.executable, ROOT / "bench" / "tables.py", BENCH, *flags)
    assert "| Against one thread | " in printed
    assert page.read_text() == printed + "Text.\n\n| other |\n"


def test_every_way_of_timing_reports():
    dependent, cold, busy = report_of("--threads=0 --timing=dependent,cold,busy_core")
    assert dependent["speedup"] > 0
    assert cold["speedup"] > 0
    assert busy["p99.9:gausskl, one thread"] >= busy["p50:gausskl, one thread"] > 0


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
    for number, (language, code) in enumerate(samples_in(page.read_text()))
]


@pytest.mark.parametrize(("language", "code"), SAMPLES)
def test_doc_sample(tmp_path, language, code):
    check_sample(language, code, ROOT / "include", tmp_path)
