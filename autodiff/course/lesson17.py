"""The graders of lesson 17."""

import operator
import random
from types import SimpleNamespace

import numpy as np

import autodiff as ad
from autodiff.course.feedback import Wrong, close, exercise, require, returned

_BINARY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_UNARY = {"sin": np.sin, "cos": np.cos, "exp": np.exp, "log": np.log}
_CHAIN = 10_000


def _library(apply):
    """The learner's functions under NumPy's names, so that one program runs on both engines."""
    return SimpleNamespace(**{op: lambda x, op=op: apply(op, x) for op in _UNARY})


def _random_program(seed):
    """A function of two numbers that uses every op, reuses values, and stays in their domains."""

    def program(m, a, b):
        choices = random.Random(seed)
        steps = [
            lambda u, v: u + v,
            lambda u, v: u - v,
            lambda u, v: m.sin(u * v),
            lambda u, v: u / (2 + m.cos(v)),
            lambda u, v: m.log(1 + u * u),
            lambda u, v: m.exp(m.sin(u)),
        ]
        values = [a, b]
        for _ in range(8):
            values.append(choices.choice(steps)(*choices.choices(values, k=2)))
        return values[-1] * values[-2] + a * b

    return program


def _value(var, Var, what):
    if not isinstance(returned(var), Var) or isinstance(var.value, Var):
        raise Wrong(f"{what} should be a `Var` that holds a number. Do not unwrap or rewrap it.")
    return var.value


def _ancestors(var):
    return {var}.union(*map(_ancestors, var.inputs))


def _check_rule(op, rule, apply, Var):
    point = [1.3, 0.7] if op in _BINARY else [0.8]

    def terms(g, inputs):
        given = returned(rule(g, apply(op, *inputs), *inputs))
        if not isinstance(given, list | tuple) or len(given) != len(inputs):
            raise Wrong(
                f"The rule of `{op}` must return a list of {len(inputs)}: one for each input."
            )
        return given

    def numbers(g, *values):
        given = terms(Var(float(g)), [Var(float(value)) for value in values])
        return tuple(_value(term, Var, f"Each gradient from `{op}`") for term in given)

    numbers(1.0, *point)
    forward = (lambda a, b: _BINARY[op](a, b)) if op in _BINARY else (lambda x: _UNARY[op](x))
    require(ad.check_grad(forward, *point, backward=numbers), f"The rule of `{op}` is off.")

    g, inputs = Var(1.0), [Var(value) for value in point]
    for term in terms(g, inputs):
        sources = _ancestors(term)
        if g not in sources or (op not in ("add", "sub") and sources.isdisjoint(inputs)):
            raise Wrong(
                f"The rule of `{op}` gives the right number, but with part of its history lost. "
                "Compute with the `Var`s themselves, not their `.value`."
            )


@exercise
def rules(table, apply, Var):
    for op in _BINARY | _UNARY:
        if op not in table:
            raise Wrong(f"There is no rule for `{op}`.")
        _check_rule(op, table[op], apply, Var)
    return "All eight rules agree with finite differences."


def _check_order(order, y, description):
    if len(set(order)) < len(order):
        raise Wrong(
            f"For {description}, a `Var` is listed more than once. Keep a set of those seen."
        )
    if set(order) != _ancestors(y):
        raise Wrong(
            f"For {description}, the list should have {len(_ancestors(y))} `Var`s, with `y`, the "
            f"inputs and the constants among them. Yours has {len(order)}."
        )
    if order[-1] is y:
        raise Wrong("The list is the wrong way round. The sweep starts at `y`.")
    for position, var in enumerate(order):
        if not set(var.inputs) <= set(order[position + 1 :]):
            raise Wrong(
                f"For {description}, a `Var` comes before one of its users, so its gradient would "
                "be passed on unfinished. The order of discovery is not enough: sort."
            )


