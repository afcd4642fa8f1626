"""Reading a picture or a stepper as its user would."""

from xml.etree import ElementTree

SVG = "{http://www.w3.org/2000/svg}"


def texts_of(drawing, kind="node"):
    """The words on each node or edge of a drawing, in one string for each."""
    groups = ElementTree.fromstring(drawing.svg).iter(f"{SVG}g")
    return [
        " ".join(" ".join(text.text or "" for text in group.iter(f"{SVG}text")).split())
        for group in groups
        if group.get("class") == kind
    ]


def node_text(drawing, start):
    (found,) = [text for text in texts_of(drawing) if f"{text} ".startswith(f"{start} ")]
    return found


class Reader:
    """A stepper in a page, a frame or a widget."""

    def __init__(self, scope, page):
        self.scope, self.page = scope, page

    def press(self, key, times=1):
        for _ in range(times):
            self.page.keyboard.press(key)

    def node(self, name, lane=None):
        on_lane = "" if lane is None else f'[data-lane="{lane}"]'
        return self.scope.locator(f'g.box[data-name="{name}"]{on_lane}')

    def value(self, name, lane=None):
        return self.node(name, lane).locator(".number.value")

    def derivative(self, name, lane=None):
        return self.node(name, lane).locator(".number.derivative")

    def panel(self, selector=""):
        return self.scope.locator(f".step {selector}")

    def button(self, name):
        return self.scope.get_by_role("button", name=name, exact=True)

    def go_to(self, heading):
        """Step on until the panel's heading has these words."""
        for _ in range(100):
            if heading in self.panel("h2").text_content():
                return
            self.press("ArrowRight")
        raise AssertionError(f"No step is headed {heading!r}.")


def crossed_lane_names(scope):
    """The labels of lanes that an arrow passes through, in a stepper or a still picture."""
    return scope.evaluate("""root => [...root.querySelectorAll(".lane-name, .cluster text")]
        .filter((label) => {
            const { x, y, width, height } = label.getBBox();
            return [...root.querySelectorAll("path.arrow, .edge path")].some((path) =>
                Array.from({ length: path.getTotalLength() }, (_, i) => path.getPointAtLength(i))
                    .some((p) => p.x > x && p.x < x + width && p.y > y && p.y < y + height));
        }).map((label) => label.textContent)""")


def opened(page, view, folder):
    """The view, saved and opened with the network off."""
    path = folder / "view.html"
    view.save(path)
    page.context.set_offline(True)
    page.emulate_media(reduced_motion="reduce")
    page.goto(path.as_uri())
    return Reader(page, page)
