"""What the numerics hand to every back end."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from derive.formula.tree import Node


@dataclass(frozen=True)
class Program:
    """Results to compute in exactly the order of operations given.

    Both sides of a `where` may be evaluated, and the unused one may overflow or be NaN.
    `notes` says, for some nodes, why they depart from the textbook form.
    """

    results: tuple[Node, ...]
    notes: Mapping[Node, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """Every program of one module. Each may read the parameters, by name.

    `error`, `delta` and `parameter_deltas` read `h` and `t`. They may also read `y` and `slope`,
    the results of `value_and_slope`, and `dy_d<name>`, those of `parameter_slopes`.
    """

    # h -> y
    value: Program
    # h -> y, slope; None for a layer-wide activation
    value_and_slope: Program | None
    # y -> slope; None where y does not determine it
    from_output: Program | None
    # -> each unit's term of E
    error: Program
    # -> dE/dh
    delta: Program
    # h -> dy/dp for each parameter of the activation, in order; no results if layer-wide
    parameter_slopes: Program
    # -> each unit's term of dE/dp for each parameter of the activation, in order
    parameter_deltas: Program
    # h, upstream (dE/dy) -> dE/dh, then each unit's term of each dE/dp; only if layer-wide
    pullback: Program | None
    # h -> d2y/(da db) for each pair of h and the activation's parameters; only if asked for
    second_derivatives: Program | None = None
