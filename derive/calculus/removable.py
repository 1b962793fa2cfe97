"""Singularities at a parameter of 0 that are removable, as in (exp(a*h) - 1)/a."""

import sympy as sp

from derive.calculus.differentiate import derivative
from derive.calculus.split import Split
from derive.formula.symbols import sorted_symbols

_TERMS = 3  # of the series in the parameter, so that two derivatives by it are right as well


def with_limit_at_zero(leaf: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    """The leaf, with its series in place of 0/0 for the first parameter that needs one."""
    for parameter in sorted_symbols(leaf):
        if parameter != variable and (series := _series(leaf, parameter)) is not None:
            return Split(parameter, leaf, series, leaf)
    return leaf


def _series(leaf: sp.Expr, parameter: sp.Symbol) -> sp.Expr | None:
    """By l'Hôpital's rule, where the leaf is something smooth over a power of the parameter."""
    if not any(p.base == parameter and p.exp.is_negative for p in leaf.atoms(sp.Pow)):
        return None
    top, bottom = leaf.as_numer_denom()
    divisor, power = bottom.as_independent(parameter, as_Add=False)
    base, order = power.as_base_exp()
    if base != parameter or order not in (1, 2):
        return None
    series = sp.S.Zero
    for k in range(order + _TERMS):
        at_zero = top.xreplace({parameter: sp.S.Zero})
        if at_zero.has(sp.nan, sp.zoo, sp.oo, sp.AccumBounds) or (k < order and at_zero != 0):
            return None
        series += at_zero * parameter ** (k - order) / sp.factorial(k)
        top = derivative(top, parameter)
    return series / divisor
