"""Programs for layer-wide activations, scaled by the layer's peak so that nothing overflows."""

from functools import partial

import sympy as sp

from derive.calculus import layer
from derive.calculus.algebra import everywhere, factored, linear_parts, merged_powers, shortest
from derive.calculus.differentiate import derivative
from derive.calculus.layer import summed, upstream
from derive.calculus.pieces import pieces, slope_of
from derive.calculus.rule import DeltaRule
from derive.formula.special import Peak, Total
from derive.formula.symbols import h, real_symbol, y
from derive.formula.tree import Node, node, rebuild, symbol
from derive.numerics.lowering import lowered
from derive.numerics.program import Plan, Program
from derive.numerics.rules import rewritten

_PEAK = real_symbol("_peak")
_SCALE = sp.Symbol("_scale", positive=True)


def _kinked_slope(expression: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return slope_of(pieces(expression, variable), variable)


def _pulled_out(part: sp.Expr) -> sp.Expr:
    """The peak taken out of sums, roots and logarithms, so that it can cancel."""
    if isinstance(part, sp.exp) and part.has(_PEAK):
        shift, rest = sp.expand_mul(part.args[0]).as_independent(h, as_Add=True)
        return sp.exp(shift) * sp.exp(rest)
    if isinstance(part, Total):
        return summed(factored(part.args[0]))
    if isinstance(part, sp.log):
        factors = [f.as_base_exp() for f in sp.Mul.make_args(factored(part.args[0]))]
        if all(base.is_positive for base, _ in factors):
            return sp.Add(*(exponent * sp.log(base) for base, exponent in factors))
    if part.is_Pow and not part.exp.is_Integer:
        return factored(part.base) ** part.exp
    return part


class _Scaling:
    """h in terms of a bounded stand-in, also called h, and the layer's peak."""

    def __init__(self, formula: sp.Expr) -> None:
        inside = (
            e.args[0]
            for total in sp.ordered(formula.atoms(Total))
            for e in sp.ordered(total.atoms(sp.exp))
        )
        rate = next(
            (line[1] for u in inside if (line := linear_parts(u, h)) and line[1] != 0), None
        )
        self.net_input, self.meanings, self.notes = h, {}, {}
        if rate is not None:
            peak = lowered(Peak(rate * h))
            self.net_input = (h + _PEAK) / rate
            self.meanings = {
                symbol("h"): node("sub", lowered(rate * h), peak),
                symbol("_peak"): peak,
            }
            note = "Shifted so that the largest exponent is 0."
        else:
            peak = lowered(Peak(sp.Abs(h)))
            self.net_input = h * _SCALE
            self.meanings = {symbol("h"): node("div", symbol("h"), peak), symbol("_scale"): peak}
            note = "Scaled so that the largest magnitude is 1."
            if self.cancelled(formula).has(_SCALE):
                self.net_input, self.meanings = h, {}
        self.notes = {tree: note for name, tree in self.meanings.items() if name is symbol("h")}

    def cancelled(self, expression: sp.Expr) -> sp.Expr:
        moved = everywhere(expression.xreplace({h: self.net_input}), _pulled_out)
        if not moved.has(_PEAK, _SCALE):
            return moved
        return min(moved, factored(moved), key=lambda form: form.count(_PEAK) + form.count(_SCALE))

    def tree(self, expression: sp.Expr) -> Node:
        form = expression if self.net_input == h else self.cancelled(expression)
        form = everywhere(
            rewritten(form).expression, lambda part: shortest(part, merged_powers(part))
        )
        return rebuild(lowered(form), lambda part: self.meanings.get(part, part))

    def program(self, *expressions: sp.Expr) -> Program:
        return Program(tuple(map(self.tree, expressions)), self.notes)


def layer_plan(rule: DeltaRule) -> Plan:
    assert rule.jacobian is not None
    formula, scaling = rule.formula, _Scaling(rule.formula)
    is_smooth = not formula.has(sp.Abs, sp.sign, sp.Max, sp.Min, sp.Piecewise)
    slope = derivative if is_smooth else _kinked_slope
    times = (
        rule.jacobian.times
        if is_smooth
        else partial(layer.pullback, expression=formula, slope=slope)
    )

    def from_h(expression: sp.Expr) -> sp.Expr:
        """y may have underflowed to 0, where its logarithm has not."""
        return expression.xreplace({sp.log(y): sp.log(formula)})

    def by_parameters(vector: sp.Expr) -> list[sp.Expr]:
        symbols = map(real_symbol, rule.activation.parameters)
        rates = (factored(layer.by_parameter(formula, p, slope) / formula) for p in symbols)
        is_positive = formula.is_positive
        return [
            factored(vector * y) * r if is_positive else vector * factored(r * formula)
            for r in rates
        ]

    loss_slope = rule.loss_slope
    if rule.loss.formula.has(sp.Abs, sp.Max, sp.Min, sp.Piecewise):
        loss_slope = _kinked_slope(rule.loss.formula, y)
    delta = times(loss_slope)
    delta = sp.Add(
        *(shortest(term, factored(term, grouped=True)) for term in sp.Add.make_args(delta))
    )
    return Plan(
        value=scaling.program(formula),
        value_and_slope=None,
        from_output=None,
        error=scaling.program(from_h(rule.loss.formula)),
        delta=scaling.program(from_h(delta)),
        parameter_slopes=Program(()),
        parameter_deltas=scaling.program(*map(from_h, by_parameters(loss_slope))),
        pullback=scaling.program(times(upstream), *by_parameters(upstream)),
    )
