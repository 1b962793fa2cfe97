"""The algebra between two forms of an expression, in steps that each have a name."""

from dataclasses import dataclass

import sympy as sp

from derive.calculus.algebra import factored, shortest
from derive.calculus.tidying import rearrangements
from derive.formula.layout import layout
from derive.formula.symbols import h
from derive.formula.tree import Node, node, symbol_names, walk
from derive.teaching import terms
from derive.teaching.document import Prose
from derive.teaching.terms import ONE, U, as_expression, div, dot, equals, mul, squared, sub
from derive.teaching.writer import Move, joined, prose

_SUMS = ("add", "sub")
_TAN, _COS, _SINH, _COSH, _TANH = (node(name, U) for name in ("tan", "cos", "sinh", "cosh", "tanh"))
_PYTHAGORAS = equals(terms.add(ONE, squared(_TAN)), div(ONE, squared(_COS)))
# What explains a step in which the function disappears.
_IDENTITIES = {
    "tan": prose("since {fact}", fact=_PYTHAGORAS),
    "cot": prose("write the cotangent as a cosine over a sine"),
    "sinh": prose("since {fact}", fact=equals(div(_SINH, _COSH), _TANH)),
    "sigmoid": prose("write out the logistic function"),
    "softplus": prose("write out softplus"),
    "sech": prose("write out sech"),
    "abs": prose("the sign between the bars is known here"),
    "log": prose("the exponential undoes the logarithm"),
}


def collected(tree: Node) -> Node:
    """Each term with one sign and one number in front, and its fractions as one."""
    if tree.op == "where":
        return terms.casewise(tree, collected)
    found = []
    for minus, term in terms.signed_terms(tree):
        inner_minus, rest = terms.unsigned(term)
        if terms.is_arithmetic(rest):
            rest = layout(as_expression(rest))
        last_minus, rest = terms.unsigned(rest)
        found.append((minus ^ inner_minus ^ last_minus, rest))
    return terms.total(found)


def tidied(start: Node, goal: Node) -> list[Move]:
    """The moves from one form to an equal one."""
    start = terms.without_dots(start)
    if start is terms.without_dots(goal):
        return []
    if _is_reordering(start, goal):
        return [(goal, prose("reorder"))]
    moves = []
    if terms.unsigned(goal)[1].op not in _SUMS or terms.unsigned(start)[1].op in _SUMS:
        middle, reason = _inner_sums_tidied(start)
        if middle is not start:
            moves, start = [(middle, reason)], middle
    if _is_reordering(start, goal):
        return [(goal, moves[0][1])]
    return [*moves, (goal, _reason(start, goal))]


def _is_reordering(left: Node, right: Node) -> bool:
    def key(tree: Node) -> object:
        if tree.op in _SUMS:
            return sorted(str((minus, key(term))) for minus, term in terms.signed_terms(tree))
        if tree.op == "mul":
            return sorted(str(key(factor)) for factor in terms.factors(tree))
        return tree.op, tree.payload, [key(arg) for arg in tree.args]

    return key(left) == key(right)


def _has_fraction(tree: Node) -> bool:
    """As one of its terms, with a letter below the line."""
    parts = (p for _, term in terms.signed_terms(tree) for p in terms.factors(term))
    return any(part.op == "div" and symbol_names([part.args[1]]) for part in parts)


def _inner_sums_tidied(root: Node) -> tuple[Node, Prose]:
    reasons: dict[Prose, None] = {}

    def visit(tree: Node, place: str) -> Node:
        if tree.op in _SUMS and place and terms.is_arithmetic(tree):
            expression = as_expression(tree)
            if _has_fraction(tree):
                reasons[prose("put the {place} over a common denominator", place=place)] = None
                return layout(factored(expression))
            if terms.length(short := layout(shortest(*rearrangements(expression)))) < (
                0.7 * terms.length(tree)
            ):
                reasons[prose("multiply out the {place} and collect terms", place=place)] = None
                return short
        places = ["bracket" * (tree.op not in (*_SUMS, "neg") or bool(place))] * len(tree.args)
        places = ["numerator", "denominator"] if tree.op == "div" else places
        return node(tree.op, *map(visit, tree.args, places), payload=tree.payload)

    tidy = visit(root, "")
    return tidy, joined(reasons, "; ", "; ")


