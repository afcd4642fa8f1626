"""The numbers and sentences that a stepper holds, checked without a browser."""

import numpy as np
import pytest
import scipy.special

import autodiff as ad
from autodiff.analysis.graph import Graph


def steps_of(view, kind):
    return [step for step in view.contents["tape"]["scenes"][0]["steps"] if step["kind"] == kind]


def remarks(step):
    return " ".join(text for _, text in step.get("remarks", []))


def random_function(seed):
    """Calls and loops on three scalars. Each call gives three results, which may use each other."""
    random = np.random.default_rng(seed)
    forms = [
        lambda a, b: np.sin(a) * b,
        lambda a, b: a + b,
        lambda a, b: np.tanh(a - 2 * b),
        lambda a, b: a / (1 + b * b),
        lambda a, b: np.var(np.stack([a, b])) + a,
    ]

    def make(depth):
        lines = [(random.integers(len(forms)), *random.integers(3, size=3)) for _ in range(3)]
        inner, repeats = (
            depth and make(depth - 1),
            random.choice([1, 2, 3, 14 if depth == 1 else 1]),
        )

        def block(*state):
            state = list(state)
            for form, i, j, k in lines:
                state[k] = forms[form](state[i], state[j])
            for _ in range(repeats if inner else 0):
                state = inner(*[np.tanh(state[0]), *state[1:]])
            return state

        return block

    model = make(random.integers(1, 3))

    def f(x, y, z):
        a, b, c = model(x, y, z)
        return a * b + c

    return f, random.normal(size=3).tolist()


def read(document, reference):
    texts = [reference] if isinstance(reference, str) else document["arrays"][reference[0]]["cells"]
    return np.array([float(text.replace("−", "-")) for text in texts])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10))
def test_every_number_on_every_step_of_a_folded_program(seed):
    f, args = random_function(seed)
    tape = ad.record(f, *args)
    view = ad.view(tape, max_nodes=None if seed % 2 else 3)
    document = view.contents["tape"]
    names = Graph(tape).names

    # The oracle: the tape's own backward pass, with what each op adds to each tensor.
    records = tape.entries
    tensors = {
        x.serial: x for r in records for x in (*r.inputs, r.output) if isinstance(x, ad.Tensor)
    }
    tensors |= {x.serial: x for x in tape.sources}
    by_name = {names.variable(x) or names.label(x): x for x in tensors.values()}
    found = tape.gradient(tape.target, list(by_name.values()), unconnected="zeros")
    gradients = {x.serial: g.numpy() for x, g in zip(by_name.values(), found, strict=True)}
    added = {serial: [] for serial in tensors}
    for position, record in enumerate(records):
        for i, x in enumerate(record.inputs):
            if isinstance(x, ad.Tensor):
                others = [y.numpy() if isinstance(y, ad.Tensor) else y for y in record.inputs]
                alone = lambda y: record.op(*others[:i], y, *others[i + 1 :], **record.attr_values)  # noqa: B023, E731
                _, pull = ad.vjp(alone, x.numpy())
                (g,) = pull(gradients[record.output.serial])
                added[x.serial].append((position, i, np.asarray(g)))

    def tensor(index):
        return by_name[document["values"][index]["name"]]

    def from_ops(x, start):
        parts = [g for at, _, g in added[x.serial] if start <= at]
        return sum(parts, np.zeros(x.shape)) + (x.serial == tape.target.serial)

    def check(reference, expected):
        rtol = 6e-5 if isinstance(reference, str) else 6e-4
        np.testing.assert_allclose(
            np.ravel(expected), read(document, reference).squeeze(), rtol=rtol, atol=1e-12
        )

    for index, value in enumerate(document["values"]):
        check(value["value"], tensor(index).numpy())
        check(value.get("gradient", "0"), gradients[tensor(index).serial])
    assert len(document["scenes"]) > 2
    for scene in document["scenes"]:
        nodes, sums = scene["nodes"], {}
        spans = [
            [int(n.replace(",", "")) for n in (f.get("ops") or f.get("op", "0")).split(" to ")]
            for f in (node["facts"] for node in nodes)
        ]
        start, stop = min(s[0] for s in spans if s[0]) - 1, max(s[-1] for s in spans)
        for step in scene["steps"]:
            for index, reference in step.get("terms", []):
                check(reference, from_ops(tensor(index), stop if step["kind"] == "seed" else start))
                sums[index] = reference
            for flow in step.get("flows", []):
                x, first, last = (
                    tensor(flow["value"]),
                    spans[step["node"]][0] - 1,
                    spans[step["node"]][-1],
                )
                expected = sum(
                    g
                    for at, i, g in added[x.serial]
                    if first <= at < last and step.get("position") in (None, i)
                )
                check(flow["contribution"], expected)
                assert flow.get("before") is None or read(
                    document, flow["before"]
                ) == pytest.approx(read(document, sums[flow["value"]]))
                total = from_ops(x, last) + sum(
                    g
                    for at, i, g in added[x.serial]
                    if first <= at < last and i <= step.get("position", i)
                )
                check(flow["total"], total)
                sums[flow["value"]] = flow["total"]
                if not x.ndim and len(nodes[step["tail"]]["values"]) == 1:
                    assert [step["tail"], flow["total"]] in [
                        [row[0], row[2]] for row in step["rows"]
                    ]
            terms = step.get("upstream", [])
            for index, upstream, _ in terms:
                check(upstream, from_ops(tensor(index), spans[step["node"]][-1]))
            if terms and all(isinstance(factor, str) for _, _, factor in terms):
                products = [read(document, g) * read(document, factor) for _, g, factor in terms]
                shown = read(document, step["flows"][0]["contribution"])
                assert abs(sum(products) - shown) <= 2e-4 * sum(map(abs, products)) + 1e-12


