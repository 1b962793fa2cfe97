"""The inner node of a decision tree, and walks over such trees."""

from collections.abc import Callable

import sympy as sp

from derive.formula import exact
from derive.formula.layout import Opaque, layout
from derive.formula.symbols import h, y
from derive.formula.tree import Node, node


class Split(Opaque):
    """Split(switch, below, at, above): one of three values, by the sign of the switch."""

    nargs = 4

    @classmethod
    def eval(cls, switch: sp.Expr, below: sp.Expr, at: sp.Expr, above: sp.Expr) -> sp.Expr | None:
        if below == at == above:
            return at
        if switch.is_number:
            value = exact.value(switch)
            return below if value < 0 else above if value > 0 else at
        return None

    def laid_out(self) -> Node:
        switch = self.args[0]
        below, at, above = map(layout, self.args[1:])

        def choice(relation: type, then: Node, otherwise: Node) -> Node:
            terms = sp.Add.make_args(switch)
            losses = [term for term in terms if term.could_extract_minus_sign()]
            right = -sp.Add(*(losses or [term for term in terms if not term.has(h, y)]))
            right = right if switch + right != 0 else sp.S.Zero
            test = relation(switch + right, right, evaluate=False)
            return node("where", layout(test), then, otherwise)

        if below is above:
            return choice(sp.Eq, at, above)
        if at is above:
            return choice(sp.Lt, below, above)
        return choice(sp.Gt, above, below if at is below else choice(sp.Lt, below, at))


def leaves(tree: sp.Expr) -> list[sp.Expr]:
    if not isinstance(tree, Split):
        return [tree]
    return list(dict.fromkeys(leaf for side in tree.args[1:] for leaf in leaves(side)))


def tested_switches(tree: sp.Expr) -> list[sp.Expr]:
    if not isinstance(tree, Split):
        return []
    inner = (switch for side in tree.args[1:] for switch in tested_switches(side))
    return list(dict.fromkeys([tree.args[0], *inner]))


def map_leaves(tree: sp.Expr, change: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    if not isinstance(tree, Split):
        return change(tree)
    return Split(tree.args[0], *(map_leaves(side, change) for side in tree.args[1:]))
