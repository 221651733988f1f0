"""gausskl in processes that fork, unload it, stall its threads or have few to give."""

from pathlib import Path

import pytest
from programs import BUILD, ROOT, run

ARCHIVE = BUILD / "lib" / "libgausskl.a"


@pytest.fixture(scope="module")
def host(tmp_path_factory: pytest.TempPathFactory) -> Path:
    program = tmp_path_factory.mktemp("host") / "host"
    source = ROOT / "test" / "embedding" / "host.c"
    run("cc", "-Wall", "-Werror", "-rdynamic", f"-I{ROOT}/include", source, "-ldl", "-o", program)
    return program


@pytest.fixture(scope="module", params=["shared", "plugin"])
def library(request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory) -> Path:
    if request.param == "shared":
        return BUILD / "lib" / "libgausskl.so"
    plugin = tmp_path_factory.mktemp("plugin") / "plugin.so"
    run("c++", "-shared", "-Wl,-u,gausskl_kl", ARCHIVE, "-fopenmp", "-o", plugin)
    return plugin


@pytest.mark.parametrize(
    "scenario",
    [
        "late_teams",
        "changing_work",
        "two_threads_of_many",
        "region_of_one",
        "no_threads",
        "few_threads",
        "unloading",
        "fork_after_openmp",
        "fork_without_openmp",
    ],
)
def test_host(host: Path, library: Path, scenario: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("OMP_NUM_THREADS", "8")
    run(host, scenario, library)


def test_the_static_library_shares_no_code_with_its_host() -> None:
    names = run("nm", "--extern-only", "--defined-only", "--just-symbols", ARCHIVE).split()
    assert "gausskl_kl" in names
    assert [name for name in names if not name.startswith("gausskl_")] == []
    assert "COMDAT" not in run("readelf", "--section-groups", ARCHIVE)
