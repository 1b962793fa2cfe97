"""An expression whose order of operations is fixed, which SymPy's is not.

Printers and numeric programs both work on it. Equal nodes are one object, so a tree is
also a graph of shared subexpressions.

    op                              args               payload
    symbol                          -                  the name
    number                          -                  a Fraction, never negative
    pi, nan, inf                    -                  -
    constant                        its exact form     its float value (programs only)
    polynomial                      the variable       floats, lowest power first (programs only)
    add sub mul div pow             left, right        -
    lt le gt ge eq ne and or        left, right        -
    neg isnan                       the operand        -
    where                           test, then, else   -
    sum, peak                       the operand        - (sum and maximum over a layer's units)
    a name in the function table    its arguments      -
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any
from weakref import WeakValueDictionary

COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}


@dataclass(frozen=True, eq=False)
class Node:
    op: str
    args: tuple["Node", ...]
    payload: Any


_interned: WeakValueDictionary[tuple[Any, ...], Node] = WeakValueDictionary()


def node(op: str, *args: Node, payload: Any = None) -> Node:
    key = (op, args, payload)
    return _interned.get(key) or _interned.setdefault(key, Node(*key))


def symbol(name: str) -> Node:
    return node("symbol", payload=name)


def number(value: int | Fraction) -> Node:
    magnitude = node("number", payload=abs(Fraction(value)))
    return node("neg", magnitude) if value < 0 else magnitude


def walk(roots: Iterable[Node]) -> list[Node]:
    """Every distinct node once, operands before their users."""
    seen: dict[Node, None] = {}

    def visit(current: Node) -> None:
        if current not in seen:
            for operand in current.args:
                visit(operand)
            seen[current] = None

    for root in roots:
        visit(root)
    return list(seen)


def rebuild(root: Node, change: Callable[[Node], Node]) -> Node:
    """The tree with `change` applied to each node, operands first."""
    done: dict[Node, Node] = {}
    for old in walk([root]):
        done[old] = change(node(old.op, *(done[arg] for arg in old.args), payload=old.payload))
    return done[root]


def symbol_names(roots: Iterable[Node]) -> set[str]:
    return {part.payload for part in walk(roots) if part.op == "symbol"}
