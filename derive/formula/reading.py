"""An activation or a loss as the user gave it, read into a formula with known symbols."""

import hashlib
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import sympy as sp

from derive.errors import DeriveError
from derive.formula import catalogue, exact
from derive.formula.functions import BY_SPELLING
from derive.formula.heading import Heading, file_stem, split_heading
from derive.formula.parser import parse
from derive.formula.printing import to_text
from derive.formula.special import Peak, Total
from derive.formula.symbols import (
    VARIABLE_NAMES,
    code_name,
    h,
    real_symbol,
    sorted_symbols,
    spelt_out,
    t,
    y,
)
from derive.formula.tokens import symbol_name
from derive.formula.words import Vocabulary, callable_names, suggestion

_PROBES = np.array([-9.3, -4.1, -2.3, -1.1, -0.37, -0.02, 0.03, 0.41, 0.83, 1.7, 2.9, 5.3, 11.0])
_GRID = np.linspace(-12, 12, 400)
_MAGNITUDES = 1.37 * 10.0 ** np.r_[-100:-10:10, -10:10:0.25, 10:101:10]
_OUTPUT_AND_TARGET = (("y_hat", "y"), ("y_hat", "t"), ("y_pred", "y_true"), ("y", "t"))


@dataclass(frozen=True)
class Reading:
    name: str
    formula: sp.Expr  # in h, or for a loss in y and t
    parameters: Mapping[str, float | None]  # by their names in code; None where no default is given
    is_named: bool  # by the user or the catalogue
    source: str = ""  # as typed


def parameter_values(params: Mapping[str, float]) -> dict[str, float]:
    """The user's defaults, by their names in code."""
    values: dict[str, float] = {}
    for name, value in params.items():
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise DeriveError(f"the parameter '{name}' needs a finite number, not {value!r}")
        key = code_name(symbol_name(str(name)))
        if values.setdefault(key, number) != number:
            raise DeriveError(f"the parameter '{key}' is given two values, under two spellings")
    return values


def read_activation(source: str | sp.Expr, params: Mapping[str, float] | None = None) -> Reading:
    """`params` may hold names that this formula does not use."""
    given = parameter_values(params or {})
    text, symbols = _as_text(source)
    if entry := catalogue.find(catalogue.ACTIVATIONS, text.replace(" ", "_")):
        return _from_catalogue(entry, text, entry.formula, given)
    if text.lower() in BY_SPELLING and text not in symbols:
        text = f"{text} = {text}(h)"
    elif text not in symbols:
        _refuse_bare_name(text, catalogue.names(catalogue.ACTIVATIONS), "activation")
    heading, formula = _parsed(text, {*symbols, *given}, catalogue.ACTIVATIONS)
    given = parameter_values(heading.defaults) | given
    variable = _variable(formula, heading, given)
    reading = _renamed(heading.name, "activation", formula, {variable: h}, given)
    return _without_peaks(replace(reading, source=text))


def read_loss(
    source: str | sp.Expr, params: Mapping[str, float] | None = None, is_layer_wide: bool = False
) -> Reading:
    given = parameter_values(params or {})
    text, symbols = _as_text(source)
    if entry := catalogue.find(catalogue.LOSSES, text.replace(" ", "_")):
        formula = catalogue.formula_of(entry, text.replace(" ", "_"), is_layer_wide)
        return _from_catalogue(entry, text, formula, given)
    _refuse_bare_name(text, catalogue.names(catalogue.LOSSES), "loss")
    known = {*symbols, *given, *(name for pair in _OUTPUT_AND_TARGET for name in pair)}
    heading, formula = _parsed(text, known, catalogue.LOSSES, is_layer_wide)
    indexed = {s: real_symbol(re.sub(r"_[ijk]$", "", s.name)) for s in formula.free_symbols}
    formula = _per_unit(formula.xreplace(indexed))
    used = {symbol.name for symbol in formula.free_symbols}
    given = parameter_values(heading.defaults) | given
    output, target = _output_and_target(used, heading.arguments, given)
    variables = {real_symbol(output): y, real_symbol(target): t}
    return replace(_renamed(heading.name, "loss", formula, variables, given), source=text)


