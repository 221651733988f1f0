"""Measure the tables of docs/performance.md with gausskl-bench, and print them as Markdown.

With --write, each also replaces the table that follows the comment <!-- table: NAME --> in a page.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Run = dict[str, Any]
Figure = Callable[[Run], str]


def rounded(value: float) -> str:
    return f"{value:.2f}" if value < 1 else f"{value:.1f}" if value < 10 else f"{value:.0f}"


def duration(seconds: float) -> str:
    unit, name = (
        (1e-9, "ns") if seconds < 1e-6 else (1e-6, "µs") if seconds < 1e-3 else (1e-3, "ms")
    )
    return f"{rounded(seconds / unit)} {name}"


def speedup(run: Run) -> str:
    return rounded(run["speedup"])


def slowdown(run: Run) -> str:
    return rounded(run["slowdown"])


def against(contender: str) -> Figure:
    return lambda run: rounded(run[f"seconds:{contender}"] / run["seconds:gausskl"])


def ns_a_pair(run: Run) -> str:
    return rounded(run["seconds:gausskl"] / run["pairs"] * 1e9)


def time_of(key: str) -> Figure:
    return lambda run: duration(run[key])


def error_of(run: Run, contender: str) -> str:
    return f"{run[f'error:{contender}']:.0e}".replace("e-0", "e-")


@dataclass(frozen=True)
class Row:
    label: str
    flags: str
    figure: Figure = speedup


@dataclass(frozen=True)
class Table:
    """Each column is one value of the flag `axis`."""

    name: str
    flags: str
    axis: str
    columns: str
    rows: list[Row]


class Bench:
    def __init__(self, program: Path, seconds: float) -> None:
        self.program = program
        self.seconds = seconds
        self.measured: dict[str, list[Run]] = {}
        listing = subprocess.check_output([program, "--benchmark_list_tests"], text=True)
        self.best_isa = listing.split("/")[1]

    def runs(self, flags: str) -> list[Run]:
        """Rows with the same flags show different figures of one measurement."""
        if flags not in self.measured:
            defaults = {
                "--isa": self.best_isa,
                "--threads": 1,
                "--benchmark_min_time": f"{self.seconds}s",
                "--benchmark_format": "json",
            }
            words = [f"{flag}={value}" for flag, value in defaults.items() if flag not in flags]
            result = subprocess.run(
                [self.program, *words, *flags.split()], capture_output=True, text=True
            )
            if not result.stdout:
                sys.exit(result.stderr)
            self.measured[flags] = json.loads(result.stdout)["benchmarks"]
        return self.measured[flags]


VAE = "--form=log_variance --operands=standard"
IN_CACHE = "--elements=32768"
DIAGONAL_DIMS = "1,3,8,13,32,39,64,96,128,1000,4096"
DIAGONAL_FORMS = [
    *(
        Row(f"`{form}`", f"--form={form}")
        for form in [
            "variance",
            "precision",
            "stddev",
            "log_variance",
            "log_stddev",
            "softplus_stddev",
        ]
    ),
    Row("VAE term", VAE),
]
DIAGONAL_CASES = [
    *(
        Row(f"{label}, {name}", f"--data={data} {flags}")
        for data, label in [("close", "Close"), ("mixed", "Half close")]
        for name, flags in [
            ("`variance`", ""),
            ("`log_variance`", "--form=log_variance"),
            ("VAE term", VAE),
        ]
    ),
    Row("`symmetric_kl`, `variance`", "--call=symmetric"),
    Row("`symmetric_kl`, `log_variance`", "--call=symmetric --form=log_variance"),
    Row("Spreads shared on both sides", "--operands=shared_spread"),
    Row("One against many", "--operands=one_to_many"),
    Row("Strided rows", "--operands=strided"),
    Row("Gathered rows", "--operands=gathered"),
    Row("`float16`, against gausskl on `float`", "--type=float16", against("gausskl, float")),
]
FULL = f"--form=covariance {IN_CACHE}"
SMALL_DIMS = ",".join(str(dim) for dim in range(2, 17))
LARGE_DIMS = "17,24,32,48,64,128,256,512,1024"
FULL_CASES = [
    Row("`float`", "--type=float"),
    Row("`float`, close", "--data=close"),
    Row("`float`, half close", "--data=mixed"),
    Row("`double`", "--type=double"),
    Row("`double`, close", "--type=double --data=close"),
    Row("ns a pair, `float`", "--type=float", ns_a_pair),
]
FULL_FORMS = [
    Row(f"`{form}` against {label}", f"--form={form} --operands={operands}")
    for form in ["covariance", "precision_matrix", "cholesky"]
    for operands, label in [
        ("paired", "the same"),
        ("diagonal_q", "variances"),
        ("standard", "N(0, I)"),
    ]
    if (form, operands) != ("covariance", "paired")
]
UNTIDY = {
    "Variances near 1e-25": "--data=tiny",
    "Variances near 1e20": "--data=huge",
    "Half the rows NaN": "--data=nan_padding",
    "Half the rows zero": "--data=zero_padding",
    "A column of zero variances": "--data=zero_column",
    "10% of variances zero": "--data=some_zeros",
    "Fortran order": "--operands=fortran",
    "Channel-first": "--operands=channel_first",
}
UNTIDY_DIAGONAL = UNTIDY | {
    "Log-variances near -50": "--form=log_variance --data=collapsed",
    "Log-variances 25 apart": "--form=log_variance --data=apart",
    "Softplus near -25": "--form=softplus_stddev --data=collapsed",
    "`softplus_stddev`, against `stddev`": "--form=softplus_stddev",
}
UNTIDY_FULL = {label: f"--form=covariance {flags}" for label, flags in UNTIDY.items()} | {
    "Variances e²⁵ apart": "--form=covariance --data=apart",
    "`precision_matrix`, against `covariance`": "--form=precision_matrix",
}
SMALL_CALLS = [
    Row(f"{label} {dim}", f"--form={form} --dim={dim}")
    for label, form, dims in [
        ("Diagonal", "variance", [2, 8, 32, 128]),
        ("Full", "covariance", [2, 4, 6, 9, 16]),
    ]
    for dim in dims
]
ONE_THREAD = "gausskl, one thread"


def tables() -> Iterator[Table]:
    for suffix, flags in [
        ("", IN_CACHE),
        ("-double", "--elements=16384 --type=double"),
        ("-avx2", f"{IN_CACHE} --isa=avx2"),
    ]:
        yield Table(f"diagonal{suffix}", flags, "dim", DIAGONAL_DIMS, DIAGONAL_FORMS)
    yield Table("diagonal-cases", IN_CACHE, "dim", "3,13,32,64,128,1000", DIAGONAL_CASES)
    reading = against("reading only")
    past_cache = [Row("`variance`", "", reading), Row("VAE term", VAE, reading)]
    yield Table(
        "past-cache",
        "--elements=33554432 --benchmark_min_time=0.1s",
        "dim",
        "1,13,39,128",
        past_cache,
    )
    yield Table("full", FULL, "dim", SMALL_DIMS, FULL_CASES)
    yield Table("full-avx2", f"{FULL} --isa=avx2", "dim", SMALL_DIMS, FULL_CASES)
    yield Table("full-large", FULL, "dim", LARGE_DIMS, [FULL_CASES[i] for i in (0, 1, 3, 5)])
    yield Table("full-forms", IN_CACHE, "dim", "2,3,4,8,11,16,32,128,512", FULL_FORMS)
    for shape, size, inputs in [
        ("diagonal", "--dim=32 --count=1024", UNTIDY_DIAGONAL),
        ("full", "--dim=3 --count=2048", UNTIDY_FULL),
    ]:
        rows = [Row(label, flags, slowdown) for label, flags in inputs.items()]
        for suffix, kind in [("", "float"), ("-double", "double")]:
            flags = f"--no-peers --type={kind} --queries=32 {size}"
            yield Table(
                f"untidy-{shape}{suffix}",
                flags,
                "call",
                "kl,gradient,pairwise,search,nearest",
                rows,
            )
    yield Table("small-calls", "", "count", "1,2,5,16,64", SMALL_CALLS)
    yield Table("one-pair", "--count=1", "timing", "throughput,dependent,cold", SMALL_CALLS)
    idle = [
        Row("Time", "", time_of("seconds:gausskl")),
        Row("Against one thread", "", against(ONE_THREAD)),
    ]
    yield Table("threads", "--threads=0 --no-peers", "count", "256,512,1024,4096,8192", idle)
    busy = [
        Row(f"{statistic}, {label}", "", time_of(f"{statistic.lower()}:{contender}"))
        for statistic in ["Mean", "p99.9"]
        for label, contender in [("default options", "gausskl"), ("`threads = 1`", ONE_THREAD)]
    ]
    yield Table("busy-core", "--threads=0 --timing=busy_core", "count", "2048,8192", busy)


def markdown(lines: list[list[str]]) -> str:
    heading, *rows = (f"| {' | '.join(cells)} |\n" for cells in lines)
    return heading + "|---" * len(lines[0]) + "|\n" + "".join(rows)


def cell(run: Run, figure: Figure) -> str:
    if not run.get("error_occurred"):
        return figure(run)
    # A bank takes no invalid item.
    if run["name"].startswith("nearest/"):
        return "refused"
    sys.exit(f"{run['name']}: {run['error_message']}")


def measure(bench: Bench, table: Table) -> str:
    lines = [[table.axis, *table.columns.split(",")]]
    for row in table.rows:
        runs = bench.runs(f"{table.flags} {row.flags} --{table.axis}={table.columns}")
        lines.append([row.label, *(cell(run, row.figure) for run in runs)])
    return markdown(lines)


def measure_named(bench: Bench, report: Path) -> str:
    lines = [["Workload", "Time", "Against the peer", "Error", "Peer's error", "Fastest peer"]]
    for run in bench.runs(f"--benchmark_min_time={10 * bench.seconds}s --benchmark_out={report}"):
        name, peer = run["name"].split("/")[0], run["label"]
        errors = [error_of(run, "gausskl"), error_of(run, peer)]
        lines.append([name, duration(run["seconds:gausskl"]), speedup(run), *errors, peer])
    return markdown(lines)


def write(page: Path, name: str, table: str) -> None:
    marker = f"<!-- table: {name} -->\n"
    old = re.compile(re.escape(marker) + r"(\n(\|.*\n)+)?")
    page.write_text(old.sub(lambda _: f"{marker}\n{table}", page.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", type=Path, help="gausskl-bench")
    parser.add_argument(
        "--match", type=re.compile, default="", help="a regex for the tables' names"
    )
    parser.add_argument("--seconds", type=float, default=0.02, help="gausskl's time in each cell")
    parser.add_argument("--write", type=Path, nargs="+", default=[], help="pages to update")
    parser.add_argument(
        "--report", type=Path, default=os.devnull, help="the named workloads' JSON, for chart.py"
    )
    arguments = parser.parse_args()
    bench = Bench(arguments.program.resolve(), arguments.seconds)

    def show(name: str, table: str) -> None:
        print(f"<!-- table: {name} -->\n\n{table}", flush=True)
        for page in arguments.write:
            write(page, name, table)

    if arguments.match.search("named"):
        show("named", measure_named(bench, arguments.report))
    for table in tables():
        is_distinct = "--isa=avx2" not in table.flags or bench.best_isa == "avx512"
        if is_distinct and arguments.match.search(table.name):
            show(table.name, measure(bench, table))


if __name__ == "__main__":
    main()
