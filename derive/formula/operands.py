"""The rules for an operand: numbers, brackets, lists of cases and LaTeX's constructs."""

import sympy as sp

from derive.formula.building import as_number, cases, checked, literal
from derive.formula.functions import FUNCTIONS
from derive.formula.grammar import OPENINGS
from derive.formula.names import Names
from derive.formula.special import Total


class Operands(Names):
    def operand(self) -> sp.Basic:
        is_exponent = self.tokens[self.index - 1].text == "^"
        result = self.atom()
        while True:
            if length := self.positive_part_length():
                if is_exponent:
                    raise self.refuse("this is ambiguous: write the power last, as in (h)_+^2")
                self.index += length
                result = FUNCTIONS["max"].build(sp.S.Zero, as_number(result))
            elif self.at(".") and self.ahead(1).kind != "end":
                self.take()
                if self.token.kind != "name" or not self.at("(", distance=1):
                    raise self.refuse("only a function may follow a dot, as in h.tanh()")
                method = self.take()
                result = self.call(method, method.text, [result])
            else:
                return result

    def atom(self) -> sp.Basic:
        if self.token.kind == "number":
            return literal(self.take().text)
        if self.token.kind == "name":
            return self.named()
        if self.at(*OPENINGS, "|", "|(", "cases"):
            return self.bracketed()
        with self.nested():
            if self.accept("frac"):
                top = self.latex_argument()
                return checked(top / self.latex_argument())
            if self.at("√", "∛"):
                return self.root()
            if self.at("∑"):
                return self.summation()
            if self.accept("𝟙"):
                self.accept("_")
                return as_number(self.as_condition(self.atom()))
        raise self.unexpected()

    def summation(self) -> sp.Expr:
        sign = self.take()
        index = self.subscript()[:1] if self.accept("_") else None
        if self.accept("^"):
            self.subscript()
        term = self.over_units(lambda: as_number(self.product()))
        names = (str(symbol).partition("_") for symbol in term.free_symbols)
        # A known symbol may carry the index, as y_j does; a new one such as a_k may not.
        if any(
            stem == index or (subscript == index and not self.vocabulary.declares(stem))
            for stem, _, subscript in names
        ):
            raise self.refuse("a sum runs over the layer's units; write any other sum out", sign)
        return Total(term)

    def bracketed(self) -> sp.Basic:
        opening = self.take()
        with self.nested(opening.text):
            if opening.text == "cases":
                result = self.listed_cases(as_number(self.case(self.either)))
            else:
                result = self.formula()
            if opening.text == "{" and self.at(",") and self.ahead(1).after_space:
                result = self.listed_cases(as_number(result))
        self.close(opening)
        return sp.Abs(as_number(result)) if "|" in opening.text else result

    def listed_cases(self, value: sp.Expr) -> sp.Expr:
        """Rows of `value & condition`, in LaTeX or between braces."""
        rows = []
        while True:
            while self.accept(",", "&", "if", ":", ";"):
                pass
            rows.append((value, sp.true if self.accept("otherwise", "else") else self.condition()))
            while self.accept(",", ".", ";", "row"):
                pass
            if self.at("end", "}") or self.token.kind == "end":
                return cases(rows)
            value = as_number(self.case(self.either))

    def latex_argument(self) -> sp.Expr:
        r"""A group, or one character as in \frac12."""
        token = self.token
        if token.kind != "sign" and not token.is_whole and token.text[1:].isalnum():
            self.splice([token.text[0], token.text[1:]])
        if self.token.kind == "name":
            return self.symbol(self.token, self.take().text)
        return as_number(self.atom())

    def root(self) -> sp.Expr:
        degree = sp.Integer(2 if self.take().text == "√" else 3)
        if self.at("[") and self.is_latex:
            degree = as_number(self.bracketed())
        start, is_bare = self.index, not self.at(*OPENINGS, "|", "|(")
        radicand = as_number(self.atom())
        if is_bare and (self.at("^") or (not self.token.after_space and self.starts_operand())):
            raise self.refuse(f"this is ambiguous: write √({self.source(start)}) or √(...)")
        return self.builder.power(radicand, checked(1 / degree), is_decimal=False)
