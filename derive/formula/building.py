"""The operations of a typed formula, each refused before SymPy could hang or go complex on it."""

from collections.abc import Sequence
from fractions import Fraction

import sympy as sp

from derive.formula import exact
from derive.formula.functions import Function, indicator, odd_root, requirements
from derive.formula.limits import MAX_DIGITS, MAX_EXPONENT, MAX_PARTS
from derive.formula.special import Total

_TOO_LARGE = (
    f"a number is too large or too small: the limits are 1e-{MAX_DIGITS} and 1e{MAX_DIGITS}"
)
_EXPONENT = f"an exponent is too large: the limit is {MAX_EXPONENT}"


class Unusable(Exception):
    """The parser adds the place."""


def is_condition(value: sp.Basic) -> bool:
    return not isinstance(value, sp.Expr)


def as_number(value: sp.Basic) -> sp.Expr:
    return indicator(value) if is_condition(value) else value


def literal(text: str) -> sp.Rational:
    digits, _, exponent = text.lower().partition("e")
    if len(digits) > MAX_DIGITS or abs(int(exponent or 0)) > 2 * MAX_DIGITS:
        raise Unusable(_TOO_LARGE)
    return checked(sp.Rational(Fraction(text)))


def checked(value: sp.Expr) -> sp.Expr:
    if value.has(sp.zoo, sp.oo, -sp.oo) or value is sp.nan:
        raise Unusable("this divides by zero, or takes a logarithm or tangent where it is infinite")
    if value.has(sp.I):
        raise Unusable("this is not a real number")
    for count, part in enumerate(sp.preorder_traversal(value)):
        if count > MAX_PARTS:
            raise Unusable(f"the formula is too large: over {MAX_PARTS} parts when written out")
        if part.is_Pow and part.exp.is_Rational and abs(part.exp) > MAX_EXPONENT:
            raise Unusable(_EXPONENT)
        if part.is_Rational and max(abs(part.p), part.q) > 10 ** (4 * MAX_DIGITS):
            raise Unusable(_TOO_LARGE)
    if value.is_number and value != 0:
        magnitude = abs(exact.value(value))
        if magnitude != magnitude:
            raise Unusable("this is not a real number, or is far too large")
        if not 10.0**-MAX_DIGITS <= magnitude <= 10.0**MAX_DIGITS:
            raise Unusable(_TOO_LARGE)
    return value


def cases(rows: Sequence[tuple[sp.Expr, sp.Basic]]) -> sp.Expr:
    """The first value whose condition holds, and NaN if none does."""
    return sp.Piecewise(*rows, (sp.nan, True))


class Builder:
    """Builds a formula, and keeps the domain where SymPy drops it, as from exp(log(h))."""

    def __init__(self) -> None:
        self._needs: list[sp.Basic] = []

    def power(self, base: sp.Expr, exponent: sp.Expr, is_decimal: bool) -> sp.Expr:
        if base == sp.E:
            return self._exponential(exponent)
        if exponent.is_number and abs(exponent) > MAX_EXPONENT:
            raise Unusable(_EXPONENT)
        if base.is_number and not exponent.is_number:
            if not base.is_positive:
                raise Unusable("this is not real: a symbolic exponent needs a positive base")
            return self._exponential(exponent * sp.log(base), is_power=True)
        if exponent.is_Rational and exponent.q > 1000:
            # SymPy would look for exact roots of the coefficient, with integers of q digits.
            coefficient, rest = base.as_coeff_Mul(rational=True)
            if abs(coefficient) != 1:
                scale = sp.Rational(str(sp.Float(abs(coefficient), 40) ** sp.Float(exponent, 40)))
                return scale * self.power(sp.sign(coefficient) * rest, exponent, is_decimal)
        if exponent.is_Rational and exponent.q % 2 and exponent.q > 1 and not is_decimal:
            return checked(odd_root(base, exponent))
        if not exponent.is_Integer:
            self._needs.append(base >= 0)
        return checked(base**exponent)

    def _exponential(self, exponent: sp.Expr, is_power: bool = False) -> sp.Expr:
        for term in sp.Add.make_args(exponent):
            coefficient, rest = term.as_coeff_Mul()
            is_long = abs(coefficient) > MAX_EXPONENT or coefficient.q > 10**6
            if is_long and rest.has(sp.log) and not (is_power and rest.free_symbols):
                raise Unusable(_EXPONENT)  # SymPy turns exp(n*log(b)) into b**n
        return checked(sp.exp(exponent))

    def call(self, entry: Function, arguments: list[sp.Expr]) -> sp.Expr:
        if entry.name == "exp":
            return self._exponential(*arguments)
        if entry.name == "sqrt":
            return self.power(arguments[0], sp.S.Half, is_decimal=False)
        if entry.domain:
            self._needs.append(entry.domain(arguments[0]))
        return checked(entry.build(*arguments))

    def mark(self) -> int:
        return len(self._needs)

    def keeping_domain(self, result: sp.Expr, mark: int) -> sp.Expr:
        """The result, restricted to whatever it has needed since the mark and no longer shows."""
        needs, self._needs[mark:] = self._needs[mark:], []
        kept = {symbol for need in requirements(result) for symbol in need.free_symbols}
        lost = [need for need in needs if need.free_symbols and not need.free_symbols & kept]
        return cases([(result, sp.And(*lost))]) if lost and not result.has(Total) else result

    def forget(self, mark: int) -> None:
        del self._needs[mark:]
