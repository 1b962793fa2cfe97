"""A catalogue activation as a library means it, where that differs from the catalogue."""

from collections.abc import Set
from dataclasses import replace

import sympy as sp

from derive.formula import catalogue
from derive.formula.building import Unusable
from derive.formula.catalogue import Entry

TORCH = frozenset({"torch", "F", "functional"})
_JAX = frozenset({"jax", "jnp", "lax"})
_KERAS = frozenset({"tf", "keras", "K", "ops", "activations"})
_NUMPY = frozenset({"np", "numpy", "scipy", "special"})
ARRAYS = _NUMPY | TORCH | _JAX | _KERAS


def variant(named: Entry, prefixes: Set[str], keywords: dict[str, sp.Basic]) -> Entry:
    """`prefixes` stood before the name. A keyword that picks the variant is used up."""
    match named.name:
        case "sinc" if prefixes & ARRAYS:
            return replace(named, formula="sin(pi*h)/(pi*h)")
        case "celu" if prefixes - {"self"}:
            return replace(named, defaults={"a": 1.0})
        case "leaky_relu" if prefixes & _KERAS:
            return replace(named, defaults={"a": 0.2})
        case "hard_sigmoid" if prefixes & _KERAS:
            raise Unusable(
                "this is ambiguous: write clip(h/5+1/2, 0, 1) for Keras 2, "
                "or hard_sigmoid(h) for Keras 3"
            )
        case "l2_normalize" if prefixes & _JAX:
            raise Unusable("JAX's normalize standardises: write it out with mean(...)")
        case "hard_tanh":
            bounds = {"min_val": -1.0, "max_val": 1.0}
            return replace(named, formula="max(min_val, min(max_val, h))", defaults=bounds)
        case "gelu":
            if prefixes == {"nn"} and "approximate" not in keywords:
                raise Unusable("this is ambiguous: write gelu(h), or gelu_tanh(h) for Flax's")
            is_tanh = keywords.pop("approximate", sp.true if prefixes & _JAX else sp.false)
            if is_tanh not in (sp.true, sp.false):
                raise Unusable("approximate is 'tanh', 'none', True or False")
            return (is_tanh and catalogue.find(catalogue.ACTIVATIONS, "gelu_tanh")) or named
    return named
