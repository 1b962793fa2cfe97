"""A student's answer, in any course's letters, read into the symbols of the delta rule."""

import re
from collections.abc import Callable
from dataclasses import dataclass

import sympy as sp

from derive.calculus.layer import kronecker
from derive.calculus.rule import DeltaRule
from derive.formula.functions import BY_SPELLING
from derive.formula.heading import sides_of
from derive.formula.parser import parse
from derive.formula.special import Total
from derive.formula.symbols import h, real_symbol, sorted_symbols, t, x, y
from derive.formula.tokens import Token, tokenize
from derive.formula.words import Vocabulary

w, rate = real_symbol("w"), real_symbol("lr")
INDICES = tuple("jkilmn")

_NAMES = {
    h: "h u z v net",
    y: "y o y_hat out",
    t: "t d target",
    x: "x",
    w: "w w_old",
    rate: "alpha eta lr mu epsilon gamma",
}
_MEANINGS = {name: symbol for symbol, names in _NAMES.items() for name in names.split()}
_SUBSCRIPTS = (*INDICES, *(first + second for first in INDICES for second in INDICES))
_SLOPES = ("g'", "f'", "phi'", "sigma'", "sigmoid'")
_TRANSPOSE = r"ᵀ|(?<=w)\^(?:T|\\top|\{(?:T|\\top)\})"


class _Slope(sp.Function):
    """g', kept whole until we have seen whether the answer leans on it."""

    nargs = 1
    is_real = True
    is_number = False


@dataclass(frozen=True)
class Answer:
    """Under a layer-wide activation, h, y and t keep their subscripts, as in `y_j`."""

    expression: sp.Expr
    part: str | None  # what its left side says that it is
    quotes_slope: bool  # it holds g' itself
    strangers: tuple[str, ...]  # names with no meaning here


def read_answer(text: str, rule: DeltaRule, part: str | None) -> Answer:
    text = _respelt(text)
    *left, right = sides_of(text, tokenize(text))
    told = part or (_part_told(left[0]) if left else None)
    meanings, functions = _meanings(rule, told), _functions(rule)
    meanings |= {name: _Slope(h) for name in functions if name.endswith("'")}
    read = parse(text, Vocabulary(frozenset(meanings), functions), right)
    typed = {symbol.name: meanings.get(symbol.name) for symbol in sorted_symbols(read)}
    if t not in typed.values() and any(name.startswith("y_hat") for name in typed):
        typed |= {name: t for name in typed if re.fullmatch(r"y(_?\w)?", name)}  # ŷ and y
    strangers = [name for name, meant in typed.items() if meant is None]
    if told == "update" and len(strangers) == 1 and rate not in typed.values():
        typed[strangers.pop()] = rate
    read = read.xreplace(
        {real_symbol(name): meant for name, meant in typed.items() if meant is not None}
    )
    expression = read.replace(_Slope, lambda argument: rule.derivative.xreplace({h: argument}))
    expression = expression.xreplace({Total(w * x): h})
    if told == "derivative" and not expression.has(h):
        expression = expression.xreplace({x: h})  # as in σ(x)(1 − σ(x))
    if left and left[-1][-2].text == "-":  # w -= ...
        expression = -expression
    return Answer(expression, told, read.has(_Slope), tuple(strangers))


def _respelt(text: str) -> str:
    """At the same length, so that a refusal points at the right place."""
    text = text.replace("∇", "∂")
    text = re.sub(_TRANSPOSE, lambda found: "*".ljust(len(found[0])), text)
    return re.sub(r"^(\s*w[\w{}]*\s*)<-", r"\1= ", text)


def _functions(rule: DeltaRule) -> dict[str, Callable[..., sp.Expr]]:
    """The activation and its slope, under the names that courses give them."""
    if not rule.shape:
        return {}
    names = {"g", "f", "phi", rule.activation.name} - {*rule.parameters, *BY_SPELLING}
    functions = dict.fromkeys(names, lambda argument: rule.formula.xreplace({h: argument}))
    return functions | dict.fromkeys((*_SLOPES, f"{rule.activation.name}'"), _Slope)


def _part_told(left: list[Token]) -> str | None:
    words = [token.text for token in left]
    if words[0].startswith(("Delta", "w")):
        return "update"
    is_slope = "'" in words or any(word in ("y", "dy", "g", "dg") for word in words[:3])
    return "derivative" if is_slope and "E" not in "".join(words) else None


def _meanings(rule: DeltaRule, part: str | None) -> dict[str, sp.Expr]:
    """Every spelling that has a meaning. A parameter's own name comes first."""
    meanings: dict[str, sp.Expr] = dict(_MEANINGS)
    for name, meant in _MEANINGS.items():
        for subscript in _SUBSCRIPTS if meant == w else INDICES if meant != rate else ():
            keeps_index = not rule.shape and meant in (h, y, t)
            unit = real_symbol(f"{meant}_{subscript}") if keeps_index else meant
            meanings[f"{name}_{subscript}"] = unit
            if len(name) == 1:
                meanings[name + subscript] = unit
    if not rule.shape:
        meanings |= {f"delta_{pair}": kronecker for pair in _SUBSCRIPTS if pair[1:]}
        meanings |= {index: real_symbol(f"index_{index}") for index in INDICES}
    if "a" in rule.parameters and part != "update":
        meanings["alpha"] = real_symbol("a")
    own = {name.rstrip("_"): name for name in rule.parameters}
    return meanings | {
        typed: real_symbol(name) for typed, name in own.items() if typed not in tuple("hytxw")
    }