def _reason(before: Node, after: Node) -> Prose:
    gone = terms.operations(before) - terms.operations(after)
    for name, identity in _IDENTITIES.items():
        if name in gone:
            return identity
    old, new = ({part for part in walk([tree]) if part.op == "log"} for tree in (before, after))
    if old and new - old:
        return prose("by the laws of logarithms")
    (was_minus, before), (is_minus, after) = terms.unsigned(before), terms.unsigned(after)
    if before.op in _SUMS:
        if after.op in _SUMS:
            is_turned = was_minus != is_minus and terms.length(before) == terms.length(after)
            turned = "the minus sign turns the bracket round"
            return prose(turned if is_turned else "multiply out and collect terms")
        if _has_fraction(before) and after.op == "div":
            return prose("put over a common denominator")
        shared = [
            f for f in _above(after) if all(f in _above(t) for _, t in terms.signed_terms(before))
        ]
        if shared:
            return prose("take out the common factor {factor}", factor=mul(*shared))
        has_sum = any(part.op in _SUMS for part in walk([after]))
        return prose("factorise" if has_sum else "collect terms")
    common = [part for part in _above(before) if part in _below(before) and part is not ONE]
    if common and terms.length(after) < terms.length(before):
        return prose("cancel {factor}", factor=mul(*dict.fromkeys(common)))
    if after.op in _SUMS:
        return prose("divide term by term" if before.op == "div" else "multiply out")
    if before.op == "div" and any("div" in terms.operations(side) for side in before.args):
        return prose("clear the inner fraction, and cancel")
    if len(_below(before)) > len(_below(after)):
        return prose("multiply the factors together, and cancel")
    return prose("multiply the factors together")


def _sides(tree: Node, side: int) -> list[Node]:
    """The factors above the line (0) or below it (1), without their powers."""
    if tree.op == "div":
        return _sides(tree.args[0], side) + _sides(tree.args[1], 1 - side)
    if tree.op in ("mul", "neg"):
        return [part for arg in tree.args for part in _sides(arg, side)]
    if tree.op == "pow" and tree.args[1].op == "number":
        return _sides(tree.args[0], side)
    return [tree] * (side == 0)


def _above(tree: Node) -> list[Node]:
    return _sides(tree, 0)


def _below(tree: Node) -> list[Node]:
    return _sides(tree, 1)


@dataclass(frozen=True)
class Share:
    """scale * part / whole**power, where whole = constant + part and only `part` holds h."""

    scale: sp.Expr
    part: sp.Expr
    whole: sp.Expr
    power: int

    def in_terms_of(self, reciprocal: Node) -> Node:
        """The same, given another name for 1/whole."""
        constant = self.whole - self.part
        rest = sub(ONE, mul(layout(constant), reciprocal))
        return terms.product(layout(self.scale), *[reciprocal] * (self.power - 1), rest)

    def moves(self) -> list[Move]:
        """Completing the numerator to the denominator, which leaves only 1/whole."""
        whole, constant = layout(self.whole), layout(self.whole - self.part)
        minus, scale = terms.unsigned(layout(self.scale))
        front = [scale] * (scale is not ONE) + [div(ONE, whole)] * (self.power - 1)

        def line(last: Node, join: bool = True) -> Node:
            return terms.total([(minus, (dot if join else mul)(*front, last))])

        completed = terms.add(whole, terms.neg(constant))
        added = prose("add and subtract {c} in the numerator", c=terms.unsigned(constant)[1])
        return [
            *[(line(div(layout(self.part), whole)), prose("write as a product of two fractions"))]
            * (self.power - 1),
            (line(div(completed, whole)), added),
            (line(sub(ONE, div(constant, whole)), join=False), prose("split the fraction")),
        ]


def share_in(expression: sp.Expr) -> Share | None:
    """The pattern that yields to adding and subtracting a constant, as the logistic's slope does."""
    for factor in sp.Mul.make_args(expression):
        if factor.is_Pow and factor.exp in (-1, -2) and factor.base.is_Add:
            constant, part = factor.base.as_independent(h, as_Add=True)
            scale = factored(expression / factor / part) if part != 0 else h
            if constant != 0 and not scale.has(h):
                return Share(scale, part, factor.base, -int(factor.exp))
    return None
