"""The operands of a formula: numbers, names, calls, brackets and LaTeX's constructs."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import sympy as sp

from derive.errors import DeriveError
from derive.formula import catalogue
from derive.formula.building import Builder, as_number, cases, checked, is_condition, literal
from derive.formula.calls import SPECIAL_CALLS, Call, applied
from derive.formula.cursor import Cursor
from derive.formula.functions import BY_SPELLING, FUNCTIONS, Function
from derive.formula.special import Total
from derive.formula.symbols import GREEK, VARIABLE_NAMES, real_symbol
from derive.formula.tokens import Token
from derive.formula.words import CONSTANTS, LIBRARIES, Vocabulary, callable_names, suggestion

_OPENINGS = ("(", "[", "{")
_STAIRCASES = ("floor", "ceil", "ceiling", "round", "rint", "trunc", "int")
_UNIT_INDICES = tuple("ijklnc")
_POSITIVE_PART = ("_ +", "_ { + }", "^ { + }", "^ ( + )")


def _is_long(name: str) -> bool:
    """Not a letter, so `name(...)` is a call and not a product."""
    return len(name.rstrip("0123456789")) > 1 and name not in GREEK and name not in VARIABLE_NAMES


class Operands(Cursor, ABC):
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
        signs = (*_OPENINGS, "|(", "frac", "√", "∛", "∑", "𝟙", "cases")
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

    def operand(self) -> sp.Basic:
        result = self.atom()
        while True:
            if length := self.positive_part_length():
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

    def positive_part_length(self) -> int:
        """The number of tokens in a mark such as that of (h)_+, if one is next."""
        for spelling in map(str.split, _POSITIVE_PART):
            if all(self.at(sign, distance=i) for i, sign in enumerate(spelling)):
                return len(spelling)
        return 0

    def atom(self) -> sp.Basic:
        if self.token.kind == "number":
            return literal(self.take().text)
        if self.token.kind == "name":
            return self.named()
        if self.at(*_OPENINGS, "|", "|(", "cases"):
            return self.bracketed()
        with self.nested():
            if self.accept("frac"):
                top = self.latex_argument()
                return checked(top / self.latex_argument())
            if self.at("√", "∛"):
                return self.root()
            if self.accept("∑"):
                for mark in "_^":
                    if self.accept(mark):
                        self.subscript()
                return self.over_units(lambda: Total(as_number(self.product())))
            if self.accept("𝟙"):
                self.accept("_")
                return as_number(self.as_condition(self.atom()))
        raise self.unexpected()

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

    def root(self) -> sp.Expr:
        degree = sp.Integer(2 if self.take().text == "√" else 3)
        if self.at("[") and self.is_latex:
            degree = as_number(self.bracketed())
        start, is_bare = self.index, not self.at(*_OPENINGS, "|", "|(")
        radicand = as_number(self.atom())
        if is_bare and (self.at("^") or (not self.token.after_space and self.starts_operand())):
            raise self.refuse(f"this is ambiguous: write √({self.source(start)}) or √(...)")
        return self.builder.power(radicand, checked(1 / degree), is_decimal=False)

    def subscript(self) -> str:
        if not self.at("{", "("):
            return self.take().text
        opening, words = self.take(), []
        while not self.at("}", ")") and self.token.kind != "end":
            words.append(self.take().text)
        self.close(opening)
        return "".join(filter(str.isalnum, words))

    def over_units(self, rule: Callable[[], sp.Expr]) -> sp.Expr:
        self.unit_indices.append(None)
        result = rule()
        self.unit_indices.pop()
        return result

    def named(self) -> sp.Basic:
        while self.token.text in LIBRARIES and self.at(".", distance=1):
            self.index += 2
        if [self.ahead(i).text for i in range(3)] == ["norm", ".", "cdf"]:
            self.tokens[self.index : self.index + 3] = [replace(self.token, text="Phi")]
        if self.token.kind != "name":
            raise self.unexpected()
        is_called = self.at("(", distance=1)
        if not self.token.is_whole and self.token.text.lower() not in SPECIAL_CALLS:
            pieces = self.vocabulary.pieces(self.token.text, is_called, self.is_latex)
            if pieces[1:]:
                self.splice(pieces)
        token = self.take()
        word = token.text
        if not self.positive_part_length() and self.accept("_"):
            word += "_" + self.subscript()
        while self.accept("'"):
            word += "'"
        return self.call(token, word, []) if self.is_function(word) else self.symbol(token, word)

    def is_function(self, word: str) -> bool:
        has_brackets = self.at("(") or (self.at("{", "[") and len(word) > 1)
        if word.startswith("log_") and word[4:].isdigit():
            return True
        if self.vocabulary.function(word):
            is_also_symbol = word in ("sigma", "step", "mean") or word in self.vocabulary.functions
            is_raised = self.at("^") and self.at("(", distance=2)
            return has_brackets or is_raised or not is_also_symbol
        if self.vocabulary.declares(word) or word in CONSTANTS or not has_brackets:
            return False
        is_named = catalogue.find(catalogue.ACTIVATIONS, word) or word.lower() in SPECIAL_CALLS
        return bool(is_named) or _is_long(word.split("_")[0])

    def symbol(self, token: Token, word: str) -> sp.Basic:
        if self.vocabulary.declares(word):
            return real_symbol(word)
        if word in CONSTANTS:
            return CONSTANTS[word]
        stem, _, subscript = word.partition("_")
        if stem in VARIABLE_NAMES and subscript in _UNIT_INDICES:
            if self.unit_indices[-1] not in (None, subscript):
                raise self.refuse("this mixes two units; others may only appear in a sum", token)
            self.unit_indices[-1] = subscript
            return real_symbol(stem)
        if word[0] in VARIABLE_NAMES and word[1:].isdigit():
            power, product = f"{word[0]}^{word[1:]}", f"{word[1:]}*{word[0]}"
            raise self.refuse(f"'{word}' is ambiguous: write {power} or {product}", token)
        is_applied = (
            self.at("(") and self.ahead(1).text in VARIABLE_NAMES and self.at(")", distance=2)
        )
        is_command = self.text[token.place] == "\\" and _is_long(stem)
        if "'" in word or is_command or (is_applied and stem not in VARIABLE_NAMES):
            raise self.unknown(token, word)
        return real_symbol(word)

    def unknown(self, token: Token, word: str) -> DeriveError:
        if word.lower().lstrip("l") in _STAIRCASES:
            cause = "its slope is zero between infinitely many jumps, so no gradient passes it"
            return self.refuse(f"'{word}' cannot be used: {cause}", token)
        advice = suggestion(word, callable_names(), 0.7) or f"; for a product, write {word}*(...)"
        return self.refuse(f"'{word}' is not a known function{advice}", token)

    def call(self, token: Token, word: str, leading: list[sp.Basic]) -> sp.Basic:
        if word.startswith("log_") and word[4:].isdigit():
            return checked(self.call(token, "log", leading) / sp.log(literal(word[4:])))
        entry = self.vocabulary.function(word)
        named = catalogue.find(catalogue.ACTIVATIONS, word)
        if not (entry or named or word.lower() in SPECIAL_CALLS):
            raise self.unknown(token, word)
        exponent, start = sp.S.One, self.index
        if self.accept("^"):
            sign = -1 if self.accept("-") else 1
            exponent = sign * as_number(self.atom())
        is_decimal = self.has_decimal(start)
        if exponent == -1:
            entry, exponent = self.inverse_of(token, entry), sp.S.One

        def build() -> sp.Basic:
            arguments = self.arguments(token, word, leading)
            return applied(arguments, entry, named, self.builder, self.parse_named)

        result = self.over_units(build) if word in ("sum", "mean") else build()
        return result if exponent == 1 else self.builder.power(result, exponent, is_decimal)

    def inverse_of(self, token: Token, entry: Function | None) -> Function:
        if entry is None or f"a{entry.name}" not in BY_SPELLING:
            raise self.refuse("this is ambiguous: it may be the inverse or the reciprocal", token)
        return BY_SPELLING[f"a{entry.name}"]

    def arguments(self, token: Token, word: str, leading: list[sp.Basic]) -> Call:
        call = Call(word, list(leading), {})
        if not self.at(*_OPENINGS):
            call.positional.append(self.bare_argument(token))
            return call
        opening = self.take()
        has_cases = word.lower() in ("where", "piecewise")
        argument = partial(self.case, self.formula) if has_cases else self.formula
        with self.nested(opening.text):
            while not self.at(")", "]", "}") and self.token.kind != "end":
                start = self.index
                if self.token.kind == "name" and self.at("=", distance=1):
                    name = self.take().text
                    self.take()
                    call.keywords[name] = self.argument(argument)
                elif word.lower() == "piecewise" and self.at("("):
                    call.positional += self.arguments(token, "where", []).positional
                else:
                    call.positional.append(self.argument(argument))
                call.last_is_decimal = self.has_decimal(start)
                if not self.accept(",", ";"):
                    break
        self.close(opening)
        return call

    def argument(self, rule: Callable[[], sp.Basic]) -> sp.Basic | None:
        if self.token.text == "None":
            self.take()
            return None
        return rule()

    def bare_argument(self, function: Token) -> sp.Expr:
        """As in `tanh 2x`: the factors up to the next function or operator."""
        if self.token.kind != "number" and not self.starts_operand():
            raise self.refuse(f"'{function.text}' needs an argument in parentheses", function)
        with self.nested():
            factors = [self.signed()]
            while self.token.kind == "name" and not self.vocabulary.function(self.token.text):
                factors.append(self.signed())
        argument = sp.Mul(*map(as_number, factors))
        if self.at("/", "(") and not argument.is_number:
            raise self.refuse(
                f"this is ambiguous: put the argument of {function.text} in parentheses"
            )
        return argument
