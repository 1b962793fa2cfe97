"""The back ends. Each is a printer, and the template of its name in templates/modules."""

from dataclasses import dataclass
from importlib.util import find_spec

from derive.codegen.printing import ArrayPrinter, ScalarPrinter
from derive.errors import DeriveError


@dataclass(frozen=True)
class Backend:
    name: str  # also the package that its modules import, and the extra that installs it
    printer: type[ArrayPrinter]
    programs: tuple[str, ...]  # the fields of a Plan that its template calls
    scalar: bool = False  # whether a kernel sees one unit, so that a sum needs a pass of its own


_LEARNING = ("value", "value_and_slope", "from_output", "error", "delta", "parameter_deltas")

BACKENDS = {
    backend.name: backend
    for backend in (
        Backend("numpy", ArrayPrinter, _LEARNING),
        Backend("numba", ScalarPrinter, _LEARNING, scalar=True),
    )
}


def installed_backend(name: str) -> Backend:
    """The back end of this name, provided that its modules can run here."""
    if name not in BACKENDS:
        raise DeriveError(f"there is no back end {name!r}; choose from {', '.join(BACKENDS)}")
    if find_spec(name) is None:
        raise DeriveError(
            f"the {name} back end needs the package {name}: pip install 'delta-derive[{name}]'"
        )
    return BACKENDS[name]
