"""Trees as the expressions of a back end: on whole arrays, or on scalars for numba."""

import math
import sys
from collections.abc import Mapping
from fractions import Fraction

from derive.formula.functions import FUNCTIONS
from derive.formula.printing import (
    ATOM,
    CASES,
    COMPARISON,
    OR,
    POWER,
    SUM,
    Printed,
    PythonPrinter,
)
from derive.formula.tree import COMPARISONS, Node, node, number

REDUCTIONS = ("sum", "peak")
_LITERALS = ("number", "constant", "pi", "nan", "inf")
_ARITHMETIC = ("add", "sub", "mul", "div", "pow", "neg")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}


def float_text(value: float) -> str:
    """The shortest text that reads back as this float."""
    if math.isfinite(value):
        return repr(float(value)).replace("+", "")
    return f'float("{value}")'


def number_text(value: Fraction) -> str:
    if value.denominator == 1 and value < 10**15:
        digits = str(value).rstrip("0")
        zeros = len(str(value)) - len(digits)
        return f"{digits}e{zeros}" if zeros > 5 else str(value)
    return float_text(float(value) if value < sys.float_info.max else math.inf)


def is_literal(tree: Node) -> bool:
    """Whether this is a plain Python number, which has no width of its own."""
    return tree.op in _LITERALS or (tree.op in _ARITHMETIC and all(map(is_literal, tree.args)))


class ArrayPrinter(PythonPrinter):
    """numpy expressions. Another array library overrides the spellings and `function`."""

    library = "np"
    cast_spelling = "{like}.dtype.type({value})"
    fill_spelling = "np.full_like({like}, {value})"

    def __init__(
        self,
        like: str,
        parameters: frozenset[str],
        constants: Mapping[Node, str],
        names: Mapping[Node, str],
    ) -> None:
        self.like = like  # the argument whose shape and width every result takes
        self.parameters = parameters
        self.constants = constants
        self.names = names  # the subexpressions that a variable holds

    def function(self, op: str) -> str:
        """What to call for an operation. A leading underscore marks a helper of the template's."""
        if op in ("where", "polynomial", *REDUCTIONS):
            return f"_{op}"
        return f"{self.library}.isnan" if op == "isnan" else str(FUNCTIONS[op].numpy)

    def preamble(self, lines: list[str]) -> list[str]:
        """Statements that must come before these."""
        return []

    def printed(self, tree: Node) -> Printed:
        return (self.names[tree], ATOM) if tree in self.names else self.spelt_out(tree)

    def spelt_out(self, tree: Node) -> Printed:
        """The outermost operation in full, even if a variable holds it."""
        if tree.op == "number":
            return number_text(tree.payload), ATOM
        if tree.op == "constant":
            return self.constants[tree], ATOM
        if tree.op in ("pi", "nan", "inf"):
            return f"{self.library}.{tree.op}", ATOM
        if tree.op == "neg" and tree.args[0].op == "neg" and tree.args[0] not in self.names:
            return self.printed(tree.args[0].args[0])
        return super().printed(tree)

    def negated(self, text: str, strength: int, operand: Node) -> Printed:
        """As ruff has it: -(h**2) / 2."""
        while operand.op in ("mul", "div") and operand not in self.names:
            operand = operand.args[0]
        power, binding = self.printed(operand)
        if binding == POWER and text.startswith(power):
            text = f"({power}){text.removeprefix(power)}"
        return super().negated(text, strength, operand)

    def result(self, tree: Node) -> str:
        """The expression, spread to the full shape if it is the same for every unit."""
        if self._has_full_shape(tree):
            return self.text(tree)
        return self.fill_spelling.format(like=self.like, value=self.text(tree))

    def _has_full_shape(self, tree: Node) -> bool:
        if tree.op == "symbol":
            return tree.payload not in self.parameters
        return tree.op not in REDUCTIONS and any(map(self._has_full_shape, tree.args))

    def arguments(self, *operands: Node) -> list[str]:
        """With a cast if all are Python numbers, for which numpy would choose float64."""
        texts = [self.text(operand) for operand in operands]
        if all(map(is_literal, operands)):
            texts[0] = self.cast_spelling.format(like=self.like, value=texts[0])
        return texts

    def call(self, tree: Node) -> Printed:
        if tree.op in REDUCTIONS:
            arguments = [self.result(tree.args[0])]
        else:
            arguments = self.arguments(*tree.args)
        if tree.op == "polynomial":
            arguments.append(self.constants[tree])
        return f"{self.function(tree.op)}({', '.join(arguments)})", ATOM

    def cases(self, test: Node, then: Node, otherwise: Node) -> Printed:
        arguments = [self.text(test), *self.arguments(then, otherwise)]
        return f"{self.function('where')}({', '.join(arguments)})", ATOM

    def infix(self, tree: Node) -> Printed:
        left, right = tree.args
        if tree.op in ("and", "or"):
            sign = "&" if tree.op == "and" else "|"
            return f"{self.operand(left, SUM)} {sign} {self.operand(right, SUM)}", COMPARISON
        if tree.op in COMPARISONS and self._constancy(left) > self._constancy(right):
            return super().infix(node(_MIRRORED[tree.op], right, left))
        return super().infix(tree)

    def _constancy(self, tree: Node) -> int:
        """How constant a side looks to ruff, which wants the more constant one on the right."""
        if tree.op in _ARITHMETIC and tree not in self.names:
            return min(map(self._constancy, tree.args))
        text = self.text(tree)
        return 3 if text[0].isdigit() else 2 if text.isidentifier() and text.isupper() else 0


