"""Print the minimax coefficients in lib/math/polynomials.h. Needs mpmath."""

from collections.abc import Callable
from itertools import groupby

from mpmath import cos, factorial, fsum, linspace, lu_solve, matrix, mp, mpf, pi

Function = Callable[[mpf], mpf]
mp.dps = 50


def atanh_tail(square: mpf) -> mpf:
    """(2 atanh(s) - 2s) / s^3, as a function of s^2."""
    return fsum(2 * square**n / (2 * n + 3) for n in range(40))


def exp_tail(z: mpf) -> mpf:
    """(e^z - 1 - z) / z^2."""
    return fsum(z**n / factorial(n + 2) for n in range(40))


def exp_slope(z: mpf) -> mpf:
    """(e^z - 1) / z."""
    return 1 + z * exp_tail(z)


def remez(function: Function, low: mpf, high: mpf, degree: int) -> tuple[list[mpf], mpf]:
    """Return the coefficients, lowest power first, and the worst relative error."""
    grid = [(x, function(x)) for x in linspace(low, high, 2001)]
    nodes = [
        (low + high - (high - low) * cos(pi * i / (degree + 1))) / 2 for i in range(degree + 2)
    ]
    for _ in range(6):
        system = [
            [x**n for n in range(degree + 1)] + [(-1) ** i * function(x)]
            for i, x in enumerate(nodes)
        ]
        coefficients = list(lu_solve(matrix(system), [function(x) for x in nodes]))[:-1]
        errors = [(fsum(c * x**n for n, c in enumerate(coefficients)) / y - 1, x) for x, y in grid]
        peaks = [
            max((abs(error), x) for error, x in run)
            for _, run in groupby(errors, key=lambda point: point[0] > 0)
        ]
        nodes = [x for _, x in peaks]
    return coefficients, max(peaks)[0]


def main() -> None:
    half_ln2 = mpf("0.3467")
    for function, low, high, degrees in [
        (atanh_tail, mpf(0), mpf("0.04"), {"float": 2, "double": 6}),
        (atanh_tail, mpf(0), mpf(1) / 9, {"float": 3, "double": 9}),
        (exp_tail, -half_ln2, half_ln2, {"float": 4, "double": 9}),
        (exp_tail, -half_ln2, half_ln2, {"float": 3, "double": 8}),
        (exp_slope, -half_ln2 / 8, half_ln2 / 8, {"float": 2}),
        (exp_slope, -half_ln2 / 16, half_ln2 / 16, {"double": 5}),
        (exp_slope, -half_ln2 / 32, half_ln2 / 32, {"float": 1}),
    ]:
        for kind, degree in degrees.items():
            coefficients, error = remez(function, low, high, degree)
            print(f"{function.__name__} to {float(high):.2g}, {kind}: error {float(error):.1e}")
            digits = 9 if kind == "float" else 17
            print(", ".join(f"{float(c):.{digits}g}" for c in coefficients))
    print("2^(j/32)")
    print(", ".join(f"{float(2 ** (mpf(j) / 32)):.17g}" for j in range(32)))


if __name__ == "__main__":
    main()
