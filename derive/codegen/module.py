"""A rule made into a checked module, and that module put on disk or in memory."""

import linecache
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.util import cache_from_source
from pathlib import Path
from types import ModuleType

from derive import files
from derive.calculus.rule import DeltaRule
from derive.codegen.accuracy import Accuracy, measure
from derive.codegen.backends import installed_backend
from derive.codegen.differences import check_gradients
from derive.codegen.header import Recipe, docstring, file_name, with_header
from derive.codegen.render import render
from derive.errors import DeriveError
from derive.formula.limits import bounded
from derive.numerics.plan import plan, second_derivatives


@dataclass(frozen=True)
class Module:
    file_name: str
    source: str
    gradient_gap: float  # the worst, relative to finite differences
    accuracy: Accuracy


def defaults_of(rule: DeltaRule) -> dict[str, float]:
    if missing := [name for name, value in rule.parameters.items() if value is None]:
        flags = " ".join(f"--param {name.rstrip('_')}=VALUE" for name in missing)
        raise DeriveError(f"each parameter needs a default: add {flags} (in Python, params=)")
    return {name: value for name, value in rule.parameters.items() if value is not None}


def build(rule: DeltaRule, backend: str) -> Module:
    """Raises CheckError unless the emitted source, when run, has the right gradient."""
    defaults, name = defaults_of(rule), file_name(rule, backend)
    chosen, learnable = installed_backend(backend), list(rule.activation.parameters)
    with bounded():
        programs = plan(rule)
    if "second_derivatives" in chosen.programs and rule.shape:
        with bounded():
            programs = replace(programs, second_derivatives=second_derivatives(rule))

    def source(faults: Sequence[str]) -> str:
        text = render(
            programs,
            backend=backend,
            docstring=docstring(rule, faults),
            parameters=defaults,
            learnable=learnable,
        )
        return with_header(
            text, Recipe(rule.activation.source, rule.loss.source, defaults, backend)
        )

    text = source(())
    emitted = in_memory(name, text)
    running = chosen.bridge(emitted, learnable) if chosen.bridge else emitted
    gap, accuracy = check_gradients(running, rule), measure(running, rule)
    return Module(name, source(accuracy.faults) if accuracy.faults else text, gap, accuracy)


def in_memory(name: str, source: str, importable: bool = False) -> ModuleType:
    """Runs source that derive has just emitted, never a file or typed text."""
    module = ModuleType(name.removesuffix(".py"))
    if importable:  # under a name of its own, so that it hides no file
        module.__name__ += f"_{id(module):x}"
        sys.modules[module.__name__] = module
    label = f"<derive {name} {id(module):x}>"
    linecache.cache[label] = (len(source), None, source.splitlines(keepends=True), label)
    exec(compile(source, label, "exec"), module.__dict__)
    return module


def write(modules: Sequence[Module], folder: Path, force: bool) -> list[Path]:
    """Every refusal comes before the first write."""
    paths = [folder / module.file_name for module in modules]
    sources: dict[Path, str] = {}
    try:
        for path, module in zip(paths, modules, strict=True):
            if sources.setdefault(path, module.source) != module.source:
                raise DeriveError(f"two different activations would both be written to {path}")
            if path.is_dir():
                raise DeriveError(f"cannot write {path}: it is a folder")
            if not force:
                files.refuse_to_lose(path)
        folder.mkdir(parents=True, exist_ok=True)
        if not (marker := folder / "__init__.py").exists():
            marker.touch()
        for path, source in sources.items():
            files.write_atomically(path, source)
            # Python trusts bytecode if the size and the second of writing are unchanged.
            Path(cache_from_source(str(path))).unlink(missing_ok=True)
    except OSError as error:
        raise DeriveError(f"cannot write to {folder}: {error.strerror}") from None
    return paths
