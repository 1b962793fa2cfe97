"""What a run of letters means: one name, or a product such as `kx` or `xtanh`."""

import difflib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field

import sympy as sp

from derive.formula import catalogue
from derive.formula.functions import BY_SPELLING, Function
from derive.formula.symbols import GREEK, VARIABLE_NAMES

CONSTANTS = {"e": sp.E, "pi": sp.pi, "PI": sp.pi, "Pi": sp.pi, "True": sp.true, "False": sp.false}
CONSTANTS |= {"nan": sp.nan, "inf": sp.oo, "infty": sp.oo, "oo": sp.oo}
LIBRARIES = frozenset(
    "np numpy math torch F nn functional jax jnp lax tf keras K ops activations "  # noqa: SIM905
    "scipy special stats sp sympy self".split()
)


@dataclass(frozen=True)
class Vocabulary:
    """What the caller knows beyond the table of functions and the catalogue."""

    symbols: frozenset[str] = frozenset()
    functions: Mapping[str, Callable[..., sp.Expr]] = field(default_factory=dict)

    def declares(self, word: str) -> bool:
        return word.rstrip("_") in self.symbols

    def function(self, word: str) -> Function | None:
        if word in self.functions:
            return Function(word, self.functions[word])
        entry = BY_SPELLING.get(word.lower())
        return None if self.declares(word) or word == "phi" else entry

    def pieces(self, word: str, is_called: bool, is_latex: bool) -> list[str]:
        """The names that a word stands for, usually just itself."""
        is_named = is_called and catalogue.find(catalogue.ACTIVATIONS, word)
        if is_named or self._knows(word):
            return [word]
        if known := self._segments(word):
            return known
        letters, _, subscript = word.partition("_")
        is_short = letters.isalpha() and len(letters) <= (2 if is_called else 3)
        if is_short and not subscript and (is_latex or letters[-1] in VARIABLE_NAMES):
            return list(letters)
        return [word]

    def _knows(self, word: str) -> bool:
        stem, _, subscript = word.partition("_")
        if len(subscript) in (1, 2) and (self.declares(stem) or stem in VARIABLE_NAMES):
            return True
        is_symbol = word in GREEK or word in CONSTANTS or word in VARIABLE_NAMES
        return is_symbol or self.declares(word) or self.function(word) is not None

    def _segments(self, word: str) -> list[str] | None:
        """The word as the fewest known names."""
        best: dict[int, list[str]] = {0: []}
        for end in range(1, min(len(word), 40) + 1):
            ways = [[*best[i], word[i:end]] for i in best if self._knows(word[i:end])]
            if ways:
                best[end] = min(ways, key=len)
        return best.get(len(word))


def suggestion(word: str, known: Iterable[str], cutoff: float = 0.6) -> str:
    """A question that offers the nearest known name, or nothing."""
    nearest = difflib.get_close_matches(word.lower(), list(known), 1, cutoff)
    return f"; did you mean '{nearest[0]}'?" if nearest else ""


def callable_names() -> list[str]:
    spellings = ("Phi" if name == "phi" else name for name in BY_SPELLING)
    return [*spellings, *catalogue.names(catalogue.ACTIVATIONS)]
