"""The algebra between two forms of an expression, in steps that each have a name."""

from collections import Counter

import sympy as sp

from derive.calculus.algebra import factored, shortest
from derive.calculus.tidying import rearrangements
from derive.formula.layout import layout
from derive.formula.tree import Node, node, symbol_names, walk
from derive.teaching import terms
from derive.teaching.document import Prose
from derive.teaching.terms import ONE, U, as_expression, div, equals, mul, squared
from derive.teaching.writer import Move, joined, prose

REORDER = prose("reorder")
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
            rest = layout(_without_halves_below(as_expression(rest)))
        last_minus, rest = terms.unsigned(rest)
        found.append((minus ^ inner_minus ^ last_minus, rest))
    return terms.total(found)


def _without_halves_below(product: sp.Expr) -> sp.Expr:
    """1/(y/2 + 1/2) as 2/(1 + y)."""
    parts = []
    for factor in sp.Mul.make_args(product):
        if factor.is_Pow and factor.base.is_Add and factor.exp.is_Integer and factor.exp < 0:
            content, rest = factor.base.primitive()
            parts += [content**factor.exp, rest**factor.exp] if content.p == 1 else [factor]
        else:
            parts.append(factor)
    return sp.Mul(*parts)


def sign_count(tree: Node) -> int:
    """The minus signs among the factors of a product."""
    if tree.op not in ("mul", "div", "neg"):
        return 0
    return (tree.op == "neg") + sum(map(sign_count, tree.args))


def is_reordering(left: Node, right: Node) -> bool:
    """The same terms and factors, however they are ordered and grouped into fractions."""

    def key(tree: Node) -> str:
        if tree.op in (*_SUMS, "neg", "mul", "div"):
            return str(sorted(term_key(*signed) for signed in terms.signed_terms(tree)))
        return f"{tree.op} {tree.payload} {list(map(key, tree.args))}"

    def term_key(minus: bool, term: Node) -> str:
        return f"{minus + sign_count(term)} {[sorted(map(key, side)) for side in _split(term)]}"

    return key(left) == key(right)


def tidied(start: Node, goal: Node) -> list[Move]:
    """The moves from one form to an equal one."""
    start = terms.without_dots(start)
    if start is terms.without_dots(goal):
        return []
    moves: list[Move] = []
    for prepare in (_inner_sums_tidied, _over_one_denominator):
        if not is_reordering(start, goal) and (move := prepare(start, goal)):
            moves, start = [*moves, move], move[0]
    if is_reordering(start, goal):
        return [*moves[:-1], (goal, moves[-1][1] if moves else REORDER)]
    return [*moves, (goal, reason_for(start, goal))]


def _split(tree: Node) -> tuple[list[Node], list[Node]]:
    """The factors above the line and those below it, without signs and ones."""
    if tree.op not in ("mul", "div", "neg"):
        return [tree] * (tree is not ONE), []
    (above, below), *rest = map(_split, tree.args)
    for other in rest:
        more_above, more_below = other[::-1] if tree.op == "div" else other
        above, below = above + more_above, below + more_below
    return above, below


def _bases(factors: list[Node]) -> list[Node]:
    is_power = ("pow", "sqrt")
    return [factor.args[0] if factor.op in is_power else factor for factor in factors]


def _shared(total: Node) -> list[Node]:
    """What every term has as a factor, to some power."""
    first, *rest = (_bases(_split(term)[0]) for _, term in terms.signed_terms(total))
    return [base for base in dict.fromkeys(first) if all(base in term for term in rest)]


def _is_scaled_sum(tree: Node) -> bool:
    return tree.op == "div" and tree.args[0].op in _SUMS and tree.args[1].op == "number"


def _has_fraction(total: Node) -> bool:
    """As one of its terms; h/2 does not count."""
    sides = (_split(term) for _, term in terms.signed_terms(total))
    return any(
        symbol_names(below) or (below and any(part.op in _SUMS for part in above))
        for above, below in sides
    )


def _inner_sums_tidied(root: Node, goal: Node) -> Move | None:
    if terms.unsigned(goal)[1].op in _SUMS and terms.unsigned(root)[1].op not in _SUMS:
        return None  # multiplying out is quicker
    reasons: dict[Prose, None] = {}

    def visit(tree: Node, place: str) -> Node:
        if tree.op in _SUMS and place and terms.is_arithmetic(tree):
            expression, is_divided = as_expression(tree), _has_fraction(tree)
            short = layout(shortest(*rearrangements(expression)))
            if is_divided and terms.length(joint := layout(factored(expression))) <= (
                terms.length(tree) + 2
            ):
                reasons[prose("put the {place} over a common denominator", place=place)] = None
                return joint
            if terms.length(short) < 0.7 * terms.length(tree):
                reasons[prose("multiply out the {place} and collect terms", place=place)] = None
                return short
        places = ["bracket" * (tree.op not in (*_SUMS, "neg") or bool(place))] * len(tree.args)
        places = ["numerator", "denominator"] if tree.op == "div" else places
        if tree.op == "pow":
            return node("pow", visit(tree.args[0], "bracket"), tree.args[1])
        return node(tree.op, *map(visit, tree.args, places), payload=tree.payload)

    tidy = visit(root, "")
    return None if tidy is root else (tidy, joined(reasons, "; ", "; "))


