"""The parser's place in a stream of tokens."""

from collections.abc import Iterator
from contextlib import contextmanager

from derive.errors import DeriveError
from derive.formula.limits import MAX_DEPTH
from derive.formula.tokens import Token, refusal

CLOSING = {"(": ")", "[": "]", "{": "}", "|(": ")|", "|": "|", "cases": "end"}


class Cursor:
    def __init__(self, text: str, tokens: list[Token]) -> None:
        self.text = text
        self.tokens = list(tokens)
        self.index = 0
        self.brackets: list[str] = []

    @property
    def token(self) -> Token:
        return self.ahead(0)

    def ahead(self, distance: int) -> Token:
        return self.tokens[min(self.index + distance, len(self.tokens) - 1)]

    def at(self, *signs: str, distance: int = 0) -> bool:
        token = self.ahead(distance)
        return token.kind == "sign" and token.text in signs

    def take(self) -> Token:
        token = self.token
        self.index += token.kind != "end"
        return token

    def accept(self, *signs: str) -> str | None:
        return self.take().text if self.at(*signs) else None

    def refuse(self, message: str, token: Token | None = None) -> DeriveError:
        return refusal(self.text, (token or self.token).place, message)

    def unexpected(self) -> DeriveError:
        if self.token.kind == "end":
            return self.refuse("the formula ends too early")
        if self.at(")", "]", "}") and not self.brackets:
            return self.refuse("unbalanced parentheses: nothing opens this one")
        if self.at(",") and self.ahead(1).kind == "number" and not self.ahead(1).after_space:
            return self.refuse("unexpected ','; write decimals with a point")
        return self.refuse(f"unexpected '{self.token.text}'")

    def close(self, opening: Token) -> None:
        closing = CLOSING[opening.text]
        if not self.accept(*(("|", ")|") if "|" in closing else (closing,))):
            if self.token.kind == "end" or self.at(")", "]", "}"):
                raise self.refuse("unbalanced parentheses: nothing closes this one", opening)
            raise self.unexpected()

    def source(self, start: int, end: int | None = None) -> str:
        """The text as typed, from one token's index up to another's."""
        last = self.token if end is None else self.tokens[end]
        return self.text[self.tokens[start].place : last.place].strip()

    def inside(self, *openings: str) -> bool:
        return bool(self.brackets) and self.brackets[-1] in openings

    @contextmanager
    def nested(self, opening: str | None = None) -> Iterator[None]:
        """One level deeper: in a new bracket, or else still in the current one."""
        if len(self.brackets) >= MAX_DEPTH:
            raise self.refuse(f"the formula is nested too deeply: over {MAX_DEPTH} levels")
        self.brackets.append(opening or (self.brackets or [""])[-1])
        yield
        self.brackets.pop()
