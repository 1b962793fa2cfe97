# Written by derive, format 1. Once edited, it is replaced only with --force.
# derive checksum 8adcc1a3dd629043
# recipe: {"activation": "elu", "loss": "squared", "params": {"a": 1.0}, "backend": "numpy"}
"""Delta rule for the elu activation.

    y = g(h) = h if h > 0 else a * (exp(h) - 1)
    g'(h)    = 1 if h > 0 else a * exp(h)
    g' in y  = 1 if y > 0 else y + a
    E        = (t - y) ** 2 / 2
    dE/dw    = (y - t) * (1 if y > 0 else y + a) * x

Here h = w · x, and E is summed over the units.
By default, a = 1.0.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[Any]
Parameters = tuple[Any, ...]
Reduction = Literal["sum", "mean"]

# Overflow in a side that is then discarded is no fault, and NaN is reported by being returned.
_quietly = np.errstate(all="ignore")


def _value(h: Array, a: float) -> Array:
    """y = g(h)."""
    # Avoids exp(u) - 1, which cancels.
    when_negative = a * np.expm1(h)
    return _where(h > 0, h, when_negative)


def _value_and_slope(h: Array, a: float) -> tuple[Array, Array]:
    """y = g(h), and g'(h)."""
    positive = h > 0
    # Avoids exp(u) - 1, which cancels.
    when_negative = a * np.expm1(h)
    y = _where(positive, h, when_negative)
    when_negative_2 = _where(h < 0, a * np.exp(h), np.minimum(1, np.maximum(0, a)))
    # At the kink, the slope of least magnitude between the two sides'.
    when_defined = _where(positive, 1, when_negative_2)
    slope = _where(np.isnan(h), h, when_defined)
    return y, slope


def _slope(h: Array, *parameters: float) -> Array:
    return _value_and_slope(h, *parameters)[1]


def _from_output(y: Array, a: float) -> Array:
    """g' in terms of y."""
    return _where(y == 0, np.minimum(1, np.maximum(0, a)), _where(y > 0, 1, y + a))


def _error(h: Array, t: Array, a: float) -> Array:
    """Each unit's term of E."""
    y = _value(h, a)
    return (t - y) ** 2 / 2


def _delta(h: Array, t: Array, a: float) -> Array:
    """dE/dh."""
    y, slope = _value_and_slope(h, a)
    return (y - t) * slope


def _parameter_slopes(h: Array, a: float) -> Array:
    """dy/dp for each parameter p."""
    # Avoids exp(u) - 1, which cancels.
    exp_minus_one = np.expm1(h)
    return _where(h > 0, 0, exp_minus_one)


def _parameter_deltas(h: Array, t: Array, a: float) -> Array:
    """Each unit's term of each dE/dp."""
    y = _value(h, a)
    dy_da = _parameter_slopes(h, a)
    return (y - t) * dy_da


@_quietly
def activation(h: ArrayLike, *, a: float = 1.0) -> Array:
    """The output y = g(h)."""
    return _evaluate(_value, (a,), _floats("h", h))


@_quietly
def derivative(h: ArrayLike, *, a: float = 1.0) -> Array:
    """The slope g'(h)."""
    return _evaluate(_slope, (a,), _floats("h", h))


@_quietly
def value_and_derivative(h: ArrayLike, *, a: float = 1.0) -> tuple[Array, Array]:
    """g(h) and g'(h), sharing the work."""
    y, slope = _evaluate(_value_and_slope, (a,), _floats("h", h), count=2)
    return y, slope


@_quietly
def derivative_from_output(y: ArrayLike, *, a: float = 1.0) -> Array:
    """g' in terms of y. Where y saturates it has lost digits that `derivative` keeps."""
    _require_slope_from_output(a)
    return _evaluate(_from_output, (a,), _floats("y", y))


@_quietly
def delta(h: ArrayLike, t: ArrayLike, *, a: float = 1.0) -> Array:
    """dE/dh, for targets t shaped like h."""
    h = _floats("h", h)
    return _evaluate(_delta, (a,), h, _targets(t, h.shape, "h"))


