"""usage: estimate_neon.py AARCH64_BUILD

Estimate the hot NEON loops' cycles per float with llvm-mca, beside the vectorised peers'.
Needs llvm-objdump and llvm-mca 17 or later; LLVM_SUFFIX=-19 names Debian's.
"""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SUFFIX = os.environ.get("LLVM_SUFFIX", "")
CPUS = ("neoverse-n1", "neoverse-v2")
PEERS = "bench/peers/libpeers-{}-baseline.a.p/{}.cpp.o"

# A label; the policy and mode in our symbol; the form and the lambda's number in the peers'.
CASES = [
    ("variance", r"Variance<", 0, 1, 2),
    ("stddev", r"Stddev<", 0, 2, 2),
    ("log-variance", r"Logarithmic<.*, 1>", 0, 3, 2),
    ("VAE term", r"Logarithmic<.*, 1>", 2, 3, 1),
]


def tool(name: str, *arguments: str, text: str | None = None) -> str:
    return subprocess.check_output([name + SUFFIX, *arguments], input=text, text=True)


def loops(path: Path, symbol: str) -> Iterator[list[str]]:
    """The loops without inner branches, in the functions that match."""
    listing = tool("llvm-objdump", "-d", "-C", "--no-show-raw-insn", str(path))
    for function in listing.split("\n\n"):
        header, *lines = function.strip().splitlines() or [""]
        if not re.search(symbol, header):
            continue
        code = [(int(m[1], 16), m[2]) for x in lines if (m := re.match(r"\s*(\w+):\s+(.*)", x))]
        for end, instruction in code:
            if jump := re.match(r"b\.\w+\s+0x(\w+)", instruction):
                body = [text for at, text in code if int(jump[1], 16) <= at < end]
                if body and not any(re.match(r"(bl?|b\.\w+|[ct]bn?z|ret)\b", x) for x in body):
                    yield [re.sub(r"\s*<.*", "", text) for text in body]


def report(label: str, candidates: Iterator[list[str]], floats: int) -> None:
    body = max(candidates, key=lambda loop: sum(".4s" in text for text in loop), default=[])
    if not any(".4s" in text for text in body):
        print(f"  {label:10} no straight vector loop")
        return
    cycles = []
    for cpu in CPUS:
        estimate = tool("llvm-mca", "-mtriple=aarch64", f"-mcpu={cpu}", text="\n".join(body))
        cycles.append(int(re.findall(r"Total Cycles:\s+(\d+)", estimate)[0]) / 100 / floats)
    spills = sum(bool(re.match(r"st\w+\s+q.*\[sp", text)) for text in body)
    print(f"  {label:10}", *(f"{c:6.2f}" for c in cycles), f"  {spills} spills")


def main() -> None:
    build = Path(sys.argv[1])
    ours = next(build.glob("lib/*.p/diagonal_kernels.cpp.o"))
    print("Cycles per float on", " and ".join(CPUS))
    for label, policy, mode, form, formula in CASES:
        print(label)
        symbol = rf"term_loop<float, float, \S*{policy}.*Mode\){mode}, false>"
        # The last argument is the floats that one turn of the loop takes.
        report("gausskl", loops(ours, symbol), 8)
        peer = rf"sum_each_row<.*<float>, {form}, float>.*'lambda{formula}'"
        report("xsimd", loops(build / PEERS.format("fast", "xsimd"), peer), 4)
        report("Eigen", loops(build / PEERS.format("fast", "eigen_arrays"), peer), 8)
        report("expert", loops(build / PEERS.format("expert", "expert"), peer), 16)


if __name__ == "__main__":
    main()
