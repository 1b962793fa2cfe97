"""The grammar of formulas, by recursive descent. Text is never evaluated.

    formula   = either ["if" either "else" formula | "?" formula ":" formula | "over" either]
    either    = both {"or" both};  both = relation {"and" relation}
    relation  = total ({comparison total} | "in" interval)
    total     = product {("+" | "-") product}
    product   = signed {["*" | "/"] signed}
    signed    = {"+" | "-" | "~"} operand ["^" signed]

The operands are in `operands.py`, `names.py` and `sums.py`.
"""

import re

import sympy as sp

from derive.formula.building import Unusable, as_number, cases, checked, is_condition
from derive.formula.operands import Operands
from derive.formula.symbols import VARIABLE_NAMES
from derive.formula.tokens import Token, tokenize
from derive.formula.words import CONSTANTS, Vocabulary

_PLAIN_FRACTION = re.compile(r"\{?\s*([¼½¾⅓⅔]|\\[a-z]*frac(?:\s*(?:[0-9]|\{\s*[0-9]+\s*\})){2})")
_RELATIONS = {
    "<": sp.Lt,
    "<=": sp.Le,
    ">": sp.Gt,
    ">=": sp.Ge,
    "==": sp.Eq,
    "=": sp.Eq,
    "!=": sp.Ne,
}


def parse(
    text: str, vocabulary: Vocabulary | None = None, tokens: list[Token] | None = None
) -> sp.Expr:
    """The expression in `text`, or in some of its tokens. Symbols are real and named as typed."""
    parser = _Parser(text, tokens or tokenize(text), vocabulary or Vocabulary())
    if parser.token.kind == "end":
        raise parser.refuse("the formula is empty")
    try:
        result = checked(as_number(parser.case(parser.formula)))
        if parser.ahead(1).kind == "end":
            parser.accept(".", ",", ";")
    except Unusable as cause:
        raise parser.refuse(str(cause), parser.tokens[parser.index - 1]) from None
    if parser.token.kind != "end":
        raise parser.unexpected()
    return result


def _compared(left: sp.Basic, sign: str, right: sp.Basic) -> sp.Basic:
    if (sign[0], right) in (("<", sp.oo), (">", -sp.oo)):
        return sp.true
    try:
        return _RELATIONS[sign](as_number(left), as_number(right))
    except TypeError:
        raise Unusable("this compares numbers that are not real") from None


