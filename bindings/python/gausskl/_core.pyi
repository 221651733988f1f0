from typing import Any

from gausskl._gaussians import Gaussians

class Divergence:
    def values(self, p: Gaussians, q: Gaussians, threads: int, raises: bool, /) -> Any: ...
    def terms(self, p: Gaussians, q: Gaussians, threads: int, raises: bool, /) -> Any: ...
    def sum(self, p: Gaussians, q: Gaussians, threads: int, raises: bool, /) -> float: ...
    def pairwise(self, p: Gaussians, q: Gaussians, threads: int, raises: bool, /) -> Any: ...
    def derivatives(
        self,
        p: Gaussians,
        q: Gaussians,
        upstream: Any,
        tangents: Any,
        per_term: bool,
        wanted: int,
        threads: int,
        raises: bool,
        /,
    ) -> list[Any]: ...

kl: Divergence
symmetric_kl: Divergence
diagonal_forms: dict[str, int]
full_forms: dict[str, int]
standard_normal_form: int

def active_isa() -> str: ...
def version() -> str: ...

class Bank:
    def __init__(self, items: Gaussians, score: int, threads: int, /) -> None: ...
    def count(self) -> int: ...
    def scores(self, queries: Gaussians, threads: int, raises: bool, /) -> Any: ...
    def nearest(
        self, queries: Gaussians, k: int, threads: int, raises: bool, /
    ) -> tuple[Any, Any]: ...
