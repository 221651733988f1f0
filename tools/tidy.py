"""usage: tidy.py CLANG_TIDY BUILD...

Run clang-tidy once on each of the project's C++ files, with the flags of the first build that
compiles it. Kernels are checked for one instruction set, since they are the same code on all.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED_FLAGS = re.compile(r"-(I|isystem|D|std=|fopenmp|W(all|extra)$)")


def commands(tidy: str, builds: list[str]) -> list[tuple[list[str], str]]:
    tracked = subprocess.check_output(["git", "ls-files", "*.cpp"], cwd=ROOT, text=True).split()
    # A file that no build compiles needs only the public headers.
    found = {ROOT / name: (["-std=c++23", f"-I{ROOT}/include"], str(ROOT)) for name in tracked}
    for build in reversed(builds):
        for entry in reversed(json.loads(Path(build, "compile_commands.json").read_text())):
            source = Path(entry["directory"], entry["file"]).resolve()
            if source in found:
                flags = [word for word in shlex.split(entry["command"]) if SHARED_FLAGS.match(word)]
                found[source] = flags, entry["directory"]
    program = [tidy, "--quiet"]
    return [
        ([*program, str(source), "--", *flags, "-DHWY_COMPILE_ONLY_STATIC"], folder)
        for source, (flags, folder) in found.items()
    ]


def check(command: tuple[list[str], str]) -> bool:
    result = subprocess.run(command[0], cwd=command[1], capture_output=True, text=True)
    print(result.stdout, end="", flush=True)
    return result.returncode == 0


if __name__ == "__main__":
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        sys.exit(0 if all(list(pool.map(check, commands(sys.argv[1], sys.argv[2:])))) else 1)
