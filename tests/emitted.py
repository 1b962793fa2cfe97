"""Modules to test: from a typed formula, or from programs written out in full."""

import ast
from fractions import Fraction
from functools import cache, reduce
from types import ModuleType

import pytest

from derive.calculus.rule import delta_rule
from derive.codegen.render import render
from derive.formula.tree import node, number, symbol
from derive.numerics.plan import plan
from derive.numerics.program import Plan, Program

OPERATIONS = {
    ast.Add: "add", ast.Sub: "sub", ast.Mult: "mul", ast.Div: "div", ast.Pow: "pow",
    ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge", ast.Eq: "eq", ast.NotEq: "ne",
    ast.And: "and", ast.Or: "or",
}  # fmt: skip


def tree(text):
    """The node for Python text, with nothing simplified or reordered."""
    match ast.parse(text, mode="eval").body if isinstance(text, str) else text:
        case ast.Constant(value):
            return number(Fraction(str(value)))
        case ast.Name(name):
            return node(name) if name in ("pi", "nan", "inf") else symbol(name)
        case ast.UnaryOp(_, operand):
            return node("neg", tree(operand))
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
            return node(OPERATIONS[type(op)], tree(left), tree(right))
        case ast.BoolOp(op, values):
            return reduce(lambda a, b: node(OPERATIONS[type(op)], a, b), map(tree, values))
        case ast.IfExp(test, then, otherwise):
            return node("where", tree(test), tree(then), tree(otherwise))
        case ast.Call(ast.Name("constant" | "polynomial" as op), [operand, payload]):
            return node(op, tree(operand), payload=ast.literal_eval(payload))
        case ast.Call(ast.Name(name), operands):
            return node(name, *map(tree, operands))


def program(*texts):
    return Program(tuple(map(tree, texts)))


def source_of_programs(value, slope="1", *, backend, from_output=None, parameters=(), notes=()):
    """A module with the squared error, whatever `slope` has to do with `value`."""
    pytest.importorskip(backend)
    parameters = dict(parameters)
    notes = {tree(text): note for text, note in dict(notes).items()}
    written = Plan(
        value=Program((tree(value),), notes),
        value_and_slope=Program((tree(value), tree(slope)), notes),
        from_output=from_output and program(from_output),
        error=program("(t - y) ** 2 / 2"),
        delta=program("(y - t) * slope"),
        parameter_slopes=program(*(f"h * {name}" for name in parameters)),
        parameter_deltas=program(*(f"(y - t) * dy_d{name}" for name in parameters)),
        pullback=None,
    )
    return render(
        written, backend=backend, docstring="Test.", parameters=parameters, learnable=[*parameters]
    )


@cache
def source_of(activation, loss="squared", *, backend="numpy", **params):
    pytest.importorskip(backend)
    rule = delta_rule(activation, loss=loss, params=params)
    return render(
        plan(rule),
        backend=backend,
        docstring="Test.\n\nOf more than one line.",
        parameters=rule.parameters,
        learnable=list(rule.activation.parameters),
    )


@cache
def run(source):
    """The module, in memory. Tests share it, so that numba compiles it once."""
    module = ModuleType("emitted")
    exec(compile(source, "<emitted>", "exec"), vars(module))
    return module


def module_of(activation, loss="squared", **options):
    return run(source_of(activation, loss, **options))
