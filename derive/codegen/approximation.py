"""The one polynomial of numba's elementary functions that is not a Taylor series."""

from functools import cache

from flint import arb, arb_poly, ctx


@cache
def erfcx_coefficients(terms: int, centre: float) -> tuple[float, ...]:
    """P, lowest power first, such that erfcx(x) ≈ P((x - centre) / (x + centre)) / (x + 1/2).

    It interpolates at the Chebyshev points, and holds for every x >= 0.
    """
    with ctx.workprec(400):
        points = [(arb(2 * k + 1) / (2 * terms)).cos_pi() for k in range(terms)]
        inputs = [centre * (1 + point) / (1 - point) for point in points]
        values = [(x + 0.5) * (x * x).exp() * x.erfc() for x in inputs]
        return tuple(map(float, arb_poly.interpolate(points, values).coeffs()))