class ScalarPrinter(ArrayPrinter):
    """numba expressions. Numba reads every literal as 64 bits wide, so each is cast."""

    def function(self, op: str) -> str:
        if op in ("abs", "sqrt", "isnan", "tan", "asin", "acos", "acosh"):
            return "abs" if op == "abs" else f"math.{op}"
        return f"_{op}"

    @property
    def _real(self) -> str:
        return "real_" if "real" in self.parameters else "real"

    def preamble(self, lines: list[str]) -> list[str]:
        casts = any(f"{self._real}(" in line for line in lines if not line.startswith("#"))
        return [f"{self._real} = type({self.like})"] if casts else []

    def _literal(self, tree: Node) -> str:
        return ArrayPrinter(self.like, self.parameters, self.constants, {}).text(tree)

    def spelt_out(self, tree: Node) -> Printed:
        if is_literal(tree):
            return f"{self._real}({self._literal(tree)})", ATOM
        return super().spelt_out(tree)

    def result(self, tree: Node) -> str:
        return self.text(tree)

    def arguments(self, *operands: Node) -> list[str]:
        return [self.text(operand) for operand in operands]

    def call(self, tree: Node) -> Printed:
        # On the half-line or interval that stable forms keep to, half the work can be left out.
        if _is_decay(tree):
            return f"_exp_of_negative({self.text(tree.args[0])})", ATOM
        if tree.op == "log1p" and _is_decay(tree.args[0]):
            return f"_log1p_of_fraction({self.text(tree.args[0])})", ATOM
        if tree.op == "erfcx" and _sign(tree.args[0]) > 0:
            return f"_erfcx_of_positive({self.text(tree.args[0])})", ATOM
        return super().call(tree)

    def cases(self, test: Node, then: Node, otherwise: Node) -> Printed:
        sides = self.operand(then, OR), self.operand(otherwise, OR)
        return f"{sides[0]} if {self.text(test)} else {sides[1]}", CASES

    def power(self, base: Node, exponent: Node) -> Printed:
        if not _is_whole(exponent):
            return f"_pow({self.text(base)}, {self.text(exponent)})", ATOM
        if base.op == "cosh" and exponent is number(2) and base not in self.names:
            return f"_cosh_squared({self.text(base.args[0])})", ATOM
        # A bare integer exponent compiles to multiplications, in the base's width.
        left = self.operand(base, ATOM)
        sign = "**" if left.isidentifier() else " ** "
        return f"{left}{sign}{self._literal(exponent)}", POWER

    def _constancy(self, tree: Node) -> int:
        return 1 if is_literal(tree) else super()._constancy(tree)


def _is_whole(tree: Node) -> bool:
    """Whether this is a small integer literal."""
    magnitude = tree.args[0] if tree.op == "neg" else tree
    return (
        magnitude.op == "number" and magnitude.payload.denominator == 1 and magnitude.payload < 99
    )


def _is_decay(tree: Node) -> bool:
    return tree.op == "exp" and _sign(tree.args[0]) < 0


def _sign(tree: Node) -> int:
    """1 if the value is never negative, -1 if it is never positive, and 0 if that is not plain."""
    if tree.op == "constant":
        return 1 if tree.payload >= 0 else -1
    is_square = tree.op == "pow" and tree.args[1] is number(2)
    if is_square or tree.op in ("number", "pi", "abs", "sqrt", "exp"):
        return 1
    if tree.op == "neg":
        return -_sign(tree.args[0])
    if tree.op == "mul" or (tree.op == "div" and is_literal(tree.args[1])):
        left, right = tree.args
        return 1 if left is right else _sign(left) * _sign(right)
    if tree.op == "min" and number(0) in tree.args:
        return -1
    return 0
