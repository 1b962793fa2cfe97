"""The rule for a summation sign, whose limits must mean the whole layer."""

import re

import sympy as sp

from derive.formula.building import as_number
from derive.formula.grammar import Grammar
from derive.formula.special import Total
from derive.formula.symbols import VARIABLE_NAMES

_OTHER_SUM = "a sum runs over all the layer's units, as in \\sum_{j=1}^K; write any other sum out"


class Sums(Grammar):
    def summation(self) -> sp.Expr:
        sign = self.take()
        limits: dict[str, str] = {}
        while not self.at(*limits) and (mark := self.accept("_", "^")):
            limits[mark] = self.limit()
        lower = re.fullmatch(r"([A-Za-z]+)(?: ')?(?: = [01])?", limits.get("_", "j"))
        if lower is None or ("^" in limits and not self.counts_units(limits["^"], lower[1])):
            raise self.refuse(_OTHER_SUM, sign)
        index = lower[1] if "_" in limits else None
        term = self.over_units(lambda: as_number(self.product()), index)
        names = (str(symbol).partition("_") for symbol in term.free_symbols)
        # A known symbol may carry the index, as y_j does; a new one such as a_k may not.
        if any(
            stem == index or (subscript == index and not self.vocabulary.declares(stem))
            for stem, _, subscript in names
        ):
            raise self.refuse(_OTHER_SUM, sign)
        return Total(term)

    def limit(self) -> str:
        """Its tokens, with spaces between them."""
        if self.at("{", "("):
            return " ".join(token.text for token in self.group())
        word = self.token.text
        if self.is_latex and self.token.kind == "name" and not self.token.is_whole and word[1:]:
            self.splice([word[0], word[1:]])
        return self.take().text

    def counts_units(self, upper: str, index: str) -> bool:
        """One letter that is not the index of a unit anywhere in the formula."""
        if not re.fullmatch("[A-Za-z]", upper) or upper in ("i", "j", index, *VARIABLE_NAMES):
            return False
        typed = " ".join(token.text for token in self.tokens)
        return not re.search(rf"_(?: [{{(])? ?{upper}\b", typed)
