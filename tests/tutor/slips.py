"""A learner who derives a random program's gradients line by line, and slips once."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

import numpy as np

import autodiff as ad
from tests.ops.programs import random_program

KINDS = (
    "sign",
    "transpose",
    "missing_sum",
    "wrong_axis",
    "factor",
    "missing_upstream",
    "overwrite",
)


class Line(NamedTuple):
    name: str
    expression: str
    operands: list[str]


class Learner:
    def __init__(self, program):
        self.program = program
        self.values = {f"x{i + 1}": x for i, x in enumerate(program.args)}
        self.lines = []
        for name, expression in re.findall(r"(\w+) = (.*)", program.source):
            operands = list(dict.fromkeys(re.findall(r"\b[xh]\d+\b", expression)))
            self.lines.append(Line(name, expression, operands))
            self.values[name] = np.asarray(self.evaluate(expression, {}))

    def evaluate(self, expression, changed):
        return eval(expression, {"np": np}, self.values | changed)

    def term(self, line, operand, upstream, value=None):
        value = self.values[operand] if value is None else value
        _, pullback = ad.vjp(lambda x: self.evaluate(line.expression, {operand: x}), value)
        return pullback(upstream)[0]

    def broadcasts(self, line, operand):
        is_elementwise = re.search(r"\d [-+*/] |minimum|hypot|logaddexp|where", line.expression)
        is_stretched = self.values[operand].shape != self.values[line.name].shape
        return is_elementwise and is_stretched and line.name != "loss"

    def places(self, slip):
        """Where it is worth trying to make this slip."""
        if slip not in ("missing_sum", "wrong_axis"):
            return list(self.values)[:-1]
        uses = [(line, x) for line in self.lines for x in line.operands]
        return sorted({x for line, x in uses if self.broadcasts(line, x)})

    def derive(self, slip=None, at=None, rng=None):
        """All gradients, with a slip in that of `at`. None if that slip cannot be made there."""
        gradients, uses = {}, defaultdict(list)
        lines = {line.name: line for line in self.lines}
        for name, value in reversed(self.values.items()):
            terms = [self.term(line, name, g) for line, g in uses[name]]
            upstream = gradients[name] = np.asarray(sum(terms) if terms else np.ones(()))
            if name == at:
                gradients[name] = self.slipped(slip, name, terms, uses[name], rng)
                if gradients[name] is None or _same(gradients[name], upstream):
                    return None
                # After a wrong shape, a learner's later lines are wrong in some arbitrary way.
                fits = gradients[name].shape == value.shape
                upstream = gradients[name] if fits else upstream * rng.uniform(2, 3, value.shape)
            for operand in lines[name].operands if name in lines else ():
                uses[operand].append((lines[name], np.asarray(upstream)))
        return gradients

    def slipped(self, slip, name, terms, uses, rng):
        which = rng.integers(len(terms))
        term, (line, upstream) = terms[which], uses[which]
        rest = sum(terms[:which] + terms[which + 1 :])
        if slip == "sign":
            return np.asarray(rest - term)
        if slip == "factor":
            return np.asarray(rest + term * rng.choice([2, 3, 1 / 2, 1 / 3, 1 / 6, 32]))
        if slip == "missing_upstream":
            return np.asarray(rest + self.term(line, name, np.ones(upstream.shape)))
        if slip == "overwrite":
            return np.asarray(terms[-1])
        if slip == "transpose":
            return np.asarray(rest + term).T
        if not self.broadcasts(line, name):
            return None
        each_use = self.term(
            line, name, upstream, np.broadcast_to(self.values[name], upstream.shape)
        )
        if slip == "missing_sum":
            return rest + each_use
        axis = int(rng.integers(each_use.ndim))
        padded = (0,) * (each_use.ndim - term.ndim) + term.shape
        summed = each_use.sum(axis=axis, keepdims=term.ndim == each_use.ndim)
        if padded[axis] != each_use.shape[axis] or (len(terms) > 1 and summed.shape != term.shape):
            return None
        return rest + summed


def _same(a, b):
    return a.shape == b.shape and np.allclose(a, b, rtol=1e-3, atol=1e-6)


def trials(kind, count):
    """For `count` programs, the name where the slip was made and the report on the answers."""
    rng = np.random.default_rng(KINDS.index(kind))
    for seed in range(100 * count):
        learner = Learner(random_program(1000 * KINDS.index(kind) + seed))
        for at in rng.permutation(learner.places(kind))[:3].tolist():
            if (answers := learner.derive(kind, at, rng)) is not None:
                tape = ad.record(learner.program.function, *learner.program.args)
                yield at, ad.check_backward(tape, answers)
                count -= 1
                break
        if not count:
            return


def score(kind, count):
    tally = Counter()
    for at, report in trials(kind, count):
        tally["trials"] += 1
        tally["located"] += report.named("wrong") == [at]
        tally["named"] += report.slip == kind
        fits = [slip.kind for slip in report.verdicts[at].slips]
        tally["listed"] += kind in fits
        tally["false"] += bool(fits) and kind not in fits
    return tally