# The learning rule. w is (d,) for one neuron or (m, d) for a layer, x is (d,) or (n, d), and
# t is shaped like x @ w.T. With bias=True, w[..., 0] weighs a constant input of 1.


@_quietly
def predict(w: ArrayLike, x: ArrayLike, *, bias: bool = False, a: float = 1.0) -> Array:
    """The output y = g(w · x)."""
    return _outputs(*_weights_and_inputs(w, x, bias), bias, (a,))


@_quietly
def loss(
    w: ArrayLike,
    x: ArrayLike,
    t: ArrayLike,
    *,
    bias: bool = False,
    reduction: Reduction = "sum",
    a: float = 1.0,
) -> np.floating[Any]:
    """The error E."""
    return _reduce(_loss, *_checked(w, x, t, bias), bias, reduction, (a,))


@_quietly
def gradient(
    w: ArrayLike,
    x: ArrayLike,
    t: ArrayLike,
    *,
    bias: bool = False,
    reduction: Reduction = "sum",
    a: float = 1.0,
) -> Array:
    """dE/dw, shaped like w."""
    w, x, t = _checked(w, x, t, bias)
    return _reduce(_gradient, w, x, t, bias, reduction, (a,))


@_quietly
def parameter_gradient(
    w: ArrayLike,
    x: ArrayLike,
    t: ArrayLike,
    *,
    bias: bool = False,
    reduction: Reduction = "sum",
    a: float = 1.0,
) -> dict[str, np.floating[Any]]:
    """dE/dp for each parameter p of the activation."""
    totals = _reduce(_parameter_gradient, *_checked(w, x, t, bias), bias, reduction, (a,))
    return {"a": totals[0]}


@_quietly
def update(
    w: ArrayLike,
    x: ArrayLike,
    t: ArrayLike,
    lr: float,
    *,
    bias: bool = False,
    reduction: Reduction = "sum",
    a: float = 1.0,
) -> Array:
    """The weights after one step of descent, as a new array."""
    w, x, t = _checked(w, x, t, bias)
    de_dw = _reduce(_gradient, w, x, t, bias, reduction, (a,))
    return w - _number(lr, w) * de_dw


def train(
    w: ArrayLike,
    x: ArrayLike,
    t: ArrayLike,
    lr: float,
    *,
    epochs: int = 1,
    batch_size: int | None = 1,
    shuffle: bool = False,
    rng: int | np.random.Generator | None = None,
    on_epoch: Callable[[int, Array, np.floating[Any]], object] | None = None,
    bias: bool = False,
    reduction: Reduction = "sum",
    a: float = 1.0,
) -> Array:
    """The weights after online (batch_size=1), mini-batch or full-batch (None) descent.

    `rng` seeds the shuffling. `on_epoch(epoch, w, loss)` follows each epoch, counting from 1.
    """
    w, x, t = _checked(w, x, t, bias)
    _check_schedule(epochs, batch_size, reduction)
    if x.ndim == 1:
        x, t = x[None], t[None]
    w, rng = w.copy(), np.random.default_rng(rng) if shuffle else None
    parameters = (a,)
    for epoch in range(1, epochs + 1):
        order = range(len(x)) if rng is None else rng.permutation(len(x))
        _epoch(w, x, t, lr, order, batch_size or len(x) or 1, bias, reduction, parameters)
        if not np.isfinite(w).all():
            raise _divergence(epoch, x, t, lr, parameters)
        if on_epoch is not None:
            error = _quietly(_reduce)(_loss, w, x, t, bias, reduction, parameters)
            on_epoch(epoch, w.copy(), error)
    return w


def _net_input(w: Array, x: Array, bias: bool) -> Array:
    """h = w · x."""
    return x @ w[..., 1:].T + w[..., 0] if bias else x.dot(w.T)


def _gradient(w: Array, x: Array, t: Array, bias: bool, parameters: Parameters) -> Array:
    """The delta rule: dE/dw = dE/dh * x, summed over the samples."""
    h = _net_input(w, x, bias)
    de_dh = _delta(h, t, *parameters) if x.ndim == 1 else _evaluate(_delta, parameters, h, t)
    return _times_inputs(de_dh, x, bias)


