"""A plan as the private functions and the constants that hold a module's mathematics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement

from derive.codegen.backends import Backend
from derive.codegen.naming import constant_name, fresh, role
from derive.codegen.printing import REDUCTIONS, float_text
from derive.codegen.statements import Body, comment, operations
from derive.codegen.wrapping import LINE_LENGTH
from derive.formula.printing import PythonPrinter
from derive.formula.tree import Node, symbol_names
from derive.numerics.program import Plan, Program

_LONGEST_LABEL = 30  # two long parameter names would fill a line


@dataclass(frozen=True)
class Kernel:
    """A function `name(*inputs, *parameters)`. It returns a tuple only if it has several labels."""

    name: str
    summary: str
    inputs: tuple[str, ...]
    parameters: tuple[str, ...]
    labels: tuple[str, ...]
    lines: tuple[str, ...] = ()
    # On scalars, each sum or peak is an input, which a stage computes: (op, its operand's kernel).
    stages: tuple[tuple[str, "Kernel"], ...] = ()


def _heads(learnable: tuple[str, ...], parameters: tuple[str, ...]) -> dict[str, Kernel]:
    """The signature for each program of a plan, in the order of printing."""
    dy, de = (tuple(f"{of}_d{name}" for name in learnable) for of in ("dy", "de"))
    h, ht, up = ("h",), ("h", "t"), ("h", "upstream")
    pairs = combinations_with_replacement((*h, *learnable), 2)
    d2y = tuple(f"d2y_d{a}2" if a == b else f"d2y_d{a}_d{b}" for a, b in pairs)
    d2y = tuple(label if len(label) <= _LONGEST_LABEL else "d2y" for label in d2y)
    heads = (
        Kernel("_value", "y = g(h).", h, learnable, ("y",)),
        Kernel("_value_and_slope", "y = g(h), and g'(h).", h, learnable, ("y", "slope")),
        Kernel("_from_output", "g' in terms of y.", ("y",), learnable, ("slope",)),
        Kernel("_error", "Each unit's term of E.", ht, parameters, ("error",)),
        Kernel("_delta", "dE/dh.", ht, parameters, ("de_dh",)),
        Kernel("_parameter_slopes", "dy/dp for each parameter p.", h, learnable, dy),
        Kernel("_second_derivatives", "Every second derivative of y.", h, learnable, d2y),
        Kernel("_parameter_deltas", "Each unit's term of each dE/dp.", ht, parameters, de),
        Kernel("_pullback", "From dE/dy: dE/dh, and each dE/dp.", up, learnable, ("de_dh", *de)),
    )
    return {head.name.removeprefix("_"): head for head in heads}


class Mathematics:
    """The `kernels` that a back end calls, by their field of the plan, and their `constants`."""

    def __init__(
        self, plan: Plan, backend: Backend, parameters: Sequence[str], learnable: Sequence[str]
    ) -> None:
        self._plan, self._backend = plan, backend
        self._heads = _heads(tuple(learnable), tuple(parameters))
        self._parameters = frozenset(parameters)
        programs = self._needed_programs()
        self._constants: dict[Node, str] = {}
        for program in programs.values():
            self._name_constants(program)
        self.constants = [line for item in self._constants.items() for line in _definition(*item)]
        self.kernels = {
            field: self._kernel(self._heads[field], program) for field, program in programs.items()
        }

    def _needed_programs(self) -> dict[str, Program]:
        present = {
            field: program
            for field in self._heads
            if (program := getattr(self._plan, field)) and program.results
        }
        needed = {field for field in present if field in self._backend.programs}
        for field in list(needed):
            needed.update(self._sources(self._heads[field], present[field]))
        return {field: program for field, program in present.items() if field in needed}

    def _name_constants(self, program: Program) -> None:
        for tree in operations(program.results):
            if tree.op in ("constant", "polynomial") and tree not in self._constants:
                twins = (
                    name
                    for other, name in self._constants.items()
                    if tree.op == other.op == "polynomial" and other.payload == tree.payload
                )
                taken = {*self._parameters, *self._constants.values()}
                self._constants[tree] = next(twins, None) or fresh(constant_name(tree), taken)

    def _sources(self, head: Kernel, program: Program) -> list[str]:
        """The other programs whose results this one reads."""
        read = symbol_names(program.results) - {*head.inputs, *self._parameters}
        sources = ["value_and_slope"] if "slope" in read else ["value"] if "y" in read else []
        return sources + ["parameter_slopes"] * bool(read - {"y", "slope"})

    def _kernel(self, head: Kernel, program: Program) -> Kernel:
        read = symbol_names(program.results)
        sources = [self._heads[field] for field in self._sources(head, program)]
        if self._backend.bridge:
            # Autodiff must see y and the slope as derived results, so the caller supplies them.
            borrowed = [label for source in sources for label in source.labels if label in read]
            return self._with_body(replace(head, inputs=(*head.inputs, *borrowed)), program, {})
        if self._backend.scalar and self._plan.pullback:
            inputs = (*head.inputs, "y") if sources else head.inputs
            return self._in_stages(replace(head, inputs=inputs), program)
        calls = [
            ", ".join(label if label in read else "_" for label in source.labels)
            + f" = {source.name}({', '.join(source.inputs + source.parameters)})"
            for source in sources
        ]
        return self._with_body(head, program, {}, calls)

    def _in_stages(self, head: Kernel, program: Program) -> Kernel:
        given: dict[Node, str] = {}
        stages = []
        for tree in operations(program.results):
            if tree.op in REDUCTIONS:
                name = fresh(role(tree, (), {}), {*self._parameters, *given.values()})
                summary = f"A unit's share in `{name}` of {head.name}."
                stage = replace(head, name=f"{head.name}_{name}", summary=summary, labels=(name,))
                operand = Program(tree.args, program.notes)
                stages.append((tree.op, self._with_body(stage, operand, given)))
                given[tree] = name
        return replace(self._with_body(head, program, given), stages=tuple(stages))

    def _with_body(
        self, head: Kernel, program: Program, given: Mapping[Node, str], calls: Sequence[str] = ()
    ) -> Kernel:
        read = [given[tree] for tree in operations(program.results, given) if tree in given]
        printer_for = partial(
            self._backend.printer, head.inputs[0], self._parameters, self._constants
        )
        taken = {*head.inputs, *self._parameters, *symbol_names(program.results)}
        lines = Body(program, head.labels, printer_for, taken, given).lines()
        lines = [*printer_for({}).preamble(lines), *calls, *lines]
        return replace(head, inputs=(*head.inputs, *read), lines=tuple(lines))


def _definition(tree: Node, name: str) -> list[str]:
    if tree.op == "polynomial":
        values = ", ".join(map(float_text, tree.payload))
        return [f"{name} = ({values}{',' * (len(tree.payload) == 1)})"]
    statement, exact = f"{name} = {float_text(tree.payload)}", PythonPrinter().text(tree.args[0])
    if len(inline := f"{statement}  # {exact}") <= LINE_LENGTH:
        return [inline]
    return [*comment(exact, LINE_LENGTH), statement]