def test_a_kink_in_a_fold_is_flagged_only_on_the_edges_that_reach_it():
    def layer(a, b, c, d):
        return np.abs(np.stack([a, c])).sum() + b * 2 + np.abs(d) * 0

    view = ad.view(
        ad.record(lambda a, b, c, d: layer(a, b, c, d) * 2, 0.0, 1.0, 2.0, 0.0), max_nodes=2
    )
    flagged = [
        step["heading"][-1]
        for step in steps_of(view, "backward")
        if "no true derivative" in remarks(step)
    ]
    assert flagged == ["a"]


@pytest.mark.parametrize(
    ("x", "seed", "objective"),
    [
        (2.0, None, "y"),
        (2.0, 3.0, "3 × y"),
        ([1.0, 2.0], None, "the sum of the elements of y"),
        ([1.0, 2.0], np.array([1.0, 0.0]), "the sum of the elements of y, each times its seed,"),
    ],
)
def test_the_seed_step_names_what_is_differentiated(x, seed, objective):
    x = ad.tensor(x)
    with ad.Tape() as tape:
        y = x * x
    tape.gradient(y, x, seed)
    (step,) = steps_of(ad.view(tape), "seed")
    assert f"the derivative of {objective} with respect to" in remarks(step)


def test_a_page_holds_only_the_lines_that_ran_an_op():
    x = ad.tensor(np.ones(2))

    def double(z, password="one"):
        password = "two"
        return z * 2, password

    with ad.Tape() as tape:
        password = "three"
        for row in x:
            password += "four"
            y, _ = double(row)
        np.sin(y)
    page = ad.view(tape).html
    assert "password =" not in page and "password +=" not in page and 'password=\\"' not in page
    for line in ["x = ad.tensor(np.ones(2))", "return z * 2", "for row in x:", "np.sin(y)"]:
        assert line in page


def test_a_rule_that_cannot_be_recorded_shows_its_numbers_without_a_formula():
    op = ad.define_op(
        "Kelvin", scipy.special.ber, lambda g, y, x: g * scipy.special.berp(x), family="elementwise"
    )
    tape = ad.record(lambda x: op(x) * 2, 1.5)
    view = ad.view(tape)
    step = steps_of(view, "backward")[-1]
    assert "rule" not in step
    assert read(view.contents["tape"], step["flows"][0]["contribution"]) == pytest.approx(
        2 * scipy.special.berp(1.5), rel=1e-4
    )
    assert ad.table(tape).latex and ad.draw(tape, step=-2).svg and ad.quiz(tape).html
    with pytest.raises(ad.InputError, match="cannot be recorded"):
        ad.draw(tape, "backward_ops")


@pytest.mark.parametrize("max_nodes", [1, 40])
@pytest.mark.parametrize(("x", "flagged"), [(-1.0, ["x"]), (1.0, [])])
def test_a_skipped_nan_is_reported_only_where_there_is_one(x, flagged, max_nodes):
    def guarded(x, w):
        return np.where(x > 0, np.log(x) + np.sqrt(x), w * 2)

    with np.errstate(invalid="ignore"):
        tape = ad.record(lambda x, w: guarded(x, w).sum(), np.array([x, 4.0]), 1.0)
    steps = steps_of(ad.view(tape, max_nodes=max_nodes), "backward")
    assert [step["heading"][-1] for step in steps if "skipped" in remarks(step)] == flagged
    assert ("a NaN is skipped" in ad.table(tape).text) == bool(flagged)


def test_writes_past_the_limit_leave_the_forward_pass_and_say_so():
    def fill(u):
        for i in range(30):
            u[i] = 0
        return u.sum()

    view = ad.view(ad.record(fill, np.ones(700_000, np.float32)), max_nodes=2)
    assert "no derivatives are shown" in view.contents["tape"]["notes"][0]
    assert not steps_of(view, "backward")


def test_complex_gradients_are_those_that_the_tape_gives():
    tape = ad.record(lambda z: np.abs(np.sin(z) * z) ** 2, np.array(0.5 + 0.25j))
    (expected,) = [g.item() for g in tape.gradient(tape.target, tape.sources)]
    table = ad.table(tape)
    assert table["z"].adjoint == pytest.approx(expected)
    assert "bar(z) = bar(v2) * conj(v1) + bar(v1) * conj(cos(z))" in table.text
    assert table["y"].tangent == pytest.approx(expected.real)
    view = ad.view(tape)
    ((_, shown),) = steps_of(view, "end")[0]["terms"]
    assert complex(shown.replace("−", "-")) == pytest.approx(expected, rel=1e-3)
    assert "conjugated" in remarks(steps_of(view, "backward")[-1])
    assert shown in ad.draw(tape, "both").svg


def test_every_picture_takes_a_fourier_transform():
    tape = ad.record(lambda x: np.sum(np.abs(np.fft.fft(x))[:2] ** 2), np.array([1.0, 2, 3, 5]))
    view = ad.view(tape)
    ((_, shown),) = steps_of(view, "end")[0]["terms"]
    assert read(view.contents["tape"], shown) == pytest.approx([18, 16, 26, 28])
    assert all(slide.svg for slide in ad.draw(tape, step="all"))
    assert ad.table(tape).latex and ad.quiz(tape).html and ad.worksheet(tape).key.html
    assert ad.view(ad.record(lambda x: np.abs(np.fft.fft(x)).sum(), np.arange(300.0))).html