def _times_inputs(de_dh: Array, x: Array, bias: bool) -> Array:
    if x.ndim == 2:
        de_dw = de_dh.T @ x
        de_dbias = np.ones(len(x), x.dtype) @ de_dh if bias else de_dh
    else:
        de_dw, de_dbias = de_dh[:, None] * x if de_dh.ndim else de_dh * x, de_dh
    return np.concatenate((de_dbias[..., None], de_dw), axis=-1) if bias else de_dw


def _loss(w: Array, x: Array, t: Array, bias: bool, parameters: Parameters) -> Any:
    return _evaluate(_error, parameters, _net_input(w, x, bias), t).sum()


def _parameter_gradient(w: Array, x: Array, t: Array, bias: bool, parameters: Parameters) -> Array:
    h = _net_input(w, x, bias)
    terms = _evaluate(_parameter_deltas, parameters, h, t, count=1)
    return terms.reshape(1, h.size).sum(axis=1)


def _descend(
    w: Array,
    x: Array,
    t: Array,
    lr: float,
    batch_size: int,
    bias: bool,
    mean: bool,
    parameters: Parameters,
) -> None:
    """A step for each batch of a block, changing w in place."""
    for start in range(0, len(x), batch_size):
        batch = start if batch_size == 1 else slice(start, start + batch_size)
        rate = lr / min(batch_size, len(x) - start) if mean else lr
        w -= rate * _gradient(w, x[batch], t[batch], bias, parameters)


# Samples are taken a block at a time, so memory stays bounded and x is never copied whole.


