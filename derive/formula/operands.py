"""The rules for an operand: numbers, brackets, lists of cases and LaTeX's constructs."""

import re

import sympy as sp

from derive.formula import catalogue
from derive.formula.building import as_number, cases, checked, is_condition, literal
from derive.formula.functions import FUNCTIONS
from derive.formula.grammar import OPENINGS
from derive.formula.names import Names
from derive.formula.sums import Sums


class Operands(Names, Sums):
    def operand(self) -> sp.Basic:
        is_exponent = self.tokens[self.index - 1].text == "^"
        if not is_exponent:
            self.ungroup_name()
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
                if method.text in ("astype", "to", "type"):
                    result = self.cast(result)
                else:  # only PyTorch's tensors have activations as methods
                    result = self.call(method, method.text, [result], frozenset({"torch"}))
            else:
                return result

    def ungroup_name(self) -> None:
        r"""Drop the braces of `{\rm erf}(h)`."""
        name = self.ahead(1)
        if self.at("{") and name.kind == "name" and self.at("}", distance=2):
            is_named = catalogue.find(catalogue.ACTIVATIONS, name.text)
            if name.is_whole or is_named or self.vocabulary.function(name.text):
                self.tokens[self.index : self.index + 3] = [name]

    def cast(self, value: sp.Basic) -> sp.Expr:
        opening = self.token
        kind = "".join(token.text for token in self.group()).strip("'").split(".")[-1]
        keeps_value = re.fullmatch(r"float\d*|double|dtype", kind)
        if not (keeps_value or (is_condition(value) and re.fullmatch(r"u?int\d*|long", kind))):
            raise self.refuse("only a cast to a float type can be read", opening)
        return as_number(value)

    def atom(self) -> sp.Basic:
        if self.token.kind == "number":
            return literal(self.take().text)
        if self.token.kind == "name":
            return self.named()
        if self.at(*OPENINGS, "|", "|(", "cases"):
            return self.bracketed()
        with self.nested():
            if self.at("frac"):
                return self.fraction()
            if self.at("√", "∛"):
                return self.root()
            if self.at("∑"):
                return self.summation()
            if self.accept("𝟙"):
                self.accept("_")
                return as_number(self.as_condition(self.atom()))
        raise self.unexpected()

    def fraction(self) -> sp.Expr:
        self.take()
        start = self.index
        top, bottom = self.latex_argument(), self.latex_argument()
        self.refuse_derivative(start)
        return checked(top / bottom)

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
