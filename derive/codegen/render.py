"""A plan in, the source of a standalone module out."""

import re
from collections.abc import Mapping, Sequence
from functools import cache

from jinja2 import Environment

from derive import templating
from derive.codegen.approximation import APPROXIMATIONS, coefficients
from derive.codegen.backends import installed_backend
from derive.codegen.kernels import Mathematics
from derive.codegen.naming import fresh
from derive.codegen.printing import float_text
from derive.codegen.wrapping import wrapped
from derive.errors import DeriveError
from derive.numerics.program import Plan


def render(
    plan: Plan,
    *,
    backend: str,
    docstring: str,
    parameters: Mapping[str, float],
    learnable: Sequence[str],
) -> str:
    """The module's source.

    `parameters` holds every default: first the activation's, which `learnable` names, then the
    loss's. `docstring` must be safe between triple quotes.
    """
    chosen = installed_backend(backend)
    for name in parameters:
        if name.startswith("_"):
            raise DeriveError(f"rename the parameter {name}: a module keeps such names for itself")
    mathematics = Mathematics(plan, chosen, list(parameters), learnable)
    code = "\n".join(
        line
        for kernel in mathematics.kernels.values()
        for part in (kernel, *(stage for _, stage in kernel.stages))
        for line in part.lines
        if not line.startswith("#")
    )
    template = _environment().get_template(f"modules/{chosen.name}.jinja")
    return template.render(
        docstring=docstring.strip(),
        constants=mathematics.constants,
        kernels=mathematics.kernels,
        calls=_names_called(code),
        defaults={name: float_text(value) for name, value in parameters.items()},
        parameters=list(parameters),
        learnable=list(learnable),
        layer_wide=plan.value_and_slope is None,
        local=lambda name: fresh(name, parameters),
    )


def _names_called(code: str) -> set[str]:
    return set(re.findall(r"([\w.]+)\(", code))


@cache
def _environment() -> Environment:
    environment = templating.environment()
    environment.filters.update(wrapped=wrapped, names_called=_names_called, number=float_text)
    environment.globals.update(approximations=APPROXIMATIONS, coefficients=coefficients)
    return environment
