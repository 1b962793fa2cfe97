"""What all rules of the grammar share. They call each other, so each is declared here."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable

import sympy as sp

from derive.errors import DeriveError
from derive.formula.building import Builder, is_condition
from derive.formula.cursor import Cursor
from derive.formula.tokens import Token
from derive.formula.words import Vocabulary

OPENINGS = ("(", "[", "{")
_POSITIVE_PART = ("_ +", "_ { + }", "^ { + }", "^ ( + )")
_DERIVATIVE = re.compile(r"\{?d.*(?:\{|over)d(?:[hxuzv]|net)(?:[\^_](?:\w|\{\w\}))?\}?")
_COMPARISONS = ("<", "<=", ">", ">=", "=", "==", "!=", "in", "notin")


class Grammar(Cursor, ABC):
    def __init__(self, text: str, tokens: list[Token], vocabulary: Vocabulary) -> None:
        super().__init__(text, tokens)
        self.vocabulary = vocabulary
        self.builder = Builder()
        self.is_latex = "\\" in text or "^{" in text
        self.unit_indices: list[str | None] = [None]  # for the formula, then each open sum

    @abstractmethod
    def formula(self) -> sp.Basic: ...

    @abstractmethod
    def either(self) -> sp.Basic: ...

    @abstractmethod
    def product(self) -> sp.Basic: ...

    @abstractmethod
    def signed(self) -> sp.Basic: ...

    @abstractmethod
    def atom(self) -> sp.Basic: ...

    @abstractmethod
    def parse_named(self, formula: str, vocabulary: Vocabulary) -> sp.Expr: ...

    def case(self, rule: Callable[[], sp.Basic]) -> sp.Basic:
        """One case's value, whose domain must not restrict the other cases."""
        mark = self.builder.mark()
        result = rule()
        return result if is_condition(result) else self.builder.keeping_domain(result, mark)

    def condition(self) -> sp.Basic:
        mark = self.builder.mark()
        result = self.as_condition(self.either())
        self.builder.forget(mark)
        return result

    def as_condition(self, value: sp.Basic) -> sp.Basic:
        if not is_condition(value):
            raise self.refuse("expected a condition, such as h > 0", self.tokens[self.index - 1])
        return value

    def starts_operand(self) -> bool:
        if self.token.kind == "number" and self.tokens[self.index - 1].kind != "sign":
            raise self.refuse("an operator is missing before this number")
        opens_bars = self.at("|") and not self.inside("|")
        signs = (*OPENINGS, "|(", "frac", "√", "∛", "∑", "𝟙", "cases")
        return self.token.kind in ("name", "number") or opens_bars or self.at(*signs)

    def has_decimal(self, start: int) -> bool:
        typed = self.tokens[start : self.index]
        return any(token.kind == "number" and not token.text.isdigit() for token in typed)

    def two_readings(self, first: str, second: str, left: str, start: int) -> DeriveError:
        """Refuse `left`, what was read since `start`, and the operand that follows."""
        middle, place, rest = self.source(start), self.token, self.index
        self.signed()
        parts = (left, middle, self.source(rest))
        message = f"this is ambiguous: write {first.format(*parts)} or {second.format(*parts)}"
        return self.refuse(message, place)

    def refuse_derivative(self, start: int) -> None:
        """The fraction read since `start` may be d/dx, whose d would cancel."""
        if _DERIVATIVE.fullmatch("".join(token.text for token in self.tokens[start : self.index])):
            raise self.refuse("this is a derivative: write the function itself", self.tokens[start])

    def positive_part_length(self) -> int:
        """The number of tokens in a mark such as that of (h)_+, if one is next."""
        for spelling in map(str.split, _POSITIVE_PART):
            if all(self.at(sign, distance=i) for i, sign in enumerate(spelling)):
                return len(spelling)
        if self.at("^") and self.at("+", distance=1):  # but e^+h has a signed exponent
            closes = self.at(")", "]", "}", ",", "&", "row", "end", "if", distance=2)
            is_term = self.at("+", "-", distance=2) and self.tokens[self.index - 1].text != "e"
            goes_on = is_term or self.at("*", "/", "^", distance=2)
            return 2 * (closes or goes_on or self.ahead(2).kind == "end")
        return 0

    def exponent_length(self) -> int:
        """The number of tokens in the power of `f^2(h)` or `f^{-1}(h)`, if one is next."""
        if not self.at("^"):
            return 0
        if not self.at("{", "(", distance=1):
            return 2 + self.at("-", distance=1)
        length = 4 + self.at("-", distance=2)
        return length * self.at("}", ")", distance=length - 1)

    def splice(self, pieces: list[str]) -> None:
        """Replace the current token by the ones that it runs together."""
        whole, place = self.token, self.token.place
        parts: list[Token] = []
        for piece in pieces:
            kind = "number" if piece.isdigit() else "name"
            parts.append(
                Token(kind, piece, place, whole.after_space and not parts, len(piece) == 1)
            )
            place += len(piece)
        self.tokens[self.index : self.index + 1] = parts

    def group(self) -> list[Token]:
        """The tokens in the next brackets, unparsed."""
        opening, start = self.take(), self.index
        while not self.at("}", ")") and self.token.kind != "end":
            self.take()
        inner = self.tokens[start : self.index]
        self.close(opening)
        return inner

    def subscript(self) -> str:
        if not self.at("{", "("):
            if self.token.kind not in ("name", "number"):
                raise self.refuse("a subscript is missing after '_'")
            return self.take().text
        inner = self.group()
        for token in inner:
            if token.kind == "sign" and token.text in _COMPARISONS:
                raise self.refuse("a condition is no subscript; as a factor, write (h > 0)", token)
        return "".join(token.text for token in inner if token.text.isalnum())

    def over_units(self, rule: Callable[[], sp.Expr], index: str | None = None) -> sp.Expr:
        self.unit_indices.append(index)
        result = rule()
        self.unit_indices.pop()
        return result