def _output_and_target(
    used: set[str], declared: list[str], given: Collection[str]
) -> tuple[str, str]:
    pairs = [p for names in (used, {*declared}) for p in _OUTPUT_AND_TARGET if names >= set(p)]
    output, target = pairs[0] if pairs else ("y", "t")
    # Without a known pair, a symbol that has no value may well be the output or the target.
    strangers = sorted(n for n in {*used, *declared} - {"y", "t"} if code_name(n) not in given)
    if output not in used:
        raise DeriveError(
            "the loss does not depend on the output: write the output as y and the target as t"
        )
    if strangers and not pairs:
        raise DeriveError(
            f"'{strangers[0]}' could be the loss's output, its target or a parameter: write the "
            "output as y and the target as t, or give it a --param"
        )
    return output, target


@cache
def catalogue_formula(formula: str) -> sp.Expr:
    return parse(formula, Vocabulary(frozenset({"y", "t", "lower", "upper"})))


def same_in_catalogue(reading: Reading) -> str | None:
    """The first catalogue activation with the same values at the default parameters."""
    if None in reading.parameters.values():
        return None
    found = _probed(reading.formula, reading.parameters)
    for entry in catalogue.ACTIVATIONS:
        is_near = exact.agree(
            found, _probed(catalogue_formula(entry.formula), entry.defaults), 1e-14
        )
        if is_near and _agrees_widely(reading, entry):
            return entry.name
    return None


def _agrees_widely(reading: Reading, entry: catalogue.Entry) -> bool:
    """On a dense grid, at every magnitude, and around each number that the formula holds."""
    numbers = [*reading.formula.atoms(sp.Rational), *reading.parameters.values()]
    marks = np.outer(np.array(numbers, float), [1 - 1e-9, 1 + 1e-9]).ravel()
    wide = np.r_[_MAGNITUDES, marks[marks != 0]]
    for points in (_GRID, np.r_[wide, -wide]):
        ours = exact.values(reading.formula, {h: points, **reading.parameters})
        theirs = exact.values(catalogue_formula(entry.formula), {h: points, **entry.defaults})
        # Far out, one way of writing a function may fail to settle where another does.
        settled = ~(np.isnan(ours) | np.isnan(theirs)) | (abs(points) < 300)
        if not exact.agree(ours[settled], theirs[settled], 1e-10):
            return False
    return True


def _probed(formula: sp.Expr, parameters: Mapping[str, float | None]) -> exact.Floats:
    return exact.values(formula, {h: _PROBES, **parameters})


def _as_text(source: str | sp.Expr) -> tuple[str, set[str]]:
    """The text, and the names that are symbols for certain."""
    if isinstance(source, str):
        return source.strip("\"'\ufeff \t\r\n"), set()
    if not isinstance(source, sp.Expr):
        raise DeriveError(f"expected text or a SymPy expression, not {type(source).__name__}")
    decimals = {number: sp.Symbol(repr(float(number))) for number in source.atoms(sp.Float)}
    written = source.xreplace({**decimals, sp.E: sp.Symbol("e")})
    return str(written), {spelt_out(str(symbol)) for symbol in source.free_symbols}


def _refuse_bare_name(text: str, known: list[str], kind: str) -> None:
    is_word = re.fullmatch(r"[A-Za-z]\w+(?:[- ][A-Za-z]\w{3,})*", text, re.ASCII)
    is_formula = Vocabulary().pieces(text, False, False) != [text] or text in VARIABLE_NAMES
    if is_word and not is_formula and not Vocabulary().function(text.split()[0] * (" " in text)):
        advice = suggestion(text, known) or "; `derive list` shows the names"
        raise DeriveError(f"there is no {kind} named '{text[:80]}'{advice}")


def _from_catalogue(
    entry: catalogue.Entry, typed: str, formula: str, given: Mapping[str, float]
) -> Reading:
    parameters = {name: given.get(name, default) for name, default in entry.defaults.items()}
    return Reading(file_stem(typed), catalogue_formula(formula), parameters, True, typed)


