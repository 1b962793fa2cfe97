"""The rules for a name: a symbol, a constant, or a call with its arguments."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import sympy as sp

from derive.errors import DeriveError
from derive.formula import catalogue
from derive.formula.building import as_number, checked, is_condition, literal
from derive.formula.calls import SPECIAL_CALLS, Call, applied
from derive.formula.functions import BY_SPELLING, Function
from derive.formula.grammar import OPENINGS, Grammar
from derive.formula.symbols import GREEK, VARIABLE_NAMES, real_symbol
from derive.formula.tokens import Token
from derive.formula.words import CONSTANTS, LIBRARIES, callable_names, suggestion

_STAIRCASES = ("floor", "ceil", "ceiling", "round", "rint", "trunc", "int")
_UNIT_INDICES = tuple("ijklnc")
# Letters that papers use for a function as often as for a number, and how to write the function.
_FUNCTION_LETTERS = {
    **dict.fromkeys(("H", "Theta", "theta"), "step(...) for Heaviside's step"),
    **dict.fromkeys(("f", "g", "Gamma", "psi", "Psi", "zeta", "delta"), "the function out"),
    "phi": "Phi(...) for the normal CDF, exp(-h^2/2)/sqrt(2*pi) for its density",
    "I": "I(h > 0) for an indicator",
}


def _log_base(word: str) -> str | None:
    stem, _, base = word.partition("_")
    return base if stem == "log" and (base.isdigit() or base == "e") else None


def _is_long(name: str) -> bool:
    """Not a letter, so `name(...)` is a call and not a product."""
    return len(name.rstrip("0123456789")) > 1 and name not in GREEK and name not in VARIABLE_NAMES


class Names(Grammar):
    def named(self) -> sp.Basic:
        prefixes: frozenset[str] = frozenset()
        while self.token.text in LIBRARIES and self.at(".", distance=1):
            prefixes |= {self.token.text}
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
        if self.is_function(word):
            return self.call(token, word, [], prefixes)
        if word in _FUNCTION_LETTERS and not self.vocabulary.declares(word):
            return self.function_letter(token, word)
        return self.symbol(token, word)

    def function_letter(self, token: Token, word: str) -> sp.Basic:
        if word == "I" and self.at(*OPENINGS):
            if is_condition(inner := self.atom()):
                return as_number(inner)
        elif not self.at("(", distance=self.exponent_length()):
            return self.symbol(token, word)
        advice = f"write {_FUNCTION_LETTERS[word]}, or {word}*(...) for a product"
        raise self.refuse(f"'{word}' is ambiguous, and not a known function: {advice}", token)

    def is_function(self, word: str) -> bool:
        has_brackets = self.at("(") or (self.at("{", "[") and len(word) > 1)
        if _log_base(word):
            return True
        if self.vocabulary.function(word):
            is_also_symbol = word in ("sigma", "step", "mean") or word in self.vocabulary.functions
            is_raised = self.at("(", distance=self.exponent_length())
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

    def call(
        self, token: Token, word: str, leading: list[sp.Basic], prefixes: frozenset[str]
    ) -> sp.Basic:
        if base := _log_base(word):
            if self.at("^"):
                raise self.refuse(f"write the power last, as in {word}(h)^2")
            natural = self.call(token, "log", leading, prefixes)
            return natural if base == "e" else checked(natural / sp.log(literal(base)))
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
            arguments.prefixes = prefixes
            return applied(arguments, entry, named, self.builder, self.parse_named)

        result = self.over_units(build) if word in ("sum", "mean") else build()
        return result if exponent == 1 else self.builder.power(result, exponent, is_decimal)

    def inverse_of(self, token: Token, entry: Function | None) -> Function:
        if entry is None or f"a{entry.name}" not in BY_SPELLING:
            message = "this is ambiguous: it may be the inverse or the reciprocal"
            if entry and entry.name == "sigmoid":
                message += "; write logit(h) or 1/sigmoid(h)"
            raise self.refuse(message, token)
        return BY_SPELLING[f"a{entry.name}"]

    def arguments(self, token: Token, word: str, leading: list[sp.Basic]) -> Call:
        call = Call(word, list(leading), {})
        if not self.at(*OPENINGS):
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
                call.last_is_integer = self.source(start).removeprefix("-").isdigit()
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
