"""Ways to compute one smooth expression, from the plainest to the most elaborate."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import sympy as sp

from derive.calculus.algebra import Point, everywhere, factored, merged_powers
from derive.formula.functions import unfold
from derive.formula.layout import size
from derive.formula.printing import to_text
from derive.formula.special import sigmoid
from derive.formula.symbols import h
from derive.numerics.lowering import Bound, Magnitude, Power, spelt_out
from derive.numerics.orientation import Orientation
from derive.numerics.rules import Rewriting, rewritten
from derive.numerics.series import whole_series, with_remainders

_LARGEST = 400  # operations
# exp(-20)**2 and exp(-40) are below float64's resolution; their reciprocals fit float32.
_CEILINGS = (20, 40)
_REMAINDER_RADII = (sp.Rational(1, 2), sp.Rational(1, 8), sp.Integer(2))


@dataclass(frozen=True)
class Form:
    expression: sp.Expr
    note: str = ""  # why it departs from the textbook
    tests: tuple[sp.Expr, ...] = ()  # signs that may mark the edge of where it is good
    validity: sp.Expr | None = None  # it holds only where this is not positive
    is_stepwise: bool = False


def _ruled(expression: sp.Expr, point: Point | None, note: str = "") -> Iterator[Form]:
    found = rewritten(expression, point)
    for form in dict.fromkeys([found.expression, everywhere(found.expression, merged_powers)]):
        for shares_decay in (True, False) if form.has(sigmoid, sp.sech) else (False,):
            yield Form(spelt_out(form, shares_decay), note or _note(found), tuple(found.tests))


def _note(found: Rewriting) -> str:
    if found.expression.has(sigmoid) and all("logistic" in rule.name for rule in found.applied):
        return "Arranged so that neither tail overflows or rounds to 0."
    cancelling = [rule for rule in found.applied if rule.before.is_Add]
    if not cancelling:
        return "Arranged so that nothing overflows and small terms survive."
    return f"Avoids {to_text(cancelling[0].before)}, which cancels."


def _capped(form: Form) -> Iterator[Form]:
    """Where the result has saturated, a growing exponential may stop growing."""
    growing = [
        e for e in form.expression.atoms(sp.exp) if e.has(h) and not e.args[0].is_nonpositive
    ]
    innermost = [e for e in growing if not e.args[0].has(sp.exp, Magnitude)]
    innermost = [e for e in innermost if all(p.exp.is_Rational for p in e.atoms(sp.Pow))]
    powers = [
        p for e in form.expression.atoms(sp.exp) for p in e.atoms(sp.Pow) if not p.exp.is_Rational
    ]
    for ceiling in _CEILINGS if innermost or powers else ():
        capped = {power: Bound(power, -sp.oo, 2**ceiling) for power in powers if power.has(h)}
        for exponential in innermost:
            multiple, rest = exponential.args[0].as_coeff_Mul()
            power = abs(multiple) if multiple.is_Integer and abs(multiple) <= 8 else 1
            argument = multiple / power * rest
            capped[exponential] = Power(sp.exp(Bound(argument, -sp.oo, ceiling)), power)
        note = "The exponent is capped where the result has long stopped changing."
        yield replace(form, expression=form.expression.xreplace(capped), note=note)


def plain_forms(expression: sp.Expr) -> Iterator[Form]:
    """Forms that need no knowledge of where they will be used."""
    if size(expression) > _LARGEST:
        return
    rational = [factored(unfold(expression), grouped=is_grouped) for is_grouped in (True, False)]
    for start in dict.fromkeys([expression, factored(expression, grouped=True), *rational]):
        note = "" if start == expression else "Cancelled exactly, before any rounding."
        for form in (Form(spelt_out(start), note), *_ruled(start, None, note)):
            yield form
            yield from _capped(form)


def oriented_forms(expression: sp.Expr, point: Point) -> Iterator[Form]:
    yield from _ruled(expression, point)
    orientation = Orientation(point)
    note = "Each side is written in terms that are small there, so nothing cancels or overflows."
    for start in orientation.forms(expression):
        for form in (Form(start, note), *_ruled(start, point, note)):
            yield replace(form, tests=(*form.tests, *orientation.tests))


def series_forms(expression: sp.Expr, point: Point) -> Iterator[Form]:
    for form, quantity, radius in whole_series(expression, point):
        is_tail = quantity.as_numer_denom()[1].has(h)
        if is_tail and not radius:
            continue
        note = f"A series in {to_text(quantity)} where the formula cancels."
        validity = 1 / radius - Magnitude(1 / quantity) if is_tail else Magnitude(quantity) - radius
        if not radius:
            note, validity = "The limit where the formula is 0/0.", Magnitude(quantity)
        for ruled in _ruled(form, None, note):
            yield replace(ruled, validity=validity)


def remainder_forms(expression: sp.Expr, point: Point) -> Iterator[Form]:
    orientation = Orientation(point)
    note = "The leading terms of each small function cancel exactly; series give the rest."
    for start in dict.fromkeys([expression, *orientation.forms(expression)[:1]]):
        for radius in _REMAINDER_RADII:
            for order in (1, 2, 3, 4):
                expanded, small = with_remainders(start, point, order, radius)
                if not small or size(expanded) > _LARGEST:
                    break
                reach = sp.Max(*(Magnitude(rewritten(u).expression) for u in small), evaluate=False)
                for cancelled in orientation.forms(expanded)[:2]:
                    for form in _ruled(cancelled, None, note):
                        yield replace(form, validity=reach - radius)
