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
from derive.formula.symbols import code_name, h, real_symbol, t, x, y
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
# The same length as what they replace, so that a refusal points at the right place.
_RESPELLINGS = (
    (r"∇", "∂"),
    (r"ᵀ|\^\{?(?:T|\\top|\\mathsf\{T\})\}?", "*"),
    (r"(?<=w)\s*<-|(?<=w_\w)\s*<-|(?<=w_\w\w)\s*<-", "="),
)


@dataclass(frozen=True)
class Answer:
    """Under a layer-wide activation, h, y and t keep their subscripts, as in `y_j`."""

    expression: sp.Expr
    part: str | None  # what its left side says that it is
    quotes_slope: bool  # it holds g' itself
    strangers: tuple[str, ...]  # names with no meaning here


def read_answer(text: str, rule: DeltaRule, part: str | None) -> Answer:
    for pattern, sign in _RESPELLINGS:
        text = re.sub(pattern, lambda found: sign.ljust(len(found[0])), text)  # noqa: B023
    *left, right = sides_of(text, tokenize(text))
    told = part or (_part_told(left[0]) if left else None)
    meanings = _meanings(rule, told)
    quoted: list[sp.Expr] = []

    def slope(argument: sp.Expr = h) -> sp.Expr:
        quoted.append(argument)
        return rule.derivative.xreplace({h: argument})

    functions: dict[str, Callable[..., sp.Expr]] = {}
    if rule.shape:
        names = {"g", "f", "phi", rule.activation.name} - {*rule.parameters, *BY_SPELLING}
        functions = dict.fromkeys(names, lambda argument: rule.formula.xreplace({h: argument}))
        functions |= dict.fromkeys((*_SLOPES, f"{rule.activation.name}'"), slope)
    declared = {*meanings, *(name for name in functions if name.endswith("'"))}
    read = parse(text, Vocabulary(frozenset(declared), functions), right)
    typed = {symbol.name: symbol for symbol in read.free_symbols}
    if "y_hat" in {name[:5] for name in typed} and not any(meanings.get(n) == t for n in typed):
        meanings |= {
            n: t for n, meant in meanings.items() if meant == y and n[:5] != "y_hat" and n[0] == "y"
        }
    meanings |= {name: slope() for name in typed if name in functions and name.endswith("'")}
    meanings |= {
        name: real_symbol(code_name(name))
        for name in typed
        if name not in meanings and code_name(name) in rule.parameters
    }
    strangers = sorted(name for name in typed if name not in meanings)
    if told == "update" and len(strangers) == 1 and rate not in map(meanings.get, typed):
        meanings[strangers.pop()] = rate
    expression = read.xreplace({s: meanings[name] for name, s in typed.items() if name in meanings})
    expression = expression.xreplace({Total(w * x): h})
    if told == "derivative" and not expression.has(h):
        expression = expression.xreplace({x: h})  # as in σ(x)(1 − σ(x))
    if left and [token.text for token in left[-1][-2:-1]] == ["-"]:  # w -= ...
        expression = -expression
    return Answer(expression, told, bool(quoted), tuple(strangers))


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
