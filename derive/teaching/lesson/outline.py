"""The order of the argument."""

from derive.calculus.properties import properties_of
from derive.calculus.rule import DeltaRule
from derive.formula.symbols import h
from derive.teaching.document import Document
from derive.teaching.lesson import chain_rule, layer, plots, update, worked
from derive.teaching.lesson.descent import Example, Learner
from derive.teaching.lesson.experiment import experiment
from derive.teaching.lesson.graph import write_properties
from derive.teaching.lesson.neuron import Neuron
from derive.teaching.lesson.rewriting import write_rewriting
from derive.teaching.lesson.slope import write_slope
from derive.teaching.lesson.symmetry import write_symmetry
from derive.teaching.terms import H, Y, equals, g, partial
from derive.teaching.writer import Writer


def lesson(title: str, neuron: Neuron, rule: DeltaRule, example: Example | None) -> Document:
    writer = Writer(neuron.notation)
    _write_derivation(writer, neuron, rule)
    learner = Learner(neuron, rule)
    found = properties_of(rule.formula, rule.shape, neuron.point) if rule.shape else None
    writer.section("The update")
    update.write_descent(writer, neuron)
    update.write_update(writer, neuron, rule)
    shown = example or plots.demonstration(learner, found)
    if shown and not example:
        plots.draw_descent(writer, learner, shown, found, is_told=False)
    if example:
        writer.section("One update in numbers")
        writer.say("Take {numbers}", numbers=worked.givens(neuron, example))
        worked.write_worked_update(writer, learner, example)
        plots.draw_descent(writer, learner, example, found, is_told=True)
    if found:
        writer.section("Properties of the activation")
        plots.draw_activation(writer, learner, found)
        write_properties(writer, neuron, found)
        write_symmetry(writer, neuron, rule.output_form)
    writer.section("The rule")
    update.write_rule(writer, neuron, rule)
    return Document(title, writer.sections, experiment(neuron, rule, shown) if shown else ())


def _write_derivation(writer: Writer, neuron: Neuron, rule: DeltaRule) -> None:
    of = neuron.notation.of
    writer.section("The neuron and its error" if rule.shape else "The layer and its error")
    chain_rule.write_definitions(writer, neuron)
    writer.section("The chain rule")
    chain_rule.write_chain_rule(writer, neuron)
    writer.section("First factor: how the error depends on the output")
    chain_rule.write_error_factor(writer, neuron, rule)
    writer.section("Second factor: how the output depends on the net input")
    if rule.jacobian:
        layer.write_jacobian(writer, neuron, rule.jacobian)
        plots.draw_layer(writer, Learner(neuron, rule))
    else:
        slope = equals(partial(of(Y), of(H)), g(of(H), 1))
        writer.say("This is the slope of the activation, {fact}.", fact=slope)
        write_slope(writer, neuron)
        if rule.derivative.has(h):
            _write_in_output(writer, neuron, rule)
    writer.section("Third factor: how the net input depends on the weight")
    chain_rule.write_input_factor(writer, neuron, rule)
    if rule.jacobian:
        writer.section("The sum over the outputs")
        layer.write_sum_over_outputs(writer, neuron, rule)
    elif update.cancels(rule):
        writer.section("The loss cancels the slope")
        update.write_cancellation(writer, neuron, rule)
    writer.section("The gradient")
    update.write_gradient(writer, neuron, rule)


def _write_in_output(writer: Writer, neuron: Neuron, rule: DeltaRule) -> None:
    if rule.output:
        writer.section("The slope in terms of the output")
        writer.say(
            "The output {y} is already known when the slope is needed, so it pays to write the "
            "slope in terms of {y} alone.",
            y=Y,
        )
    else:
        writer.section("Does the output give the slope?")
    write_rewriting(writer, neuron, rule)
