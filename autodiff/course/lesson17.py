"""The graders of lesson 17: build your own engine."""

import operator
import random
from functools import partial
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

import autodiff as ad
from autodiff.course.feedback import (
    Case,
    Feedback,
    Function,
    Wrong,
    answered,
    combine,
    exercise,
    judge,
)
from autodiff.course.marking import (
    compare,
    difference,
    draw_cases,
    formula,
    item_of,
    mixed_up_arguments,
)
from autodiff.course.patterns import close

_BINARY = {"add": operator.add, "sub": operator.sub, "mul": operator.mul, "div": operator.truediv}
_UNARY = {"sin": np.sin, "cos": np.cos, "exp": np.exp, "log": np.log}
_KERNELS: dict[str, Function] = {**_BINARY, **_UNARY}
_CHAIN = 3_000


def _library(apply: Function) -> Any:
    """The student's functions under NumPy's names, so that one program runs on both engines."""
    return SimpleNamespace(**{op: lambda x, op=op: apply(op, x) for op in _UNARY})


def _random_program(seed: int) -> Function:
    """A function of two numbers that uses every op, reuses values, and stays in their domains."""

    def program(m: Any, a: Any, b: Any) -> Any:
        choices = random.Random(seed)
        steps: list[Function] = [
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


def _of_one_number(seed: int, m: Any, x: Any) -> Any:
    return _random_program(seed)(m, x, x + 1)


def _value(var: Any, Var: Any, what: str) -> Any:
    if not isinstance(answered(var), Var) or isinstance(var.value, Var):
        raise Wrong(f"{what} should be a `Var` that holds a number. Do not unwrap or rewrap it.")
    return var.value


def _ancestors(var: Any) -> set[Any]:
    return {var}.union(*map(_ancestors, var.inputs))


def _evaluate(var: Any, values: dict[Any, float]) -> Any:
    """Run a `Var`'s history again, with new values for some of the `Var`s in it."""
    if var in values or var.op is None:
        return values.get(var, var.value)
    return _KERNELS[var.op](*(_evaluate(x, values) for x in var.inputs))


def _check_rule(op: str, rule: Function, apply: Function, Var: Any) -> None:
    names = "ab" if op in _BINARY else "a"

    def draw(rng: np.random.Generator) -> Case:
        g, *inputs = rng.uniform(0.3, 2.5, 1 + len(names)).tolist()
        return g, _KERNELS[op](*inputs), *inputs

    def terms(g: Any, y: Any, *inputs: Any) -> Any:
        given = answered(answered(rule)(g, apply(op, *inputs), *inputs))
        if not isinstance(given, list | tuple) or len(given) != len(inputs):
            raise Wrong(f"The rule of `{op}` must return a list, with one gradient for each input.")
        return given

    def numbers(*case: float) -> list[float]:
        return [_value(term, Var, f"Each gradient from `{op}`") for term in terms(*map(Var, case))]

    def solution(g: float, y: float, a: float, b: float | None = None) -> Any:
        return ad.vjp(_KERNELS[op], *[a, b][: len(names)])[1](g)

    cases = draw_cases(draw, 4)
    for i, name in enumerate(names):
        opening = f"The rule of `{op}({', '.join(names)})` gives the wrong gradient of `{name}`."
        mistakes = mixed_up_arguments(right := item_of(solution, i), len(cases[0]))
        compare(item_of(numbers, i), right, cases, mistakes, opening=opening)

    # A number that was taken with `.value` stays behind when the inputs change.
    old = [Var(value) for value in cases[0]]
    new = dict(zip(old, cases[1], strict=True))
    if not close([_evaluate(term, new) for term in terms(*old)], solution(*cases[1])):
        raise Wrong(
            f"The rule of `{op}` gives the right number, but with part of its history lost. "
            "Compute with the `Var`s themselves, not their `.value`."
        )


@exercise
def rules(table: dict[str, Any], apply: Function, Var: Any) -> Feedback:
    results = {op: judge(_check_rule, op, table.get(op, ...), apply, Var) for op in _KERNELS}
    if results["add"]:  # That one was given, so it earns no credit.
        del results["add"]
    return combine(results, "All eight rules agree with our engine's.")


def _check_order(order: list[Any], y: Any, description: str) -> None:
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
        raise Wrong("The list is the wrong way round. The backward pass starts at `y`.")
    for position, var in enumerate(order):
        if not set(var.inputs) <= set(order[position + 1 :]):
            raise Wrong(
                f"For {description}, a `Var` comes before one of its consumers, so its gradient "
                "would be passed on unfinished. Try sorting by serial number."
            )


@exercise
def history(answer: Function, Var: Any) -> str:
    x = Var(2.0)
    examples = {"`x * x`": x * x, "`x * ((x + 1) + 1)`": x * ((x + 1) + 1)}
    examples["`((x + 1) + 1) * x`"] = ((x + 1) + 1) * x
    examples["`x * (w / x - w)`"] = x * ((w := Var(3.0)) / x - w)
    for description, y in examples.items():
        _check_order(list(answered(answer(y))), y, description)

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
def backward(answer: Function, apply: Function, Var: Any) -> str:
    def gradient(f: Function, *point: float) -> Any:
        inputs = [Var(float(value)) for value in point]
        gradients = answered(answer(f(_library(apply), *inputs)))
        if not isinstance(gradients, dict) or not all(x in gradients for x in inputs):
            raise Wrong("Return a dict with a gradient for every `Var`, the inputs included.")
        return tuple(_value(gradients[x], Var, "Each gradient") for x in inputs)

    if close(gradient(lambda m, x: x + x, 3.0), [1.0]):
        raise Wrong(
            "You give `x + x` a slope of 1. A `Var` that is used twice must add up both gradients."
        )

    programs = {"`log(a) + a * b - sin(b)`": lambda m, a, b: m.log(a) + a * b - m.sin(b)}
    programs |= {f"random program {seed}": _random_program(seed) for seed in range(10)}
    cases = draw_cases(lambda rng: tuple(rng.uniform(0.5, 3, 2).tolist()), 2)
    for name, f in programs.items():
        opening = f"Your backward pass disagrees with ours on {name}."
        compare(partial(gradient, f), ad.grad(partial(f, np), (0, 1)), cases, opening=opening)

    # Following each path separately gets all of the above right, so count the work too.
    x = y = Var(1.0)
    for _ in range(14):
        y = y * y
    answer(y)
    if Var(0.0).serial - x.serial > 1000:
        raise Wrong(
            "For 14 ops you made over 1,000 `Var`s. Run each rule once, in `history` order."
        )
    return "Your backward pass agrees with our engine on 11 programs."


@exercise
def grad(answer: Function, apply: Function, Var: Any) -> str:
    def at(f: Function, x: float) -> Any:
        return _value(f(x), Var, "The derivative")

    cube = formula("x", "x * x * x")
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
            "As a reminder: taking a `.value` cuts the link that the outer `grad` needs."
        )
    if not close(nested := at(answer(lambda x: x * answer(lambda y: x + y)(x)), 1.0), 1):
        message = f"`grad(lambda x: x * grad(lambda y: x + y)(x))` is 1, and you give {nested:g}."
        if close(nested, 2):
            message += " The inner call took `x` and `y` for one `Var`: perturbation confusion."
        raise Wrong(f"{message} Each call needs a new `Var`, linked to its argument.")

    for seed in range(3):
        yours, ours = (partial(_of_one_number, seed, m) for m in (_library(apply), np))
        for order in [1, 2, 3]:
            yours, ours = answer(yours), cast(Any, ad.grad(ours))
            if not close(given := at(yours, 0.7), ours(0.7)):
                opening = f"For derivative {order} of a random program, you give"
                raise Wrong(f"{opening} {difference(given, ours(0.7))}")
    return "Your engine agrees with ours up to third derivatives. You have built autodiff."
