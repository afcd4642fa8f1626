"""A saved page, driven in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import autodiff as ad
from tests.display import programs
from tests.display.reading import Reader, crossed_lane_names, opened

pytestmark = pytest.mark.browser


@pytest.fixture
def show(page, tmp_path):
    return lambda tape, **options: opened(page, ad.view(tape, **options), tmp_path)


def test_keys_step_forward_and_then_backward(show):
    reader = show(programs.baydin())
    expect(reader.value("v1")).to_have_text("")
    reader.press("ArrowRight")
    expect(reader.value("v1")).to_have_text("0.69315")
    expect(reader.panel(".worked")).to_have_text("v1=log(x1)=log(2)=0.69315")
    reader.press("End")
    expect(reader.value("y")).to_have_text("11.652")
    expect(reader.derivative("x1")).to_have_text("5.5")
    expect(reader.derivative("x2")).to_have_text("1.7163")
    reader.press("ArrowLeft", 2)
    expect(reader.derivative("x1")).to_have_text("5")
    reader.press("Home")
    expect(reader.derivative("x1")).to_have_text("")


def test_a_backward_step_shows_the_chain_rule_the_source_and_the_running_sum(show, page):
    reader = show(programs.baydin())
    reader.go_to("sin(x2) to x2")
    expect(reader.panel(".named").nth(1)).to_have_text("∂v4∂x2=cos(x2)")
    expect(reader.panel(".upstream")).to_have_text("−1")
    expect(reader.panel(".local")).to_have_text("cos(5)=0.28366")
    expect(reader.panel(".contribution")).to_have_text("−0.28366")
    expect(reader.panel(".badge")).to_have_text("1 of 2 contributions in")
    expect(page.locator("mark")).to_have_text("np.sin(x2)")
    reader.go_to("x1 × x2 to x2")
    expect(reader.panel(".total")).to_have_text("x2=−0.28366+2=1.7163")


def test_play_and_scrub(show, page):
    page.clock.install()
    reader = show(programs.baydin())
    reader.button("Play").click()
    page.clock.run_for(60_000)
    expect(page.locator(".counter")).to_have_text("15 / 15")
    expect(reader.button("Play")).to_be_visible()
    page.get_by_label("Step", exact=True).fill("2")
    expect(reader.panel("h2")).to_contain_text("v2 = x1 × x2")


def test_a_tie_is_flagged_with_its_convention(show):
    reader = show(ad.record(lambda a, b: np.maximum(a, b), 1.0, 1.0))
    reader.go_to("to a")
    expect(reader.panel(".alarm")).to_contain_text("half")
    expect(reader.panel(".contribution")).to_have_text("0.5")


def test_a_rule_that_clips_is_given_no_local_derivative(show):
    clip = ad.custom_gradient(lambda x: (x, lambda g: np.clip(g, -1, 1)))
    reader = show(ad.record(lambda x: clip(x) * 5, 2.0))
    reader.go_to("to x")
    expect(reader.panel(".cell")).to_have_text(["5", "1"])
    expect(reader.panel()).not_to_contain_text("local derivative")


def test_a_custom_gradient_shows_its_local_derivative(show):
    triple = ad.custom_gradient(lambda x: (x, lambda g: 3 * g))
    reader = show(ad.record(lambda x: triple(x) * 5, 2.0))
    reader.go_to("to x")
    expect(reader.panel(".local")).to_have_text("3")
    expect(reader.panel(".contribution")).to_have_text("15")


def test_forward_mode_and_the_cost_of_both_modes(show, page):
    reader = show(programs.baydin())
    reader.button("Forward mode").click()
    reader.press("End")
    expect(reader.derivative("y")).to_have_text("5.5")
    expect(reader.panel(".costs")).to_contain_text(re.compile("reverse mode1 pass.*mode2 passes"))
    page.get_by_label("seed").select_option("x2")
    expect(reader.derivative("y")).to_have_text("1.7163")


def test_it_can_open_in_forward_mode(show):
    reader = show(programs.baydin(), mode="forward", wrt="x2", step=-1)
    expect(reader.derivative("y")).to_have_text("1.7163")


def test_backward_ops_are_tied_to_their_origin(show, page):
    reader = show(programs.baydin())
    reader.button("Backward ops").click()
    reader.go_to("cos(x2)")
    expect(reader.node("v4")).to_have_attribute("data-state", "receiving")
    expect(page.locator("mark")).to_have_text("np.sin(x2)")
    reader.press("End")
    expect(reader.value("∇x2")).to_have_text("1.7163")


def test_a_second_derivative_is_just_another_tape(show):
    x = ad.tensor(2.0)
    with ad.Tape() as tape:
        slope = tape.gradient(x**3, x)
    reader = show(tape, target=slope, step=-1)
    expect(reader.derivative("x")).to_have_text("12")


def test_the_inspector_shows_arrays_attributes_and_saved_bytes(show, page):
    reader = show(ad.record(lambda A, B: A @ B, np.array([[1.0, 2.0]]), np.array([[3.0], [4.0]])))
    reader.node("A").click()
    expect(page.locator(".inspector .gradient .cell")).to_have_text(["3", "4"])
    reader.node("y").click()
    expect(page.locator(".inspector dl")).to_contain_text("transpose_aFalse")
    expect(page.locator(".inspector dl")).to_contain_text("32 bytes")


def test_a_large_array_is_a_heat_map(show, page):
    reader = show(ad.record(lambda x: x.sum(), np.arange(40_000.0).reshape(200, 200)))
    reader.node("x").click()
    expect(page.locator(".inspector canvas")).to_have_count(1)
    expect(page.locator(".inspector .value")).to_contain_text("0 to 39999")
    expect(page.locator(".inspector .gradient")).to_contain_text("all 1")


def test_pointing_shows_a_row_times_a_column_even_through_zeros(show):
    A, B = np.array([[1.0, 2.0], [3.0, 0.0]]), np.ones((2, 3))
    reader = show(ad.record(lambda A, B: A @ B, A, B))
    reader.go_to("to B")
    reader.panel(".contribution .cell").nth(4).hover()
    expect(reader.panel(".readout")).to_have_text("B[1, 1] gets 1 × 2 + 1 × 0 = 2")
    expect(reader.panel(".card.value .lit")).to_have_text(["2", "0"])


@pytest.mark.parametrize(
    ("f", "readout"),
    [
        (lambda b: b + np.zeros((3, 2)), "b[0] gets 1 + 1 + 1 = 3"),
        (lambda b: b[[0, 1, 0]], "b[0] gets 1 + 1 = 2"),
        (lambda b: b[1:], "b[0] gets nothing"),
    ],
)
def test_pointing_shows_what_a_broadcast_sums_and_where_an_index_scatters(show, f, readout):
    reader = show(ad.record(f, np.ones(2)))
    reader.go_to("to b")
    reader.panel(".contribution .cell").first.hover()
    expect(reader.panel(".readout")).to_have_text(readout)


def test_the_jacobian_is_one_click_away(show):
    reader = show(ad.record(lambda z: ad.nn.softmax(z), np.zeros(2)))
    reader.go_to("to z")
    reader.button("Jacobian").click()
    expect(reader.panel(".jacobian .cell")).to_have_text(["0.25", "−0.25", "−0.25", "0.25"])


def test_a_click_opens_a_fold_and_its_sums_go_on_from_the_later_turns(show, page):
    def f(w, h):
        for _ in range(50):
            h = h + w
        return h

    reader = show(ad.record(f, 1.0, 0.0), step=-1)
    expect(reader.derivative("w")).to_have_text("50")
    reader.node("h⁽⁵⁰⁾").click()
    reader.node("h⁽³⁰⁾").click()
    expect(page.locator(".crumbs button")).to_have_text(["tape", "add × 50", "add #21–30"])
    reader.press("Home")
    reader.go_to("to w")
    expect(reader.panel(".total")).to_have_text("w=20+1=21")
    expect(reader.panel(".badge")).to_have_text("21 of 50 contributions in")
    reader.button("tape").click()
    expect(reader.derivative("w")).to_have_text("50")


@pytest.mark.slow
def test_what_is_left_out_is_said_and_can_be_asked_for(show, page):
    tape = programs.scalar_loop(6000)
    reader = show(tape)
    for name in ("h⁽²⁰⁰⁰⁾", "h⁽¹⁰⁰⁰⁾", "h⁽¹⁰⁰⁾"):
        reader.node(name).click()
    expect(page.locator(".notes")).to_contain_text("cannot be opened")
    reader.go_to("h⁽⁵⁰⁾")
    expect(reader.panel()).to_contain_text("ad.view(tape, inside=121)")
    expect(show(tape, inside=121).node("h⁽⁴¹⁾")).to_have_count(1)


def test_gradient_size_colours_the_nodes(show):
    reader = show(ad.record(lambda small, large: small * 1e-6 + large * 1e6, 1.0, 1.0))
    reader.button("Gradient size").click()
    expect(reader.node("small")).to_have_attribute("style", re.compile(r"--small\) 100%"))
    expect(reader.node("large")).to_have_attribute("style", re.compile(r"--large\) 100%"))


def test_each_replica_shows_its_own_numbers(show):
    reader = show(programs.two_replicas(), step=-1)
    expect(reader.value("local", lane=0)).to_have_text("9")
    expect(reader.value("local", lane=1)).to_have_text("36")
    expect(reader.derivative("w")).to_have_text("30")


@pytest.mark.parametrize("make", [programs.data_parallel, programs.two_replicas])
def test_two_lanes_are_legible_in_a_notebook(show, page, make):
    page.set_viewport_size({"width": 948, "height": 760})
    reader = show(make())
    expect(page.locator(".minimap")).to_be_hidden()
    first, second = [reader.node("local", lane) for lane in range(2)]
    assert 12 * first.evaluate("box => box.getScreenCTM().a") >= 11
    assert first.bounding_box()["y"] < second.bounding_box()["y"]
    assert crossed_lane_names(page.locator(".stepper")) == []
    page.set_content(ad.draw(make(), "both").svg)
    assert crossed_lane_names(page.locator("svg")) == []


def test_each_replica_sends_its_gradient_into_replicate(show, page):
    show(programs.data_parallel()).go_to("to w")
    expect(page.locator(".tag")).to_have_text(["15", "3", "12"])


def test_the_titles_of_heat_maps_share_a_baseline(show):
    reader = show(programs.two_blocks(), inside="softmax")
    reader.go_to("Backward")
    labels = reader.panel("figcaption .shape").all()
    assert len(labels) > 2
    assert len({label.bounding_box()["y"] for label in labels[:3]}) == 1


def test_the_view_follows_the_active_node_and_can_be_moved(show, page):
    reader = show(programs.mlp())
    expect(page.locator(".minimap")).to_be_hidden()
    reader.press("+", 4)
    expect(page.locator(".minimap")).to_be_visible()
    expect(reader.node("loss")).not_to_be_in_viewport()
    reader.go_to("Seed")
    expect(reader.node("loss")).to_be_in_viewport(ratio=1)
    before = reader.node("loss").bounding_box()
    page.mouse.move(600, 60)
    page.mouse.down()
    page.mouse.move(500, 60, steps=3)
    page.mouse.up()
    assert reader.node("loss").bounding_box()["x"] == pytest.approx(before["x"] - 100)
    reader.button("Zoom in").click()
    assert reader.node("loss").bounding_box()["width"] > before["width"]
    page.locator(".minimap rect").first.click(force=True)
    expect(reader.node("x")).to_be_in_viewport()
    reader.button("Fit the graph").click()
    for name in ("x", "loss"):
        expect(reader.node(name)).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize(
    "make", [programs.mlp, programs.rnn, programs.two_replicas, lambda: programs.transformer(2)]
)
def test_every_step_of_every_mode_shows_without_a_gap(show, page, make):
    show(make())
    seen = page.evaluate("""() => {
        const root = document.querySelector("main").shadowRoot, texts = [];
        for (let tab = 0; tab < 3; tab++) {
            root.querySelectorAll(".tabs button")[tab].click();
            for (let step = 0; step <= root.querySelector(".scrubber").max; step++) {
                root.querySelector(".icon.next").click();
                texts.push(root.querySelector(".stepper").textContent);
            }
        }
        return texts;
    }""")
    assert len(set(seen)) > 10
    assert not [text for text in seen if re.search(r"undefined|null|NaN|\[object", text)]


def test_numbers_that_are_not_finite(show):
    reader = show(ad.record(lambda x: np.sqrt(x), 0.0), step=-1)
    expect(reader.derivative("x")).to_have_text("∞")


def test_names_source_and_attributes_stay_text(show, page):
    x = ad.tensor(1.0, name="</script><img src=x>'&")
    with ad.Tape() as tape:
        ad.check_numerics(x, "<!--<script></mtext><img src=x>")
    page.set_content(tape._repr_mimebundle_()["text/html"])
    frame = page.frame_locator("iframe")
    Reader(frame, page).button("Next step").click()
    expect(frame.locator("mark")).to_contain_text("<!--<script></mtext><img src=x>")
    expect(frame.locator(".worked")).to_contain_text("</script><img src=x>'&")
    expect(frame.locator("img")).to_have_count(0)


def test_code_with_no_file_still_steps(show, page):
    reader = show(programs.unstructured(5), step=1)
    expect(page.locator(".source")).to_contain_text("no source file")
    expect(reader.value("v1")).not_to_be_empty()


def test_several_views_on_one_page_keep_apart(page):
    output = programs.baydin()._repr_mimebundle_()["text/html"]
    page.set_content(output + output)
    first, second = [Reader(page.locator("iframe").nth(i).content_frame, page) for i in range(2)]
    second.button("Last step").click()
    expect(second.derivative("x1")).to_have_text("5.5")
    expect(first.derivative("x1")).to_have_text("")


def test_themes(show, page):
    page.emulate_media(color_scheme="dark")
    reader = show(programs.baydin())
    expect(page.locator(".stepper")).to_have_css("color-scheme", "dark")
    reader.button("Switch between light and dark").click()
    expect(page.locator(".stepper")).to_have_css("background-color", "rgb(255, 255, 255)")


def test_a_narrow_page_keeps_every_control_in_sight_and_labelled(show, page):
    page.set_viewport_size({"width": 380, "height": 640})
    reader = show(programs.baydin(), step=14)
    for button in page.locator("button:visible").all():
        expect(button).to_be_in_viewport(ratio=1)
        expect(button).to_have_accessible_name(re.compile(r"\w"))
    expect(reader.panel(".contribution")).to_be_in_viewport(ratio=1)


# The smallest type in the graph, in pixels on screen, and the nodes that are not wholly in view.
LEGIBILITY = """() => {
    const root = document.querySelector("main").shadowRoot;
    const pane = root.querySelector(".canvas").getBoundingClientRect();
    const size = (text) => parseFloat(getComputedStyle(text).fontSize) * text.getScreenCTM().d;
    const isCut = (shape) => {
        const { left, top, right, bottom } = shape.getBoundingClientRect();
        return left < pane.left || top < pane.top || right > pane.right || bottom > pane.bottom;
    };
    const cut = [...root.querySelectorAll("g.shape")].filter(isCut);
    const sizes = [...root.querySelectorAll(".canvas text")].map(size);
    return [Math.min(...sizes), cut.map((shape) => shape.dataset.name)];
}"""


@pytest.mark.parametrize("make", programs.MODELS)
def test_a_model_and_each_level_of_it_is_wholly_in_view_at_11_pixels(page, tmp_path, make):
    view = ad.view(make(), step=-1)
    page.set_viewport_size({"width": 1100, "height": min(view.height, 800)})
    opened(page, view, tmp_path)
    while True:
        smallest, cut = page.evaluate(LEGIBILITY)
        assert smallest >= 11 and not cut, page.locator(".crumbs").text_content()
        if not page.locator("g.box.fold").count():
            break
        page.locator("g.box.fold").first.click()


def test_the_chart_plots_each_variable_that_a_loop_carries(show):
    reader = show(programs.exploding())
    reader.go_to("to w")
    h = [np.array([1e-3, 2e-3]) * 1.4**i for i in range(1, 31)]
    first = np.linalg.norm(sum(2 * (later - 0.5) * 1.4**i for i, later in enumerate(h)))
    last = np.linalg.norm(2 * (h[-1] - 0.5))
    expect(reader.panel(".key")).to_have_text(
        [f"h {first / 1e6:.3g}e6 to {last:.3g}", "loss 1 to 1"]
    )


@pytest.mark.parametrize(
    ("f", "gradient"), [(lambda x: x if x >= 0 else -x, "1"), (lambda x: x if x < 0 else 5.0, "0")]
)
def test_a_branch_that_runs_no_op_still_has_a_gradient(show, f, gradient):
    reader = show(ad.record(f, 2.0), step=-1)
    expect(reader.panel(".equation")).to_have_text(f"x={gradient}")


def test_an_input_that_a_branch_never_uses_gets_0(show):
    reader = show(ad.record(lambda x, y: x * x if x > 0 else y, 2.0, 1.0), step=-1)
    expect(reader.panel(".equation")).to_have_text(["x=4", "y=0"])
    expect(reader.panel()).to_contain_text("No gradient reaches y")


def test_a_fold_with_two_outputs_shows_numbers_that_add_up(show, page):
    def cell(x):
        c = 3 * x
        h = c * c
        return c, h

    def f(x):
        c, h = cell(x)
        return c + h

    reader = show(ad.record(f, 2.0), max_nodes=2)
    reader.go_to("to x")
    expect(reader.panel(".worked")).to_have_text("x+=c·∂c∂x+h·∂h∂x=1·3+1·36=39")
    reader.press("i")
    expect(page.locator(".inspector .gradient .cell")).to_have_text(["13", "1", "1"])


def test_a_small_jacobian_has_numbers_indices_and_a_scale(show, page):
    page.set_viewport_size({"width": 1100, "height": 800})
    reader = show(ad.record(lambda A: A * A.sum(), np.arange(12.0).reshape(3, 4)))
    reader.go_to("to A")
    reader.press("j")
    expect(reader.panel(".jacobian .numbered .cell")).to_have_count(144)
    expect(reader.panel(".jacobian .index").nth(12)).to_have_text("2,3")
    expect(reader.panel(".jacobian .scale")).to_have_text("−6666")


def test_the_view_follows_the_keyboards_focus(show, page):
    reader = show(programs.two_blocks())
    reader.press("+", 4)
    for _ in range(page.locator("g.box").count()):
        reader.press("ArrowDown")
        expect(page.locator("g.box:focus")).to_be_in_viewport(ratio=0.99)
    reader.press("Enter")
    expect(page.locator(".inspector h2")).to_contain_text("loss")


def test_everything_is_a_few_keys_away(show, page):
    reader = show(programs.two_blocks())
    for _ in range(25):
        reader.press("Tab")
        if page.locator(".scrubber:focus").count():
            break
    expect(page.locator(".scrubber")).to_be_focused()
    reader.press("ArrowRight", 2)
    reader.press("o")
    expect(page.locator(".crumbs button")).to_have_text(["tape", "block × 2"])
    reader.press("]")
    expect(reader.panel("h2")).to_have_text("Upstream")
    reader.press("Escape")
    reader.press("2")
    expect(reader.button("Forward mode")).to_have_attribute("aria-pressed", "true")
    reader.press("?")
    expect(page.locator(".help")).to_be_visible()


def test_the_arrow_keys_move_among_the_elements(show):
    reader = show(ad.record(lambda A: A * 2, np.ones((2, 2))))
    reader.go_to("to A")
    for key in ("e", "ArrowDown", "ArrowRight"):
        reader.press(key)
    expect(reader.panel(".readout")).to_have_text("A[1, 1] gets 1 × 2 = 2")


def test_a_long_formula_wraps_at_400_pixels(show, page):
    page.set_viewport_size({"width": 400, "height": 800})
    f = ad.define_op(
        "Long",
        np.sin,
        lambda g, y, x: g * (np.sin(x) + np.cos(x) * x - np.exp(x) + np.tanh(x) * y - x * y),
        family="elementwise",
    )
    reader = show(ad.record(lambda angle: f(angle), 1.2345))
    reader.go_to("to angle")
    assert reader.panel(".body").evaluate("body => body.scrollWidth <= body.clientWidth")
    assert len({piece.bounding_box()["y"] // 15 for piece in reader.panel(".local math").all()}) > 1


def test_a_stepper_in_a_page_follows_its_theme_button(page):
    page.emulate_media(color_scheme="dark")
    page.set_content(programs.baydin()._repr_mimebundle_()["text/html"])
    for button, theme in [
        ("light", "light"),
        ("dark", "dark"),
        ("light", "light"),
        ("auto", "dark"),
    ]:
        page.evaluate("theme => { document.body.dataset.theme = theme }", button)
        expect(page.frame_locator("iframe").locator(".stepper")).to_have_css("color-scheme", theme)


def test_a_write_is_a_step_that_marks_its_elements(show):
    def f(x, v):
        u = x.copy()
        u[1:] = v
        return np.sum(u**2)

    reader = show(ad.record(f, np.array([1.0, 2.0, 3.0]), np.array([4.0, 5.0])))
    reader.go_to("set(v)")
    expect(reader.panel()).to_contain_text("replaces 2 of the 3 elements of u")
    expect(reader.panel(".marked")).to_have_text(["2", "3", "4", "5"])
    reader.go_to("set(v) to v")
    expect(reader.panel()).to_contain_text("goes to v")
    expect(reader.panel(".contribution .cell")).to_have_text(["8", "10"])
    reader.go_to("set(v) to u")
    expect(reader.panel()).to_contain_text("Their gradient is cleared")
    expect(reader.panel(".contribution .cell")).to_have_text(["2", "0", "0"])
    expect(reader.panel(".marked")).to_have_text(["8", "10", "0", "0"])


def test_a_skipped_nan_is_pointed_out(show):
    with np.errstate(invalid="ignore"):
        tape = ad.record(lambda x: np.where(x > 0, np.sqrt(x), x).sum(), np.array([-1.0, 4.0]))
    reader = show(tape)
    reader.go_to("sqrt(x) to x")
    expect(reader.panel(".alarm")).to_contain_text("a NaN is skipped")
    expect(reader.panel(".marked")).to_have_text(["0", "NaN"])
    reader.press("e")
    expect(reader.panel(".readout")).to_have_text("x[0] gets nothing")


def test_ops_give_up_their_operands_before_anything_is_folded(show, page):
    def g(hidden):
        for _ in range(30):
            hidden = np.log1p(hidden)
        return hidden

    page.set_viewport_size({"width": 1100, "height": 800})
    reader = show(ad.record(g, 1.0), step=30)
    expect(reader.node("hidden⁽³⁰⁾").locator(".title")).to_have_text("hidden⁽³⁰⁾ = log1p")
    expect(reader.panel("h2")).to_contain_text("log1p(hidden⁽²⁹⁾)")
    assert page.evaluate(LEGIBILITY)[0] >= 11