def _parsed(
    text: str,
    symbols: Collection[str],
    entries: tuple[catalogue.Entry, ...],
    is_layer_wide: bool = False,
) -> tuple[Heading, sp.Expr]:
    heading, sides = split_heading(text)
    words = "".join(token.text for token in sides[-1])
    if heading.name and (entry := catalogue.find(entries, words)):
        heading.defaults = {**entry.defaults, **heading.defaults}
        return heading, catalogue_formula(catalogue.formula_of(entry, words, is_layer_wide))
    vocabulary = Vocabulary(frozenset(name.rstrip("_") for name in (*symbols, *heading.arguments)))
    *earlier, formula = (parse(text, vocabulary, side) for side in sides)
    names = sorted_symbols(sp.Tuple(formula, *earlier))
    points = {name: np.roll(_PROBES, 3 * shift) for shift, name in enumerate(names)}
    if any(not exact.agree(*exact.table([side, formula], points)) for side in earlier):
        raise DeriveError("the sides of '=' differ; write one formula, or name = formula")
    return heading, formula


def _variable(formula: sp.Expr, heading: Heading, given: Collection[str]) -> sp.Symbol:
    names = [symbol.name for symbol in sorted_symbols(formula)]
    free = [name for name in heading.arguments or names if code_name(name) not in given]
    candidates = [name for name in free if name in VARIABLE_NAMES] or free
    if heading.arguments:
        candidates = (candidates or heading.arguments)[:1]
    if len(candidates) > 1:
        raise DeriveError(
            f"the variable could be any of {', '.join(candidates)}: declare it, as in "
            f"'f({candidates[0]}) = ...', or give the others a --param"
        )
    if not candidates or candidates[0] not in names:
        variable = f"its variable {candidates[0]}" if candidates else "any variable"
        raise DeriveError(f"the formula is constant: it does not depend on {variable}")
    (name,) = candidates
    if (
        not heading.arguments
        and len(name) > 3
        and (near := suggestion(name, callable_names(), 0.75))
    ):
        raise DeriveError(f"'{name}' is not a known function{near}")
    return real_symbol(name)


def _renamed(
    name: str | None,
    kind: str,
    formula: sp.Expr,
    variables: Mapping[sp.Symbol, sp.Symbol],
    given: Mapping[str, float],
) -> Reading:
    names = {s: code_name(s.name) for s in sorted_symbols(formula) if s not in variables}
    owners: dict[str, sp.Symbol] = {}
    for symbol, new in names.items():
        if owners.setdefault(new, symbol) != symbol:
            raise DeriveError(f"'{owners[new]}' and '{symbol}' are one name in code: rename one")
    formula = formula.xreplace({**{s: real_symbol(new) for s, new in names.items()}, **variables})
    parameters = {new: given.get(new) for new in sorted(names.values())}
    digest = hashlib.sha256(to_text(formula).encode()).hexdigest()[:6]
    return Reading(name or f"{kind}_{digest}", formula, parameters, is_named=name is not None)


def _per_unit(loss: sp.Expr) -> sp.Expr:
    """E is a sum over the units anyway, so a sum around the whole loss says nothing new."""
    scale, rest = loss.as_independent(Total, as_Add=False)
    if isinstance(rest, Total) and not scale.has(y, t):
        loss = scale * rest.args[0]
    if loss.has(Total, Peak):
        raise DeriveError("write the loss of one unit, without sum, mean or max over the layer")
    return loss


def _without_peaks(reading: Reading) -> Reading:
    """Drop the `- max(h)` of a hand-stabilised softmax; the numerics add their own."""
    if not reading.formula.has(Peak):
        return reading
    plain = reading.formula.replace(Peak, lambda _: sp.S.Zero)
    point = {name: value or 1.0 for name, value in reading.parameters.items()}
    if not exact.agree(_probed(plain, point), _probed(reading.formula, point)):
        raise DeriveError("max needs two arguments, unless it only shifts a softmax")
    return replace(reading, formula=plain)