def _over_one_denominator(total: Node, goal: Node) -> Move | None:
    """A short sum of fractions as one, before its numerator is multiplied out."""
    if total.op not in _SUMS or terms.unsigned(goal)[1].op != "div" or terms.length(total) > 30:
        return None
    if _is_scaled_sum(terms.unsigned(goal)[1]):
        return None
    parts = []
    for minus, term in terms.signed_terms(total):
        inner_minus, rest = terms.unsigned(term)
        parts.append((minus != inner_minus, *_split(rest)))
    shared = list(dict.fromkeys(factor for _, _, below in parts for factor in below))
    if not symbol_names(shared) or len(set(_bases(shared))) < len(shared):
        return None
    if any(len(set(below)) < len(below) for _, _, below in parts):
        return None
    top = terms.total(
        (minus, mul(*above, *(factor for factor in shared if factor not in below)))
        for minus, above, below in parts
    )
    return div(top, mul(*shared)), prose("put over a common denominator")


def reason_for(before: Node, after: Node) -> Prose:
    """The name of the algebra that turns one form into the other."""
    gone = terms.operations(before) - terms.operations(after)
    for name, identity in _IDENTITIES.items():
        if name in gone and (name != "sinh" or "tanh" in terms.operations(after)):
            return identity
    old, new = ({part for part in walk([tree]) if part.op == "log"} for tree in (before, after))
    if old and new - old:
        return prose("multiply the factors, and use the laws of logarithms")
    (was_minus, before), (is_minus, after) = terms.unsigned(before), terms.unsigned(after)
    if before.op not in _SUMS:
        return _reason_for_product(before, after)
    if after.op in _SUMS:
        is_turned = was_minus != is_minus and terms.length(before) == terms.length(after)
        turned = "the minus sign turns the bracket round"
        return prose(turned if is_turned else "multiply out and collect terms")
    if _is_scaled_sum(after) and len(terms.signed_terms(after.args[0])) == len(
        terms.signed_terms(before)
    ):
        return prose("take out the factor {factor}", factor=div(ONE, after.args[1]))
    if _has_fraction(before) and after.op == "div":
        return prose("put over a common denominator, and collect terms")
    if shared := [f for f in _split(after)[0] if _bases([f])[0] in _shared(before)]:
        return prose("take out the common factor {factor}", factor=mul(*shared))
    is_factored = any(base.op in _SUMS for base in _bases(_split(after)[0]))
    return prose("collect terms" + " and factorise" * is_factored)


def _reason_for_product(before: Node, after: Node) -> Prose:
    (above, below), (new_above, new_below) = _split(before), _split(after)
    common = [factor for factor in dict.fromkeys(above) if factor in below]
    sums, new_sums = (
        [base for base in _bases(side) if base.op in _SUMS]
        for side in (above + below, new_above + new_below)
    )
    if common and terms.length(after) < terms.length(before):
        left = [[factor for factor in side if factor not in common] for side in (above, below)]
        is_all = list(map(Counter, left)) == [Counter(new_above), Counter(new_below)]
        rest = "multiply out" if set(new_sums) - set(sums) else "combine what is left"
        return prose("cancel {factor}" + f", and {rest}" * (not is_all), factor=mul(*common))
    if after.op in _SUMS and sums:
        is_divided = before.op == "div" and before.args[0].op in _SUMS
        return prose("divide term by term" if is_divided else "multiply out")
    if before.op == "div" and before.args[0].op in _SUMS and before.args[0] not in new_sums:
        if shared := [factor for factor in _shared(before.args[0]) if factor in _bases(below)]:
            return prose("cancel {factor}", factor=mul(*shared))
        is_cancelled = not set(_bases(below)) <= set(_bases(new_below))
        return prose(
            "multiply out the numerator and collect terms" + ", then cancel" * is_cancelled
        )
    if any(base.op == "div" and not terms.holds(after, base) for base in _bases(above + below)):
        return prose("clear the inner fraction")
    if set(new_sums) - set(sums):
        return prose("multiply out and regroup")
    return prose("multiply the factors")
