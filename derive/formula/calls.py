"""A call's arguments, matched to a function of the table or an activation of the catalogue."""

from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from derive.formula.building import Builder, Unusable, as_number, cases, checked, is_condition
from derive.formula.catalogue import Entry
from derive.formula.functions import FUNCTIONS, Function
from derive.formula.libraries import ARRAYS, TORCH, variant
from derive.formula.symbols import h, real_symbol
from derive.formula.words import Vocabulary

_LOGIC = {"logical_and": sp.And, "logical_or": sp.Or}
_EQUALITIES = {"eq": sp.Eq, "ne": sp.Ne}
_CASTS = ("float", "double", "tensor", "array", "asarray")
_FILLS = {"zeros_like": sp.S.Zero, "ones_like": sp.S.One}
_CLAMPS = {"clamp_min": "max", "clamp_max": "min"}
SPECIAL_CALLS = frozenset(
    {"where", "piecewise", "pow", "power", "full_like"}.union(
        _LOGIC, _EQUALITIES, _CASTS, _FILLS, _CLAMPS
    )
)
_BOUNDS = (("min", "a_min"), ("max", "a_max"))
_OVER_UNITS = {"axis": -1, "dim": -1, "keepdims": sp.true, "keepdim": sp.true}
_FIRST_PARAMETER = ("alpha", "negative_slope", "lambd", "beta")


@dataclass
class Call:
    name: str
    positional: list[sp.Basic]
    keywords: dict[str, sp.Basic]
    last_is_decimal: bool = False
    last_is_integer: bool = False  # as typed
    prefixes: frozenset[str] = frozenset()  # the libraries named before it

    def numbers(self, least: int, most: int) -> list[sp.Expr]:
        if self.keywords:
            raise Unusable(f"'{self.name}' takes no argument named '{next(iter(self.keywords))}'")
        if not least <= len(self.positional) <= most or None in self.positional:
            wanted = f"{least} to {most}" if least < most else str(least)
            raise Unusable(f"'{self.name}' takes {wanted} argument{'s' * (most > 1)}")
        return list(map(as_number, self.positional))

    def conditions(self, chosen: slice) -> list[sp.Basic]:
        found = self.positional[chosen]
        if not found or None in found or not all(map(is_condition, found)):
            raise Unusable(f"'{self.name}' needs a condition, such as h > 0")
        return found


def applied(
    call: Call,
    entry: Function | None,
    named: Entry | None,
    builder: Builder,
    parse: Callable[[str, Vocabulary], sp.Expr],
) -> sp.Basic:
    call.keywords = {k: v for k, v in call.keywords.items() if _OVER_UNITS.get(k, k) != v}
    call.keywords.pop("inplace", None)
    if axis := next((name for name in ("axis", "dim") if name in call.keywords), None):
        raise Unusable(f"the layer's units are the last axis only: write {axis}=-1")
    if call.name in ("max", "min") and call.prefixes & ARRAYS and call.last_is_integer:
        raise Unusable(
            f"this is ambiguous: the number is an axis there; write {call.name}imum(...)"
        )
    if entry and entry.name == "softplus":
        return _softplus(call, entry, builder)
    if entry and entry.name == "clip":
        return _clipped(call, entry)
    if entry:
        return builder.call(entry, call.numbers(*entry.arity))
    if named:
        return _activation(call, variant(named, call.prefixes, call.keywords), parse)
    return _special(call, builder)


def _softplus(call: Call, softplus: Function, builder: Builder) -> sp.Expr:
    """With PyTorch's sharpness, beta."""
    is_keyword = "beta" in call.keywords
    if is_keyword:
        call.positional.append(call.keywords.pop("beta"))
    most = 2 if is_keyword or call.prefixes & TORCH else 1
    net_input, beta, *_ = *call.numbers(1 + is_keyword, most), sp.S.One
    return checked(builder.call(softplus, [beta * net_input]) / beta)


def _clipped(call: Call, clip: Function) -> sp.Expr:
    if len(call.positional) == 2 and not call.keywords:
        raise Unusable("this is ambiguous: give both bounds, or name one, as in min=0")
    given = [*call.positional, None, None, None]
    for place, names in enumerate(_BOUNDS, start=1):
        for name in names:
            given[place] = call.keywords.pop(name, given[place])
    given = [None if value in (sp.oo, -sp.oo) else value for value in given]
    call.positional = [value for value in given if value is not None]
    call.numbers(1, 3)
    if given[0] is None:
        raise Unusable("there is nothing to clip")
    return clip.build(*(value if value is None else as_number(value) for value in given[:3]))


def _activation(call: Call, named: Entry, parse: Callable[[str, Vocabulary], sp.Expr]) -> sp.Expr:
    """Parameters are given in order or by name; the others take their defaults."""
    values = {name: sp.Rational(repr(default)) for name, default in named.defaults.items()}
    for keyword in list(call.keywords):
        name = next(iter(values)) if len(values) == 1 and keyword in _FIRST_PARAMETER else keyword
        if name in values and call.keywords[keyword] is not None:
            values[name] = as_number(call.keywords.pop(keyword))
    net_input, *given = call.numbers(1, 1 + len(values))
    values.update(zip(named.defaults, given, strict=False))
    formula = parse(named.formula, Vocabulary(frozenset(values)))
    substitutions = {h: net_input} | {real_symbol(name): value for name, value in values.items()}
    return checked(formula.xreplace(substitutions))


def _special(call: Call, builder: Builder) -> sp.Basic:
    name = call.name.lower()
    if name == "where":
        _, then, otherwise = call.numbers(3, 3)
        return cases([(then, *call.conditions(slice(1))), (otherwise, sp.true)])
    if name == "piecewise":
        tests = call.conditions(slice(1, None, 2))
        values = call.numbers(2 * len(tests), 2 * len(tests))[::2]
        return cases(list(zip(values, tests, strict=True)))
    if name in _LOGIC:
        return _LOGIC[name](*call.conditions(slice(None)))
    if name in _EQUALITIES:
        return _EQUALITIES[name](*call.numbers(2, 2))
    if name in _CASTS:
        return call.numbers(1, 1)[0]
    if name in _FILLS:
        call.numbers(1, 1)
        return _FILLS[name]
    if name == "full_like":
        return call.numbers(2, 2)[1]
    if name in _CLAMPS:
        if (bound := name.removeprefix("clamp_")) in call.keywords:
            call.positional.append(call.keywords.pop(bound))
        return builder.call(FUNCTIONS[_CLAMPS[name]], call.numbers(2, 2))
    base, exponent = call.numbers(2, 2)
    return builder.power(base, exponent, call.last_is_decimal)
