"""Trees as the expressions of PyTorch and of JAX."""

import math

from derive.codegen.printing import REDUCTIONS, ArrayPrinter, float_text, is_literal
from derive.formula.printing import ATOM, Printed
from derive.formula.tree import Node, walk

_HELPERS = ("polynomial", "atanh", *REDUCTIONS)
_LARGEST_INT32 = 2**31 - 1
_LARGEST_FLOAT32 = 3.4e38


class TorchPrinter(ArrayPrinter):
    """Parameters arrive as tensors. Few of PyTorch's functions take a Python number."""

    library = "torch"
    cast_spelling = "_number({value}, {like})"
    fill_spelling = "_filled({value}, {like})"

    def function(self, op: str) -> str:
        if op in (*_HELPERS, "sign", "expm1", "erf", "acosh"):
            return f"_{op}"
        renamed = {"max": "maximum", "min": "minimum", "erfcx": "special.erfcx"}
        return f"torch.{renamed.get(op, op)}"

    def _tensor(self, tree: Node) -> str:
        text = self.text(tree)
        return self.cast_spelling.format(value=text, like=self.like) if is_literal(tree) else text

    def arguments(self, *operands: Node) -> list[str]:
        return list(map(self._tensor, operands))

    def call(self, tree: Node) -> Printed:
        if tree.op in ("max", "min"):
            value, bound = sorted(tree.args, key=is_literal)
            if _fits_float32(bound):
                side = "min" if tree.op == "max" else "max"
                return f"torch.clamp({self._tensor(value)}, {side}={self.text(bound)})", ATOM
        return super().call(tree)

    def cases(self, test: Node, then: Node, otherwise: Node) -> Printed:
        sides = self.arguments(then, otherwise)
        if _fits_float32(otherwise):
            sides[1] = self.text(otherwise)
        elif _fits_float32(then):
            sides[0] = self.text(then)
        return f"torch.where({self.text(test)}, {', '.join(sides)})", ATOM


def _fits_float32(tree: Node) -> bool:
    """Whether this is a literal that PyTorch takes beside a tensor of any width."""
    numbers = (part.payload for part in walk([tree]) if part.op in ("number", "constant"))
    return is_literal(tree) and all(abs(value) < _LARGEST_FLOAT32 for value in numbers)


class JaxPrinter(ArrayPrinter):
    """What XLA would compute less accurately goes to a helper of the template's."""

    library = "jnp"
    cast_spelling = "_number({value}, {like})"
    fill_spelling = "jnp.full_like({like}, {value})"

    def function(self, op: str) -> str:
        if op in (*_HELPERS, "log1p", "erfcx"):
            return f"_{op}"
        if op in ("erf", "erfc"):
            return f"jax.lax.{op}"
        renamed = {"max": "maximum", "min": "minimum"}
        return f"jnp.{renamed.get(op, op)}"

    def spelt_out(self, tree: Node) -> Printed:
        # JAX refuses a Python integer that does not fit its default width.
        if tree.op == "number" and _LARGEST_INT32 < tree.payload < 10**15:
            return float_text(float(tree.payload)), ATOM
        return super().spelt_out(tree)

    def infix(self, tree: Node) -> Printed:
        if _divides(tree):
            bottom = tree.args[1]
            is_scalar = bottom.op != "constant" and not self._has_full_shape(bottom)
            if is_scalar or any(map(_divides, tree.args)):
                return f"_divide({', '.join(map(self.text, tree.args))})", ATOM
        return super().infix(tree)


def _divides(tree: Node) -> bool:
    """Whether this is a division that runs, and is not an exact scaling by a power of two."""
    if tree.op != "div" or is_literal(tree):
        return False
    bottom = tree.args[1]
    return bottom.op != "number" or math.frexp(min(bottom.payload, _LARGEST_FLOAT32))[0] != 0.5
