"""Draw one or more JSON reports of gausskl-bench side by side. Needs matplotlib."""

import argparse
import json
import math
import re
import statistics
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure


class Result(NamedTuple):
    gb_per_second: float
    speedup: float  # over the fastest peer, or 0 if there is none
    seconds: float


Results = dict[str, Result]


def read_report(path: Path, pattern: str) -> tuple[str, Results]:
    report = json.loads(path.read_bytes())
    repeats: dict[str, list[Any]] = defaultdict(list)
    for run in report["benchmarks"]:
        name = re.sub(r"/(min_time|manual_time|repeats).*", "", run["name"])
        if "GB/s" in run and run["run_type"] == "iteration" and re.search(pattern, name):
            repeats[name].append(run)
    if not repeats:
        raise ValueError("it has no matching results")
    return f"{path.stem}: {report['context']['cpu']}", {
        name: Result(
            statistics.median(run["GB/s"] for run in runs),
            statistics.median(run.get("speedup", 0.0) for run in runs),
            statistics.median(run["seconds:gausskl"] for run in runs),
        )
        for name, runs in repeats.items()
    }


def draw(reports: list[tuple[str, Results]]) -> Figure:
    names = list(dict.fromkeys(name for _, results in reports for name in results))
    height = 1.2 + 0.2 * len(names) * (len(reports) + 0.4) + 0.25 * len(reports)
    figure = Figure(figsize=(10, height), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    thickness = 0.8 / len(reports)
    for number, (label, results) in enumerate(reports):
        places = [names.index(name) - 0.4 + (number + 0.5) * thickness for name in results]
        for column, unit in enumerate(["{:.0f}", "{:.1f}x"]):
            values = [result[column] for result in results.values()]
            bars = panels[column].barh(places, values, thickness, label=None if column else label)
            panels[column].bar_label(bars, [unit.format(v) if v else "" for v in values], padding=2)
    for panel, title in zip(
        panels, ["GB/s of input and output", "Speed against the fastest peer"], strict=True
    ):
        panel.set_xlabel(title)
        panel.margins(x=0.12)
        panel.spines[["top", "right"]].set_visible(False)
    panels[1].axvline(1, color="black", linewidth=0.8)
    panels[0].set_yticks(range(len(names)), names)
    panels[0].invert_yaxis()
    figure.legend(loc="outside upper center", frameon=False)
    return figure


def draw_sweeps(reports: list[tuple[str, Results]]) -> Figure:
    """A curve for each set of rows that differ only in their count."""
    figure = Figure(figsize=(10, 5), layout="constrained")
    times, ratios = figure.subplots(1, 2, sharex=True)
    for label, results in reports:
        curves: dict[str, dict[int, Result]] = defaultdict(dict)
        for name, result in results.items():
            if size := re.fullmatch(r"(.*?)(\d+)(x\d+/.*)", name):
                curves[f"{size[1]}N{size[3]}, {label}"][int(size[2])] = result
        for name, curve in curves.items():
            counts = sorted(curve)
            ours = [curve[count].seconds / count * 1e9 for count in counts]
            speedups = [curve[count].speedup or math.nan for count in counts]
            colour = times.loglog(counts, ours, label=name)[0].get_color()
            peers = [time * speedup for time, speedup in zip(ours, speedups, strict=True)]
            times.loglog(counts, peers, color=colour, linestyle="dashed")
            ratios.semilogx(counts, speedups, color=colour)
    times.set(xlabel="Count", ylabel="ns a pair; dashed is the fastest peer")
    ratios.set(xlabel="Count", ylabel="Speed against the fastest peer", ylim=(0, None))
    ratios.axhline(1, color="black", linewidth=0.8)
    figure.legend(loc="outside upper center", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("reports", nargs="+", type=Path)
    parser.add_argument("--output", type=Path, default=Path("chart.svg"), help=".svg, .png or .pdf")
    parser.add_argument("--match", default="", help="draw only the rows that match this regex")
    parser.add_argument("--sweep", action="store_true", help="draw curves over the count")
    arguments = parser.parse_args()
    reports = []
    for path in arguments.reports:
        try:
            reports.append(read_report(path, arguments.match))
        except (OSError, ValueError, KeyError, TypeError, re.error) as error:
            parser.error(f"cannot chart {path} as a JSON report of gausskl-bench: {error}")
    # Names are text, whatever dollar signs they hold.
    with rc_context({"text.parse_math": False, "svg.fonttype": "none"}):
        (draw_sweeps if arguments.sweep else draw)(reports).savefig(arguments.output)


if __name__ == "__main__":
    main()
