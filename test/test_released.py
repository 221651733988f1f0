"""Programs that were written for a release still run, whether or not they are rebuilt."""

import re
from pathlib import Path

import pytest
from programs import BUILD, ROOT, check_sample, compile_program, run, samples_in

RELEASE = "4807b46"


def git(*arguments: object) -> str:
    return run("git", "-C", ROOT, *arguments)


SAMPLES = [
    pytest.param(language, code, headers, id=f"{Path(page).name}-{number}-{headers}")
    for page in git("ls-tree", "--name-only", RELEASE, "README.md", "docs/").split()
    if page.endswith(".md")
    for number, (language, code) in enumerate(samples_in(git("show", f"{RELEASE}:{page}")))
    for headers in (["current"] if language == "python" else ["current", "released"])
]


@pytest.fixture(scope="module")
def release(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("release")
    git("archive", "--output", folder / "release.tar", RELEASE)
    run("tar", "-xf", folder / "release.tar", "-C", folder)
    return folder


@pytest.mark.parametrize(("language", "code", "headers"), SAMPLES)
def test_sample(release: Path, tmp_path: Path, language: str, code: str, headers: str) -> None:
    check_sample(language, code, (release if headers == "released" else ROOT) / "include", tmp_path)


@pytest.mark.parametrize("name", ["consumer.c", "consumer.cpp"])
def test_old_binary(release: Path, tmp_path: Path, name: str) -> None:
    run(compile_program(release / "test" / "packaging" / name, release / "include", tmp_path))


def test_every_released_function_is_exported(release: Path) -> None:
    header = (release / "include" / "gausskl" / "gausskl.h").read_text()
    released = re.findall(r"^GAUSSKL_API .*?(gausskl_\w+)\(", header, re.M)
    exported = run(
        "nm", "--dynamic", "--defined-only", "--just-symbols", BUILD / "lib" / "libgausskl.so"
    )
    assert len(released) == 17
    assert set(released) <= set(exported.split())
