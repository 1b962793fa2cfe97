"""The stages, called in order.

text  -> Reading      formula     parsed, never evaluated
      -> DeltaRule    calculus    derived, with every step recorded
      -> Plan         numerics    programs that are accurate in floating point
      -> Module       codegen     source that has been run and checked
DeltaRule -> lesson   teaching
"""

from os import PathLike
from pathlib import Path
from types import ModuleType

from derive.calculus.rule import DeltaRule, delta_rule
from derive.codegen.module import build, in_memory, write


def generate(
    rule: DeltaRule | str,
    out: str | PathLike[str] = "generated",
    backend: str = "numpy",
    *,
    force: bool = False,
) -> Path:
    """Write the rule's checked module into a folder, and return its path."""
    (path,) = write([build(_as_rule(rule), backend)], Path(out), force)
    return path


def load(rule: DeltaRule | str, backend: str = "numpy") -> ModuleType:
    """The module that `generate` would write, in memory."""
    module = build(_as_rule(rule), backend)
    # torch.compile finds a function's globals by importing its module.
    return in_memory(module.file_name, module.source, importable=backend == "torch")


def _as_rule(rule: DeltaRule | str) -> DeltaRule:
    return rule if isinstance(rule, DeltaRule) else delta_rule(rule)
