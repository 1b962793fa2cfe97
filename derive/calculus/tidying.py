"""Other ways to write one expression, from which the shortest is shown."""

from collections.abc import Callable, Iterator
from itertools import combinations

import sympy as sp

from derive.calculus.algebra import (
    Point,
    everywhere,
    factored,
    factors_of,
    merged_powers,
    multiplied_out,
    positive_factors,
    shortest,
)
from derive.formula import exact
from derive.formula.functions import unfold, with_args
from derive.formula.layout import size
from derive.formula.special import sigmoid, softplus
from derive.formula.symbols import real_symbol

_LARGEST = 150  # operations; beyond this, tidying helps no reader
_SQUARES: dict[type, Callable[[sp.Expr], sp.Expr]] = {
    sp.tan: lambda u: sp.cos(u) ** -2 - 1,
    sp.cot: lambda u: sp.sin(u) ** -2 - 1,
    sp.sin: lambda u: 1 - sp.cos(u) ** 2,
    sp.cos: lambda u: 1 - sp.sin(u) ** 2,
    sp.tanh: lambda u: 1 - sp.cosh(u) ** -2,
    sp.sinh: lambda u: sp.cosh(u) ** 2 - 1,
    sp.cosh: lambda u: sp.sinh(u) ** 2 + 1,
}
_UNFOLDED = (sigmoid, softplus, sp.sech)


def rearrangements(expression: sp.Expr) -> list[sp.Expr]:
    """Equal to the expression wherever it is defined. Factored forms come first."""
    if size(expression) > _LARGEST:
        return [expression]
    forms = [factored(expression), factored(expression, True), multiplied_out(expression)]
    return [everywhere(form, _regrouped) for form in forms] + [expression]


def tidy_slope(slope: sp.Expr) -> sp.Expr:
    """The slope as derived, unless another form is clearly shorter."""
    other = shortest(*rearrangements(slope))
    return other if size(other) < 0.8 * size(slope) else slope


def _regrouped(product: sp.Expr) -> sp.Expr:
    """(1 - y)**n * (1 + y)**n as (1 - y**2)**n, and powers of one base as one, where shorter."""
    if not product.is_Mul:
        return product
    product = shortest(product, merged_powers(product))
    for sine in sp.ordered(product.atoms(sp.sinh)):
        (angle,) = sine.args
        product = shortest(product, product * sp.tanh(angle) * sp.cosh(angle) / sine)
    for left, right in combinations(sp.Mul.make_args(product), 2):
        (first, power), (second, other_power) = left.as_base_exp(), right.as_base_exp()
        if first.is_Add and second.is_Add and power == other_power:
            together = multiplied_out(first * second) ** power
            if size(together) < size(left * right):
                return _regrouped(product / left / right * together)
    return product


def local_forms(expression: sp.Expr, variable: sp.Symbol, point: Point) -> Iterator[sp.Expr]:
    """Forms that take each sign to be what it is at the point. The caller must verify them."""
    if size(expression) > _LARGEST:
        return
    expression = expression.xreplace({sign**2: sp.S.One for sign in expression.atoms(sp.sign)})
    plain = unfold(expression, *_UNFOLDED)
    opened = everywhere(plain, lambda part: _opened(part, point))
    by_sines = _by_sines(opened)
    reopened = everywhere(_by_sines(plain), lambda part: _opened(part, point))
    others = (
        by_sines,
        reopened,
        _by_double_angles(by_sines),
        _by_hyperbolics(opened),
    )
    for start in dict.fromkeys((expression, plain, opened, *others)):
        hidden, constants = _hide_constants(start, variable)
        forms = [*rearrangements(start), factored(start, split=True)]
        forms += [form.xreplace(constants) for form in rearrangements(hidden)] * bool(constants)
        for form in dict.fromkeys(forms):
            turned = everywhere(positive_factors(form, point), _regrouped)
            yield turned
            for logarithm in sp.ordered(turned.atoms(sp.log)):
                yield turned.xreplace({logarithm: -sp.log(1 / logarithm.args[0])})


def _hide_constants(
    expression: sp.Expr, variable: sp.Symbol
) -> tuple[sp.Expr, dict[sp.Expr, sp.Expr]]:
    """Constants such as 1/(1 + exp(a)) as symbols, so that factoring leaves them whole."""
    powers = (p for p in expression.atoms(sp.Pow) if p.base.is_Add and not p.has(variable))
    names = {power: real_symbol(f"_constant{i}") for i, power in enumerate(sp.ordered(powers))}
    return expression.xreplace(names), {name: power for power, name in names.items()}


def _by_sines(expression: sp.Expr) -> sp.Expr:
    """1 + tan**2 as 1/cos**2, 1 - sin**2 as cos**2, and their relatives."""

    def change(part: sp.Expr) -> sp.Expr:
        for wave in sp.ordered(part.atoms(*_SQUARES)) if part.is_Add else ():
            other = factored(part.xreplace({wave**2: _SQUARES[wave.func](wave.args[0])}))
            part = other if not other.has(sp.Add) or size(other) <= size(part) else part
        return part

    return everywhere(expression, change)


def _by_double_angles(expression: sp.Expr) -> sp.Expr:
    if not expression.has(sp.sin, sp.cos, sp.tan, sp.cot):
        return expression
    expression, squares = multiplied_out(unfold(expression, sp.tan, sp.cot)), {}
    for wave in expression.atoms(sp.sin, sp.cos):
        sign = 1 if isinstance(wave, sp.cos) else -1
        squares[wave**2] = (1 + sign * sp.cos(2 * wave.args[0])) / 2
    products = {sp.sin(w.args[0]) * w: sp.sin(2 * w.args[0]) / 2 for w in expression.atoms(sp.cos)}
    return expression.subs(products).xreplace(squares)


def _by_hyperbolics(expression: sp.Expr) -> sp.Expr:
    """1 + exp(2*u) as 2*exp(u)*cosh(u), and 1 - exp(2*u) likewise."""
    if not expression.has(sp.exp):
        return expression
    product, sums = factored(expression), {}
    for exponential in product.atoms(sp.exp):
        half = exponential.args[0] / 2
        if not half.as_coeff_Mul()[0].is_Integer:
            continue
        sums[1 + exponential] = 2 * sp.exp(half) * sp.cosh(half)
        sums[1 - exponential] = -2 * sp.exp(half) * sp.sinh(half)
    return product.xreplace(sums)


def _opened(part: sp.Expr, point: Point) -> sp.Expr:
    """Arguments in lowest terms, and roots and magnitudes taken factor by factor."""
    if isinstance(part, sp.Abs | sp.sign):
        sign = -1 if exact.value(part.args[0], point) < 0 else 1
        return sign * part.args[0] if isinstance(part, sp.Abs) else sp.Integer(sign)
    if isinstance(part, sp.exp | sp.sin | sp.cos | sp.tan) and part.has(sp.log, sp.pi):
        return part.func(sp.expand_mul(part.args[0]))
    if part.is_Function and not isinstance(part, sp.Piecewise):
        return with_args(part, [shortest(arg, *rearrangements(arg)) for arg in part.args])
    if not part.is_Pow or part.exp.is_Integer:
        return part
    roots, sign = [], 1
    for factor in factors_of(positive_factors(factored(part.base), point)):
        base, exponent = factor.args if factor.is_Pow else factor.as_base_exp()
        if exact.value(base, point) < 0:
            base, sign = -base, sign * (-1) ** exponent
        roots.append(base ** multiplied_out(exponent * part.exp))
    return sp.Mul(*roots) if sign == 1 else part
