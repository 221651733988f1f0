"""Builds and runs programs for the tests. GAUSSKL_BUILD names the build."""

import os
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
BUILD = Path(os.environ.get("GAUSSKL_BUILD", ROOT / "build")).resolve()

CPP_FRAME = """#include <gausskl/gausskl.hpp>
#include <cstdio>
#include <thread>
#include <vector>
namespace gk = gausskl;
int main() {{
{}}}
"""


def run(*command: object, code: int = 0) -> str:
    result = subprocess.run([str(word) for word in command], capture_output=True, text=True)
    assert result.returncode == code, result.stderr
    return result.stdout if code == 0 else result.stderr


def compile_program(source: Path, headers: Path, folder: Path) -> Path:
    """Links it with this build's shared library."""
    program = folder / source.stem
    compiler = ["cc", "-std=c99"] if source.suffix == ".c" else ["c++", "-std=c++20"]
    library = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lgausskl"]
    run(*compiler, "-Wall", "-Werror", f"-I{headers}", source, *library, "-o", program)
    return program


def samples_in(page: str) -> Iterator[tuple[str, str]]:
    """The language and code of each."""
    yield from re.findall(r"```(cpp|c|python)\n(.*?)```", page, re.S)


def check_sample(language: str, code: str, headers: Path, folder: Path) -> None:
    """Comments that start with "prints" give the whole of its output."""
    source = folder / f"sample.{language}"
    source.write_text(CPP_FRAME.format(code) if language == "cpp" and "main(" not in code else code)
    if language == "python":
        printed = run(sys.executable, source)
    else:
        printed = run(compile_program(source, headers, folder))
    expected = " ".join(re.findall(r"(?://|#|/\*) prints (.*?)(?: \*/)?$", code, re.M))
    assert printed.split() == expected.split(), printed
