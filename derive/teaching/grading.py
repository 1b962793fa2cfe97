"""Judges an answer. A mistake is named by making it on the derived rule and comparing."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import sympy as sp

from derive.calculus import sampling
from derive.calculus.differentiate import derivative
from derive.calculus.layer import of_unit
from derive.calculus.rule import DeltaRule, rule_for
from derive.errors import DeriveError
from derive.formula import catalogue
from derive.formula.exact import Floats
from derive.formula.limits import bounded
from derive.formula.printing import to_text
from derive.formula.reading import catalogue_formula
from derive.formula.special import Total
from derive.formula.symbols import h, real_symbol, t, x, y
from derive.teaching.answers import INDICES, Answer, rate, read_answer, w
from derive.teaching.comparing import Sampler, equal, resembles, sampler_for
from derive.teaching.source import readings_of, spoken

PARTS = ("gradient", "update", "derivative")

# In the order in which they are tried. No hint may hold the answer.
HINTS = {
    "sign": "The sign is wrong. {signs}",
    "missing_derivative": "One of the chain rule's three factors is missing. "
    "How does the output change when the net input changes?",
    "missing_input": "One of the chain rule's three factors is missing. "
    "How does the net input change when this one weight changes?",
    "constant_factor": "The shape is right, but a constant factor is not. {constants}",
    "net_input_for_output": "The net input stands where the output belongs. "
    "Which of the two has been through the activation?",
    "activation_applied_twice": "The activation is applied twice. The output has already been "
    "through it, and the slope is taken at the net input.",
    "other_activation": "That is the slope of another activation, {other}. "
    "Differentiate this one from its own formula.",
    "unknown": "That is not it, and it is none of the usual slips. {start}",
}
_BY_PART = {
    "gradient": {
        "signs": "Check the inner derivative of the error; the gradient points uphill.",
        "constants": "Check the power rule and each inner derivative; no rate belongs here.",
        "start": "Work out the chain rule's three factors one at a time.",
    },
    "update": {
        "signs": "Should the weight move with the gradient, or against it?",
        "constants": "Check the learning rate, the power rule and each inner derivative.",
        "start": "Find the gradient first, one factor of the chain rule at a time.",
    },
    "derivative": {
        "signs": "Is the activation rising or falling? Check each inner derivative.",
        "constants": "Check each inner derivative that the chain rule brings.",
        "start": "Differentiate from the outside in, one rule at a time.",
    },
}


@dataclass(frozen=True, repr=False)
class Verdict:
    correct: bool
    mistake: str | None  # a key of HINTS
    hint: str
    part: str
    reading: str  # the answer as it was understood

    def __repr__(self) -> str:
        judged = f"Not yet ({self.mistake}). {self.hint}" if self.mistake else self.hint
        return f"{self.part}, read as: {self.reading}\n{judged}"

    def __bool__(self) -> bool:
        return self.correct


def grade(
    rule: DeltaRule | str | sp.Expr,
    answer: str,
    part: str | None = None,
    *,
    loss: str | sp.Expr | None = None,
    params: Mapping[str, float] | None = None,
) -> Verdict:
    """`part` is gradient, update or derivative; by default what the left side says, or gradient."""
    if part not in (None, *PARTS):
        raise DeriveError(f"there is no part {part!r}: choose gradient, update or derivative")
    if not isinstance(answer, str):
        raise DeriveError(f"the answer must be text, not {type(answer).__name__}")
    with bounded():
        derived = rule_for(*readings_of(rule, loss, params))
        read = read_answer(answer, derived, part)
        asked = read.part or "gradient"
        mistake, hint = _judged(derived, read, asked, _tolerance(derived, answer))
        return Verdict(mistake is None, mistake, hint, asked, to_text(read.expression))


def _tolerance(rule: DeltaRule, answer: str) -> float:
    """A constant with no short form, such as 1/sqrt(2 pi), may be rounded to four figures."""

    def figures(text: str) -> list[int]:
        found = (len(d.replace(".", "").lstrip("0")) for d in re.findall(r"\d*\.\d+", text))
        return [count for count in found if count >= 4]

    truth = f"{to_text(rule.derivative)} {list(rule.parameters.values())}"
    is_long = figures(truth) or re.search(r"pi|(sqrt|log|exp)\(\d+\)", truth)
    return max(1e-9, 20 * 0.1 ** min(figures(answer), default=99)) if is_long else 1e-9


def _judged(rule: DeltaRule, answer: Answer, part: str, tolerance: float) -> tuple[str | None, str]:
    if part == "derivative" and answer.quotes_slope:
        return "unknown", "That only names the derivative. Work it out from the formula."
    if answer.strangers:
        return "unknown", f"'{answer.strangers[0]}' is none of h, y, t, x, w or a parameter."
    trials = list(_trials(rule, answer, part, tolerance))
    if any(trial.is_right() for trial in trials):
        return None, "Correct."
    found = [slip for trial in trials if (slip := next(trial.slips(), None))]
    also = ""
    if not found:
        found = [slip for trial in trials if (slip := next(trial.double_slips(), None))]
        also = " There is a second mistake, too." * bool(found)
    if not found and any(trial.fits_squared_error() for trial in trials):
        return "unknown", "That would be right for the squared error. Differentiate this loss."
    mistake, other = min(found, key=lambda s: list(HINTS).index(s[0]), default=("unknown", ""))
    return mistake, HINTS[mistake].format(other=spoken(other), **_BY_PART[part]) + also


def _trials(rule: DeltaRule, answer: Answer, part: str, tolerance: float) -> Iterator["_Trial"]:
    """Each way to take the answer: as a change or a new weight, and with either index its own."""
    typed = answer.expression
    nudged = sampling.generic(rule.point)
    # A parameter that the answer leaves out may have been put in as its value.
    point = {s: nudged[s] if typed.has(s) else value for s, value in rule.point.items()}
    for expression in [typed - w] * (part == "update" and typed.has(w)) + [typed]:
        if rule.shape:
            yield _Trial(rule, part, expression, sampler_for(rule, point), tolerance)
            continue
        used = [i for i in INDICES if any(s.name.endswith(f"_{i}") for s in typed.free_symbols)]
        for index in [*used, next(i for i in INDICES[::-1] if i not in used[:5])]:
            yield _Trial(rule, part, expression, Sampler(rule.formula, point, index), tolerance)


@dataclass(frozen=True)
class _Trial:
    rule: DeltaRule
    part: str
    answer: sp.Expr
    sampler: Sampler
    tolerance: float

    def built(self, slope: sp.Expr, by_output: sp.Expr | None = None, by: sp.Expr = x) -> sp.Expr:
        """What is asked for, from the chain rule's three factors."""
        if self.part == "derivative":
            return slope
        delta = slope * (self.rule.loss_slope if by_output is None else by_output)
        return self.from_delta(delta, by)

    def from_delta(self, delta: sp.Expr, by: sp.Expr = x) -> sp.Expr:
        return delta * by * (-rate if self.part == "update" else 1)

    def truth(self) -> sp.Expr:
        rule, own = self.rule, self.sampler.own_index
        if own is None:
            return self.built(rule.derivative)
        if self.part != "derivative":
            return self.from_delta(self.of_own(rule.product))
        names = {f"{s}_j": s for s in (h, y)} | {f"{s}_k": self.of_own(s) for s in (h, y)}
        return rule.derivative.xreplace({real_symbol(name): to for name, to in names.items()})

    def of_own(self, expression: sp.Expr) -> sp.Expr:
        own = self.sampler.own_index
        return of_unit(expression, own) if own else expression

    def found(self, sampler: Sampler | None = None) -> Floats:
        answer = self.answer if self.part == "derivative" else self.of_own(self.answer)
        return (sampler or self.sampler).values(answer)[0]

    def is_right(self) -> bool:
        return equal(self.found(), self.sampler.values(self.truth())[0], self.tolerance)

    def variants(self) -> Iterator[tuple[str, sp.Expr]]:
        """The truth with each mistake made that changes its form."""
        rule, truth = self.rule, self.truth()
        if self.part != "derivative":
            yield "missing_derivative", self.from_delta(self.of_own(rule.loss_slope))
            yield "missing_input", truth.xreplace({x: 1})
        swapped = {
            s: real_symbol("h" + s.name[1:]) for s in truth.free_symbols if s.name in _OUTPUTS
        }
        if not rule.shape:
            yield "net_input_for_output", truth.xreplace(swapped)
            return
        in_h, by_h = rule.slope_form.xreplace({y: h}), rule.loss_slope.xreplace({y: h})
        for slope, by_output in ((in_h, None), (in_h, by_h), (rule.derivative, by_h)):
            yield "net_input_for_output", self.built(slope, by_output)
        yield "activation_applied_twice", self.built(rule.derivative.xreplace({h: y}))
        twice = rule.formula.xreplace({h: y})
        yield "activation_applied_twice", self.built(rule.slope_form.xreplace({y: twice}))

    def slips(self) -> Iterator[tuple[str, str]]:
        """Each mistake that fits, in order, with the other activation's name where it is one."""
        found = self.found()
        names, forms = zip(*self.variants(), strict=True)
        truth, *rows = self.sampler.values(self.truth(), *forms)
        fits = {
            n for n, row in zip(names, rows, strict=True) if resembles(found, row, self.tolerance)
        }
        if resembles(found, -truth, self.tolerance):
            fits.add("sign")
        if self.is_multiple():
            fits.add("constant_factor")
        yield from ((name, "") for name in HINTS if name in fits)
        yield from (("other_activation", name) for name in self.other_activations())

    def double_slips(self) -> Iterator[tuple[str, str]]:
        """The wrong sign as well as another mistake."""
        if next(replace(self, answer=-self.answer).slips(), None):
            yield "sign", ""

    def fits_squared_error(self) -> bool:
        if not self.rule.shape:
            return False
        wanted = self.sampler.values(self.built(self.rule.derivative, y - t))[0]
        return resembles(self.found(), wanted, self.tolerance)

    def is_multiple(self) -> bool:
        """With the rate held fixed, so that leaving it out, or putting it in, counts too."""
        fixed = {rate: sp.Rational(37, 100)}
        found = replace(self, answer=self.answer.xreplace(fixed)).found()
        truth = self.sampler.values(self.truth().xreplace(fixed))[0]
        is_clear = np.isfinite(found) & (np.abs(truth) > 1e-6) & np.isfinite(truth)
        factor = np.median(found[is_clear] / truth[is_clear]) if is_clear.any() else 0
        return resembles(found, factor * truth, self.tolerance)

    def other_activations(self) -> Iterator[str]:
        """Those for which the answer would be right, be it in h or in y."""
        for entry in catalogue.ACTIVATIONS if self.rule.shape else ():
            formula = catalogue_formula(entry.formula)
            if formula.has(Total) or (slope := derivative(formula, h)) == 0:
                continue
            defaults = {real_symbol(name): value for name, value in entry.defaults.items()}
            own = {s: sp.Rational(repr(v)) for s, v in defaults.items() if not self.answer.has(s)}
            sampler = replace(self.sampler, activation=formula.xreplace(own))
            found, wanted = sampler.values(self.answer, self.built(slope.xreplace(own)))
            if resembles(found, wanted, self.tolerance):
                yield entry.name


_OUTPUTS = {"y", *(f"y_{index}" for index in INDICES)}