class _Parser(Operands):
    def parse_named(self, formula: str, vocabulary: Vocabulary) -> sp.Expr:
        return parse(formula, vocabulary)

    def formula(self) -> sp.Basic:
        mark, start = self.builder.mark(), self.index
        first = self.either()
        if self.accept("over"):
            bottom = as_number(self.either())
            self.refuse_derivative(start)
            return checked(as_number(first) / bottom)
        if self.accept("?"):
            with self.nested():
                then = as_number(self.case(self.formula))
                if not self.accept(":"):
                    raise self.unexpected()
                otherwise = as_number(self.case(self.formula))
                return cases([(then, self.as_condition(first)), (otherwise, sp.true)])
        if not self.at("if"):
            return first
        return self.worded_cases(self.builder.keeping_domain(as_number(first), mark))

    def worded_cases(self, value: sp.Expr) -> sp.Expr:
        """`a if p else b`, and as people write it: `a if p, b if q, c otherwise`."""
        rows = []
        while self.accept("if"):
            rows.append((value, self.condition()))
            is_listed = self.accept(",", ";")
            is_else = self.accept("else", "otherwise")
            if not is_listed and not is_else:
                if len(rows) == 1:
                    raise self.refuse("this 'if' needs an 'else'")
                return cases(rows)
            value = as_number(self.case(self.either))
        self.accept("otherwise")
        return cases([*rows, (value, sp.true)])

    def either(self) -> sp.Basic:
        result = self.both()
        while self.accept("or") or (is_condition(result) and self.accept("|")):
            result = sp.Or(self.as_condition(result), self.as_condition(self.both()))
        return result

    def both(self) -> sp.Basic:
        result = self.relation()
        while self.accept("and") or (not self.inside("cases") and self.accept("&")):
            result = sp.And(self.as_condition(result), self.as_condition(self.relation()))
        return result

    def relation(self) -> sp.Basic:
        if self.accept("not"):
            with self.nested():
                return sp.Not(self.as_condition(self.relation()))
        left = self.total()
        if sign := self.accept("in", "notin"):
            within = self.interval(left)
            return within if sign == "in" else sp.Not(within)
        links = []
        while sign := self.accept(*_RELATIONS):
            right = self.total()
            links.append(_compared(left, sign, right))
            left = right
        return sp.And(*links) if links else left

    def interval(self, member: sp.Basic) -> sp.Basic:
        if opening := self.accept("[", "("):
            with self.nested(opening):
                low = self.bound()
                high = self.bound() if self.accept(",", ";") else None
            if high is not None and (closing := self.accept("]", ")")):
                above = _compared(member, ">=" if opening == "[" else ">", low)
                return sp.And(above, _compared(member, "<=" if closing == "]" else "<", high))
        raise self.refuse("expected an interval, such as [-1, 1] or (0, inf)")

    def bound(self) -> sp.Basic:
        is_signed = self.at("+", "-")
        if CONSTANTS.get(self.ahead(is_signed).text) != sp.oo:
            return self.total()
        infinity = -sp.oo if self.at("-") else sp.oo
        self.index += 1 + is_signed
        return infinity

    def total(self) -> sp.Basic:
        terms = [self.product()]
        while sign := self.accept("+", "-"):
            term = as_number(self.product())
            terms.append(-term if sign == "-" else term)
        return checked(sp.Add(*map(as_number, terms))) if terms[1:] else terms[0]

    def product(self) -> sp.Basic:
        start = self.index
        # Apart from the first factor, or SymPy would multiply the sign into a bracket.
        factors = [sp.S.NegativeOne] if self.accept("-") else []
        factors.append(self.signed())
        while True:
            if self.accept("/"):
                divisor_start = self.index
                factors.append(checked(1 / as_number(self.signed())))
                if self.starts_operand():
                    top = self.source(start, divisor_start - 1)
                    raise self.two_readings("({0}/{1})*{2}", "{0}/({1}*{2})", top, divisor_start)
            elif self.accept("*"):
                factors.append(self.signed())
            elif not self.is_or(factors[-1]) and self.starts_operand():
                self.refuse_false_product(factors[-1])
                factors.append(self.signed())
            else:
                return checked(sp.Mul(*map(as_number, factors))) if factors[1:] else factors[0]

    def refuse_false_product(self, left: sp.Basic) -> None:
        """Two things side by side may be a mixed number, or a formula and its number."""
        is_whole = left.is_Integer and self.tokens[self.index - 1].kind == "number"
        if is_whole and (part := _PLAIN_FRACTION.match(self.text, self.token.place)):
            raise self.refuse(f"this is ambiguous: write ({left}+{part[1]}) or {left}*{part[1]}")
        is_last = all(token.text in ".,;" for token in self.tokens[self.index + 3 :])
        is_label = self.at("(") and self.ahead(1).kind == "number" and self.at(")", distance=2)
        if is_label and is_last and self.token.after_space:
            raise self.refuse(
                "this is ambiguous: drop an equation number, or put * before a factor"
            )

    def is_or(self, left: sp.Basic) -> bool:
        return is_condition(left) and self.at("|")

    def signed(self) -> sp.Basic:
        if self.at("~"):
            tilde = self.take()
            with self.nested():
                negated = self.signed()
            if not is_condition(negated):
                raise self.refuse("'~' means not, and needs a condition, as in ~(h < 0)", tilde)
            return sp.Not(negated)
        if sign := self.accept("+", "-"):
            with self.nested():
                operand = as_number(self.signed())
            return -operand if sign == "-" else operand
        start = self.index
        base = self.operand()
        typed = self.source(start)
        return self.raised(as_number(base), typed) if self.accept("^") else base

    def raised(self, base: sp.Expr, typed_base: str) -> sp.Expr:
        start = self.index
        with self.nested():
            exponent = as_number(self.signed())
        is_bare = self.tokens[self.index - 1].kind != "sign"
        if is_bare and self.starts_operand():
            holds_variable = any(str(symbol) in VARIABLE_NAMES for symbol in exponent.free_symbols)
            runs_on = self.token.kind == "name" and not self.token.after_space
            if (base.is_number and not holds_variable) or (runs_on and not exponent.is_number):
                raise self.two_readings("{0}^({1}*{2})", "({0}^{1})*{2}", typed_base, start)
        is_python = self.text.startswith("**", self.tokens[start - 1].place)
        if is_bare and exponent == 1 and not is_python and self.accept("/"):
            raise self.two_readings("{0}^(1/{2})", "({0}^1)/{2}", typed_base, start)
        return self.builder.power(base, exponent, self.has_decimal(start))