@exercise
def history(answer, Var):
    x = Var(2.0)
    examples = {"`x * x`": x * x, "`x * ((x + 1) + 1)`": x * ((x + 1) + 1)}
    examples["`((x + 1) + 1) * x`"] = ((x + 1) + 1) * x
    for description, y in examples.items():
        _check_order(list(returned(answer(y))), y, description)

    for _ in range(_CHAIN):
        x = x + 1
    try:
        count = len(list(answer(x)))
    except RecursionError:
        raise Wrong(
            f"A chain of {_CHAIN:,} ops is too deep for recursion. Keep a list of the `Var`s that "
            "are waiting for a visit."
        ) from None
    if count != 2 * _CHAIN + 1:
        raise Wrong(f"A long chain has {2 * _CHAIN + 1:,} `Var`s, and you list {count:,}.")
    return f"The order is right, even for a chain of {_CHAIN:,} ops."


@exercise
def backward(answer, apply, Var):
    def gradient(f, *point):
        inputs = [Var(float(value)) for value in point]
        gradients = returned(answer(f(_library(apply), *inputs)))
        if not isinstance(gradients, dict) or not all(x in gradients for x in inputs):
            raise Wrong("Return a dict with a gradient for every `Var`, the inputs included.")
        return tuple(_value(gradients[x], Var, "Each gradient") for x in inputs)

    if close(gradient(lambda m, x: x + x, 3.0), [1.0]):
        raise Wrong(
            "You give `x + x` a slope of 1. A `Var` that is used twice must add up its terms."
        )

    def check(f, description):
        def yours(a, b):
            return gradient(f, a, b)

        yours(2.0, 5.0)
        report = ad.check_grad(lambda a, b: f(np, a, b), 2.0, 5.0, gradient=yours)
        require(
            report, f"It goes wrong on {description}. Does each rule get its own `Var`'s gradient?"
        )

    check(lambda m, a, b: m.log(a) + a * b - m.sin(b), "`log(a) + a * b - sin(b)`")
    for seed in range(25):
        check(_random_program(seed), "a program that reuses its values")

    # Following each path separately gets all of the above right, so count the work too.
    x = y = Var(1.0)
    for _ in range(14):
        y = y * y
    answer(y)
    if Var(0.0).serial - x.serial > 1000:
        raise Wrong(
            "For 14 ops you made over 1,000 `Var`s. Run each rule once, in `history` order."
        )
    return "Your sweep agrees with finite differences on Baydin's example and 25 random programs."


@exercise
def grad(answer, apply, Var):
    def at(f, x):
        return _value(f(x), Var, "The derivative")

    def cube(x):
        return x * x * x

    if not close(slope := at(answer(cube), 2.0), 12):
        raise Wrong(f"The slope of `x * x * x` at 2 is 12, and you give {slope:g}.")
    try:
        is_flat = at(answer(lambda x: Var(5.0)), 2.0) == 0
    except KeyError:
        is_flat = False
    if not is_flat:
        raise Wrong("If the result does not depend on the argument, give `Var(0.0)`.")
    if not close(second := at(answer(answer(cube)), 2.0), 12):
        raise Wrong(
            f"The second derivative of `x * x * x` at 2 is 12, and you give {second:g}. "
            "Taking a `.value` cuts the link that the outer `grad` has to follow."
        )
    if not close(nested := at(answer(lambda x: x * answer(lambda y: x + y)(x)), 1.0), 1):
        raise Wrong(
            f"`grad(lambda x: x * grad(lambda y: x + y)(x))` is 1, and you give {nested:g}. "
            "The inner call took `x` and `y` for one `Var`. "
            "This is perturbation confusion: make a new one."
        )

    for seed in range(5):
        program = _random_program(seed)

        def yours(x, program=program):
            return program(_library(apply), x, x + 1)

        def ours(x, program=program):
            return program(np, x, x + 1)

        for order in [1, 2, 3]:
            yours, ours = answer(yours), ad.grad(ours)
            if not close(at(yours, 0.7), ours(0.7)):
                raise Wrong(
                    f"Derivative {order} of a random program differs from ours. "
                    "Does a rule or the sweep use `.value`?"
                )
    return "Your engine agrees with ours up to third derivatives. You have built autodiff."