def _block_rows(w: Array) -> int:
    """Few enough samples to stay in cache, yet enough to outweigh a pass over w."""
    return max(2**19 // max(1, *w.shape), min(2048, 8 * min(np.atleast_2d(w).shape)), 1)


def _blocks(w: Array, order: range | Array, size: int, *arrays: Array) -> Iterator[list[Array]]:
    """These rows of each array, `size` at a time, contiguous and in w's width."""
    for start in range(0, len(order), size):
        rows = order[start : start + size]
        index = slice(rows.start, rows.stop) if isinstance(rows, range) else rows
        yield [np.ascontiguousarray(array[index], w.dtype) for array in arrays]


def _outputs(w: Array, x: Array, bias: bool, parameters: Parameters) -> Array:
    if x.ndim == 1:
        h = _net_input(w, np.ascontiguousarray(x, w.dtype), bias)
        return _evaluate(_value, parameters, h)
    y, size = np.empty(x.shape[:1] + w.shape[:-1], w.dtype), _block_rows(w)
    for index, (block,) in enumerate(_blocks(w, range(len(x)), size, x)):
        h = _net_input(w, block, bias)
        y[index * size :][:size] = _evaluate(_value, parameters, h)
    return y


def _reduce(
    term: Callable[..., Any],
    w: Array,
    x: Array,
    t: Array,
    bias: bool,
    reduction: Reduction,
    parameters: Parameters,
    order: range | Array | None = None,
) -> Any:
    """The sum or mean of `term` over the samples, or over those in `order`."""
    _check_reduction(reduction)
    parameters = parameters and tuple(_number(value, w) for value in parameters)
    if x.ndim == 1:
        return term(
            w, np.ascontiguousarray(x, w.dtype), np.asarray(t, w.dtype)[()], bias, parameters
        )
    order = range(len(x)) if order is None else order
    if len(order) == 0:
        return term(w, x[:0].astype(w.dtype), t[:0].astype(w.dtype), bias, parameters)
    total = np.float64(0)
    for block in _blocks(w, order, _block_rows(w), x, t):
        total += term(w, *block, bias, parameters)
    return np.asarray(total / len(order) if reduction == "mean" else total, w.dtype)[()]


@_quietly
def _epoch(
    w: Array,
    x: Array,
    t: Array,
    lr: float,
    order: range | Array,
    batch_size: int,
    bias: bool,
    reduction: Reduction,
    parameters: Parameters,
) -> None:
    """One pass over the samples in this order, changing w in place."""
    lr, parameters = _number(lr, w), tuple(_number(value, w) for value in parameters)
    if batch_size <= _block_rows(w):
        size = max(1, _block_rows(w) // batch_size) * batch_size
        for inputs, targets in _blocks(w, order, size, x, t):
            _descend(w, inputs, targets, lr, batch_size, bias, reduction == "mean", parameters)
        return
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        w -= lr * _reduce(_gradient, w, x, t, bias, reduction, parameters, batch)


def _evaluate(
    formula: Callable[..., Any], parameters: Parameters, h: Array, *others: Array, count: int = 1
) -> Any:
    """A formula's results as a new array, in pieces whose temporaries stay in cache."""
    parameters = tuple(_number(value, h) for value in parameters)
    results = np.empty((count, *h.shape), h.dtype)
    rows, arrays = results.reshape(count, h.size), [a.reshape(-1) for a in (h, *others)]
    size = 2**14
    for start in range(0, rows.shape[1], size):
        pieces = [np.ascontiguousarray(a[start : start + size], h.dtype) for a in arrays]
        rows[:, start : start + size] = formula(*pieces, *parameters)
    return results[0] if count == 1 else results


def _where(test: Any, then: Any, otherwise: Any) -> Any:
    """np.where, but quick: its branch for each element costs more than an exponential."""
    if test.ndim == 0 and isinstance(both := then + otherwise, np.floating):
        return type(both)(then if test else otherwise)
    if test.size < 1024:
        return np.where(test, then, otherwise)
    if not test.any() and np.shape(otherwise) == np.broadcast(test, then, otherwise).shape:
        return otherwise.copy()
    real = np.result_type(then, otherwise)
    if np.shape(otherwise) == test.shape and not test.any():  # as for NaN, or a kink
        return otherwise
    first, second = (np.asarray(side, real).view(f"i{real.itemsize}") for side in (then, otherwise))
    return (second ^ (first ^ second) * test).view(real)


# Checks.


def _real(name: str, value: Any) -> Array:
    """An array of real numbers in any width; not a copy, if it was one already."""
    array = np.asarray(value)
    if array.dtype.kind in "fiub":
        return array
    if hasattr(value, "nnz"):
        raise TypeError(f"{name} is sparse; pass a dense array, such as {name}.toarray()")
    if array.dtype.kind in "cO" and any(map(np.iscomplexobj, array.flat)):
        raise TypeError(f"{name} is complex; the delta rule here is for real numbers")
    if array.dtype.kind != "O" or not all(hasattr(item, "__float__") for item in array.flat):
        raise TypeError(f"{name} must hold real numbers only, but its dtype is {array.dtype}")
    return array.astype(np.float64)


def _floats(name: str, value: ArrayLike) -> Array:
    """float32 stays so, and all else becomes float64."""
    array = _real(name, value)
    return np.asarray(array, np.float32 if array.dtype.type is np.float32 else np.float64)


def _number(value: Any, like: Array) -> Any:
    """The rate or a parameter, in the width of `like`."""
    if not isinstance(value, float) and _real("the rate or a parameter", value).ndim:
        raise ValueError(f"the rate and parameters are scalars, not of shape {np.shape(value)}")
    return like.dtype.type(value)


def _weights_and_inputs(w: ArrayLike, x: ArrayLike, bias: bool) -> tuple[Array, Array]:
    """w in the width of the results, and x as it is."""
    w, x = _real("w", w), _real("x", x)
    if not 1 <= w.ndim <= 2:
        raise ValueError(f"w has shape {w.shape}; pass (d,) for one neuron or (m, d) for a layer")
    if not 1 <= x.ndim <= 2:
        raise ValueError(f"x has shape {x.shape}; pass (d,) for one sample or (n, d) for a batch")
    if w.shape[-1] != (needed := x.shape[-1] + bool(bias)):
        mend = f"pass w with shape {(*w.shape[:-1], needed)}"
        if w.shape[-1] == x.shape[-1] + (not bias):
            mend += f", or bias={not bias}"
        elif w.shape[0] == needed:
            mend = "pass w.T, with a row for each unit"
        raise ValueError(f"w {w.shape} does not fit x {x.shape} with bias={bias}; {mend}")
    is_single = w.dtype.type is x.dtype.type is np.float32
    return np.ascontiguousarray(w, np.float32 if is_single else np.float64), x


def _targets(t: ArrayLike, shape: tuple[int, ...], source: str) -> Array:
    t = _real("t", t)
    if t.shape != shape:
        fits = np.squeeze(t).shape == tuple(size for size in shape if size != 1)
        mend = f"t.reshape({shape})" if fits else "one target for each output"
        raise ValueError(f"t has shape {t.shape}, but {source} has shape {shape}; pass {mend}")
    return t


def _checked(w: ArrayLike, x: ArrayLike, t: ArrayLike, bias: bool) -> tuple[Array, Array, Array]:
    w, x = _weights_and_inputs(w, x, bias)
    return w, x, _targets(t, x.shape[:-1] + w.shape[:-1], "x @ w.T")


def _check_reduction(reduction: str) -> None:
    if reduction not in ("sum", "mean"):
        raise ValueError(f'reduction must be "sum" or "mean", not {reduction!r}')


def _check_schedule(epochs: int, batch_size: int | None, reduction: str) -> None:
    _check_reduction(reduction)
    if not isinstance(epochs, int | np.integer) or epochs < 0:
        raise ValueError(f"epochs must be a whole number, 0 or more, not {epochs!r}")
    if batch_size is not None and (not isinstance(batch_size, int | np.integer) or batch_size < 1):
        raise ValueError(f"batch_size must be None or a positive integer, not {batch_size!r}")


@_quietly
def _divergence(epoch: int, x: Array, t: Array, lr: float, parameters: Parameters) -> Exception:
    """The error for weights that are no longer finite, with the likely cause."""
    h = np.arange(-40, 41) / 8
    deltas = _evaluate(_delta, parameters, h, np.full_like(h, t.flat[0] if t.size else 0))
    extremes = [pick(array, initial=0) for array in (x, t) for pick in (np.min, np.max)]
    if not np.isfinite(extremes).all():
        cause = "x or t holds NaN or infinity"
    elif not np.isfinite(deltas).all():
        cause = "h left the domain where dE/dh is finite; start inside it, and keep lr small"
    else:
        cause = f"the learning rate lr={lr} is probably too large, unless w was not finite at first"
    return FloatingPointError(f"the weights stopped being finite in epoch {epoch}: {cause}")


def _require_slope_from_output(*parameters: float) -> None:
    values = tuple(float(_number(value, np.empty(0))) for value in parameters)
    defaults = {"a": 1.0}
    if values != tuple(defaults.values()) and not _form_in_y_holds(values):
        given = ", ".join(map("{}={}".format, defaults, values))
        raise ValueError(f"at {given}, y does not determine the slope this way; use derivative(h)")


@lru_cache
def _form_in_y_holds(parameters: Parameters) -> bool:
    """Whether the form in y gives g'(h) along the whole line, at these parameters."""
    side = np.geomspace(1.1e-6, 1.1e6, 1500)
    y, slope = _evaluate(_value_and_slope, parameters, np.r_[-side, 0, side], count=2)
    usable = np.isfinite(y + slope) & (np.abs(np.frexp(y)[1]) < 300)  # clear of overflow
    y, slope = y[usable], slope[usable]
    # A saturated y has lost its last digits, so a slope that a neighbour of y gives will do.
    nearby = _evaluate(_from_output, parameters, np.outer([1 - 1e-12, 1, 1 + 1e-12], y))
    slack = 1e-6 * (np.abs(slope) + min(1, np.abs(slope).max(initial=0)))
    low, high = np.fmin.reduce(nearby), np.fmax.reduce(nearby)
    at_end_of_range = np.isnan(nearby).any(axis=0) & ~np.isnan(low)
    return bool((at_end_of_range | ((low - slack <= slope) & (slope <= high + slack))).all())
