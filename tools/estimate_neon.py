"""usage: estimate_neon.py AARCH64_BUILD

Estimate the hot NEON loops' cycles per float with llvm-mca, beside the vectorised peers', and print
a Markdown table for each CPU. The build is GCC's, with gausskl-bench.
Needs llvm-objdump and llvm-mca 22 or later; LLVM_SUFFIX=-22 names Debian's.
"""

import heapq
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

SUFFIX = os.environ.get("LLVM_SUFFIX", "")
CPUS = ("neoverse-n1", "neoverse-v2")
OURS = "lib/libgausskl-objects.a.p/diagonal_{}_loops.cpp.o"
PEERS = "bench/peers/libneon-gcc-{0}.a.p/{0}.cpp.o"
BRANCH = re.compile(r"(b|b\.\w+|[ct]bn?z)\s.*?0x(\w+)$")

Code = dict[int, str]
"""A function's instructions, by address."""


@dataclass(frozen=True)
class Case:
    label: str
    form: int  # a gausskl_form
    spread: int  # the peers' Spread
    standard: bool = False


@dataclass(frozen=True)
class Loop:
    path: str
    symbol: str
    floats: int  # that one turn takes
    # Ours branch only around prefetches. A peer's branches may go around arithmetic.
    may_branch: bool = False


CASES = [
    Case("`variance`", 1, 2),
    Case("`stddev`", 2, 3),
    Case("`log_variance`", 3, 4),
    Case("VAE term", 3, 4, standard=True),
]


def loops_for(case: Case) -> dict[str, Loop]:
    sharing = 1 if case.standard else 0
    ours = rf"\S*DiagonalForm<{case.form},.*Sharing\){sharing}, float, float, \S*RunReader<"
    formula = "Standard" if case.standard else "Paired"
    peer = rf"sum_each_row<.*Spread\){case.spread}>::{formula}, float>"
    rough = Loop(OURS.format("rough"), rf"row_loop<\S*RoughKl<{ours}", 16, True)
    exact = Loop(OURS.format("exact"), rf"row_loop<\S*::Kl, {ours}", 16, True)
    return {
        # NEON has no rough tier for the log forms.
        "gausskl": exact if case.form == 3 else rough,
        "gausskl, close pairs": exact,
        "Eigen": Loop(PEERS.format("eigen_arrays"), peer, 8),
        "xsimd": Loop(PEERS.format("xsimd"), peer, 4),
        "expert": Loop(PEERS.format("expert"), peer, 16),
    }


def tool(name: str, *arguments: str, text: str | None = None) -> str:
    return subprocess.check_output([name + SUFFIX, *arguments], input=text, text=True)


def code_of(path: Path, symbol: str) -> Code:
    listing = tool("llvm-objdump", "-d", "-C", "--no-show-raw-insn", str(path))
    for function in listing.split("\n\n"):
        header, _, body = function.strip().partition("\n")
        if re.search(symbol, header):
            lines = re.findall(r"^\s*(\w+):\s+(.*?)\s*(?:<.*|//.*)?$", body, re.M)
            return {int(address, 16): text for address, text in lines}
    sys.exit(f"{path} has no function that matches {symbol}")


def successors(code: Code, address: int) -> list[int]:
    branch = BRANCH.match(code[address])
    after = [] if code[address] == "ret" or (branch and branch[1] == "b") else [address + 4]
    return [at for at in after + ([int(branch[2], 16)] if branch else []) if at in code]


def shortest_cycle(code: Code, start: int) -> list[str]:
    """Empty if `start` is in no loop."""
    paths, seen = [(0, [start])], set()
    while paths:
        _, path = heapq.heappop(paths)
        for address in successors(code, path[-1]):
            if address == start:
                return [code[at] for at in path]
            if address not in seen:
                seen.add(address)
                heapq.heappush(paths, (len(path), [*path, address]))
    return []


def hot_loop(code: Code, may_branch: bool) -> list[str]:
    """The innermost loop with the most instructions on floats, less its branches."""
    cycles = [shortest_cycle(code, at) for at, text in code.items() if BRANCH.match(text)]
    most_branches = 3 if may_branch else 1
    cycles = [
        c for c in cycles if sum(bool(re.match(r"bl?\b|[ct]bn?z", x)) for x in c) <= most_branches
    ]
    body = max(cycles, key=lambda cycle: sum(".4s" in text for text in cycle), default=[])
    return [text for text in body if not BRANCH.match(text)]


def estimate(body: list[str], floats: int, cpu: str) -> str:
    if not any(".4s" in text for text in body):
        return ""
    report = tool("llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", text="\n".join(body))
    cycles = int(re.findall(r"Total Cycles:\s+(\d+)", report)[0]) / 100 / floats
    spills = any(re.match(r"st\w+\s+q.*\[sp", text) for text in body)
    return f"{cycles:.1f}{' (spills)' if spills else ''}"


def main() -> None:
    build = Path(sys.argv[1])
    rows = {
        case.label: [
            (hot_loop(code_of(build / loop.path, loop.symbol), loop.may_branch), loop.floats)
            for loop in loops_for(case).values()
        ]
        for case in CASES
    }
    columns = list(loops_for(CASES[0]))
    for cpu in CPUS:
        print("|", " | ".join([cpu, *columns]), "|")
        print("|---" * (len(columns) + 1) + "|")
        for label, loops in rows.items():
            print("|", " | ".join([label, *(estimate(*loop, cpu) for loop in loops)]), "|")
        print()


if __name__ == "__main__":
    main()
