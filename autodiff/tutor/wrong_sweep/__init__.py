"""Backward passes that are wrong on purpose: the real sweep, with one of its two ideas broken."""

from collections import deque

import numpy as np

from autodiff.analysis.records import arrival, dense_contribution, input_of
from autodiff.analysis.words import count_of
from autodiff.core.backward import sweep
from autodiff.core.contexts import unobserved
from autodiff.core.errors import InputError, suggest
from autodiff.core.record import Record, Step
from autodiff.core.tape import Tape
from autodiff.core.tensor import Tensor
from autodiff.core.tree import Tree
from autodiff.tutor.elements import largest, precision
from autodiff.tutor.experiments import rounding_noise, steps_by_input
from autodiff.tutor.inquiry import Inquiry
from autodiff.tutor.wrong_sweep.report import MISTAKES, Move, Outcome, WrongSweep


def wrong_sweep(tape: Tape, mistake: str = "overwrite", target: Tree = None) -> WrongSweep:
    """Run a backward pass that is wrong on purpose, beside the right one.

    `mistake` is "overwrite", or a bad order: "depth_first", "breadth_first" or "forward_order".
    """
    if mistake not in MISTAKES:
        raise InputError(
            f"{mistake!r} is not a mistake that we can make.{suggest(mistake, MISTAKES)} "
            f"Choose from {', '.join(MISTAKES)}."
        )
    with unobserved(), np.errstate(all="ignore"):
        graph = Inquiry(tape, target)
        graph.differentiate()
        gradients = dict(graph.seeds)
        steps: list[Step] = []

        def on_step(step: Step) -> None:
            if mistake == "overwrite":
                step = step._replace(total=dense_contribution(step))
                gradients[input_of(step).serial] = step.total
            steps.append(step)

        needed = graph.gradients.keys()
        sweep(_order(graph, mistake), gradients, needed, needed, graph.overrides, on_step)

        noise = rounding_noise(graph, precision(graph.gradients.values()), trials=2)
        rows: dict[str, Outcome] = {}
        for x in graph.backward_order():
            right = np.array(graph.gradients[x.serial])
            wrong = np.array(gradients.get(x.serial, np.zeros_like(right)))
            differs = not np.allclose(wrong, right, 1e-9, largest(noise[x.serial]), equal_nan=True)
            name = graph.unique_name(x, rows)
            rows[name] = Outcome(name, right, wrong, differs, x.serial)
        first = next((row for row in rows.values() if row.differs), None)
        reason = _reason(graph, mistake, first, steps)
        return WrongSweep(
            mistake, rows, _moves(graph, graph.steps), _moves(graph, steps), reason, graph
        )


def _order(graph: Inquiry, mistake: str) -> list[Record]:
    if mistake == "overwrite":
        return graph.records[::-1]
    if mistake == "forward_order":
        return graph.records
    visited: dict[int, Record] = {}
    waiting = deque([y.data for y in graph.targets])
    while waiting:
        record = graph.producer(waiting.popleft())
        if record is None or id(record) in visited:
            continue
        visited[id(record)] = record
        inputs = [x for x in record.inputs if isinstance(x, Tensor) and x.serial in graph.gradients]
        if mistake == "depth_first":
            waiting.extendleft(reversed(inputs))
        else:
            waiting.extend(inputs)
    return list(visited.values())


def _moves(graph: Inquiry, steps: list[Step]) -> list[Move]:
    return [
        Move(
            graph.name_above(step),
            graph.name(input_of(step)),
            np.asarray(graph.total_after(step) if step.total is None else step.total),
        )
        for step in steps
    ]


def _reason(graph: Inquiry, mistake: str, first: Outcome | None, steps: list[Step]) -> str:
    if first is None:
        lucky = "It gets away with it here, which is how such a bug survives a test."
        if mistake == "overwrite":
            return f"{lucky} Try a program that uses a value twice, such as `a + a`."
        return f"{lucky} Try `h = 2 * x; y = h + np.sin(np.sin(h))`."
    x = graph.values[first.serial].data
    if mistake == "overwrite":
        count = count_of(len(graph.steps_into(x)), "contribution")
        return f"`{first.name}` should get the sum of {count}, but keeps only the last."
    arrived = steps_by_input(steps)
    position = {id(step): i for i, step in enumerate(steps)}
    for step in graph.steps_into(x):
        y, _ = arrival(step)
        passed_on = [i for i, s in enumerate(steps) if s.record.output is step.record.output]
        early = sum(position[id(s)] < min(passed_on, default=0) for s in arrived.get(y.serial, ()))
        due = len(graph.steps_into(y))
        if early < due:
            return (
                f"`{graph.name(y)}` was visited with {early} of its "
                f"{count_of(due, 'contribution')}, so the rest never reached `{first.name}`. "
                "A tensor must wait for every op that uses it, and reverse order guarantees that."
            )
    return f"`{first.name}` is computed from a gradient that was not yet complete."
