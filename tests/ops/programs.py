"""Seeded random array programs, written as a learner would: one named intermediate per line."""

import linecache
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

SHAPES = [(), (3,), (3,), (2, 3), (2, 3), (3, 3), (2, 1), (3, 2), (2, 3, 2)]
LARGEST_VALUE = 50
LARGEST_SIZE = 64

# {a} and {b} are earlier variables, and {axis} is an axis of {a}. A line that NumPy refuses, say
# because the shapes do not fit, is drawn again.
SMOOTH = [
    "{a} + {b}",
    "{a} - {b}",
    "{a} * {b}",
    "{a} * {b}",
    "{a} / (1 + {b} * {b})",
    "{a} @ {b}",
    "{a} @ {b}.T",
    "2.5 - {a}",
    "-0.5 * {a}",
    "{a} ** 2",
    "{a} ** 3",
    "1.5 ** {a}",
    "np.sin({a})",
    "np.cos({a})",
    "np.tanh({a})",
    "np.exp({a})",
    "np.arctan({a})",
    "np.log1p({a} * {a})",
    "np.sqrt(1 + {a} ** 2)",
    "np.logaddexp({a}, {b})",
    "{a}.sum(axis={axis})",
    "{a}.mean(axis={axis}, keepdims=True)",
    "{a}.prod(axis={axis})",
    "np.var({a}, axis={axis})",
    "np.cumsum({a}, axis={axis})",
    "np.cumprod({a}, axis={axis})",
    "np.diff({a}, axis={axis})",
    "{a}.T",
    "{a}.reshape(-1)",
    "{a}[0]",
    "{a}[::-1]",
    "{a}[..., 1:]",
    "{a}[..., None]",
    "{a}[[0, -1, 0]]",
    "np.roll({a}, 1, axis={axis})",
    "np.repeat({a}, 2, axis={axis})",
    "np.pad({a}, 1)",
    "np.tril({a})",
    "np.stack([{a}, {b}], axis={axis})",
    "np.concatenate([{a}, {b}], axis={axis})",
]
WITH_KINKS = [
    "np.abs({a})",
    "np.maximum({a}, 0)",
    "np.minimum({a}, {b})",
    "np.clip({a}, -1, 1)",
    "np.where({a} > 0, {a}, {b})",
    "np.hypot({a}, {b})",
    "{a}.max(axis={axis})",
    "np.std({a}, axis={axis})",
    "np.sort({a}, axis={axis})",
    "np.median({a}, axis={axis})",
    "{a} - np.floor({a})",
]
WITH_POLES = ["np.sqrt({a})", "np.log({a})", "{a} / {b}", "{a} ** {b}", "np.arcsin({a})"]


class Program(NamedTuple):
    source: str  # The text of `def program(x1, ...)`, which needs only `np`.
    function: Callable  # Returns a scalar that depends on every argument and every line.
    args: tuple[np.ndarray, ...]
    names: list[str]  # The intermediates in order, ending with "loss".


def random_program(seed, lines=8, kinks=True, hazards=False):
    """A program whose values at `args` are all finite and moderate.

    Without `kinks`, it is smooth everywhere. With `hazards`, its arguments are small whole
    numbers and it may take roots and logarithms, so it meets ties, zeros and infinite slopes.
    """
    rng = np.random.default_rng(seed)
    templates = SMOOTH + (WITH_KINKS if kinks else []) + (WITH_POLES if hazards else [])
    values = {f"x{i + 1}": _argument(rng, hazards) for i in range(rng.integers(1, 4))}
    parameters, unused = list(values), list(values)
    body = []
    while len(body) < lines:
        # Building on a value that nothing has used yet makes the program deep.
        a = rng.choice(unused if rng.random() < 0.7 else list(values))
        b = rng.choice(list(values))
        rank = max(values[a].ndim, 1)
        template = rng.choice(templates)
        expression = template.format(a=a, b=b, axis=rng.integers(-rank, rank))
        value = _value_of(expression, values)
        if value is not None:
            name = f"h{len(body) + 1}"
            values[name] = value
            used = (a, b) if "{b}" in template else (a,)
            unused = [other for other in unused if other not in used] + [name]
            body.append(f"{name} = {expression}")
    body += ["loss = " + " + ".join(f"np.sum(np.sin({name}))" for name in unused), "return loss"]

    source = f"def program({', '.join(parameters)}):\n" + "".join(f"    {line}\n" for line in body)
    function = _compiled(source, f"<program {seed}, {lines}, {kinks}, {hazards}>")
    names = [*list(values)[len(parameters) :], "loss"]
    return Program(source, function, tuple(values[name] for name in parameters), names)


def _argument(rng, hazards):
    shape = SHAPES[rng.integers(len(SHAPES))]
    return rng.integers(-1, 3, shape).astype(float) if hazards else rng.standard_normal(shape)


def _value_of(expression, values):
    try:
        with np.errstate(all="ignore"):
            value = np.asarray(eval(expression, {"np": np}, dict(values)))
    except (ValueError, IndexError, TypeError):
        return None
    return value if 0 < value.size <= LARGEST_SIZE and np.all(abs(value) < LARGEST_VALUE) else None


def _compiled(source, filename):
    """With its source in the line cache, a tape can read the variables' names."""
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    namespace = {"np": np}
    exec(compile(source, filename, "exec"), namespace)
    return namespace["program"]
