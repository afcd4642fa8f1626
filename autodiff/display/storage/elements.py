"""The HTML that both widgets are made of. The live widget and its still picture share it."""

import base64
import re
from collections.abc import Iterable
from html import escape
from typing import Any

from autodiff.checkpoint.summary import format_bytes
from autodiff.display.files import asset

STYLES = asset("storage/storage.css")


class Markup(str):
    """Finished HTML. Any other string is a user's text, and is escaped."""


def join(*children: Any) -> Markup:
    """Strings, markup and nested lists of them. None and False are left out."""
    parts = []
    for child in children:
        if isinstance(child, str):
            parts.append(child if isinstance(child, Markup) else escape(child))
        elif child is not None and child is not False:
            parts.append(join(*child))
    # A name from a file may hold a lone surrogate, which could not be sent to the page.
    return Markup("".join(parts).encode(errors="replace").decode())


def tag(description: str, *children: Any, **attributes: Any) -> Markup:
    """`tag("div.note", "text", aria_label="x")` has the class ads-note and an aria-label."""
    name, *kinds = description.split(".")
    attributes["class"] = " ".join(f"ads-{kind}" for kind in kinds) or None
    pairs = []
    for key, value in attributes.items():
        if value is not None:
            text = f"{value:.6g}" if isinstance(value, float) else str(value)
            pairs.append(f' {key.replace("_", "-")}="{escape(text)}"')
    end = "" if name == "img" else f"{join(*children)}</{name}>"
    return Markup(f"<{name}{''.join(pairs)}>{end}")


def figure(label: str, value: str, is_alarming: bool = False) -> Markup:
    kind = "div.figure.alarm" if is_alarming else "div.figure"
    return tag(kind, tag("b", value), " ", tag("span", label))


def note(*children: Any) -> Markup:
    return tag("div.note", *children)


def heading(text: str) -> Markup:
    return tag("div.heading", text)


def table(kind: str, head: Iterable[str], rows: Iterable[Markup]) -> Markup:
    titles = tag("tr", [tag("th", title) for title in head])
    return tag(f"table.{kind}", tag("thead", titles), tag("tbody", rows))


def still(*children: Any) -> str:
    """A picture that needs no script. Charts become images, which any notebook will show."""

    def as_image(chart: re.Match[str]) -> str:
        source = data_address("image/svg+xml", chart[0].encode())
        return f'<img class="ads-chart" src="{source}" alt="{chart[1]}">'

    body = re.sub(r'<svg aria-label="([^"]*)".*?</svg>', as_image, join(*children), flags=re.DOTALL)
    body = re.sub("<button .*?</button>", "", body)
    classes = "ads ads-still tex2jax_ignore mathjax_ignore"
    return f'<style>{STYLES}</style><div class="{classes}">{body}</div>'


def data_address(media_type: str, data: bytes) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def percent(part: float, whole: float = 1.0) -> str:
    """Only none is 0% and only all is 100%: other shares get as many digits as that takes."""
    for decimals in range(1, 16):
        text = f"{100 * part / whole:.{decimals}f}".rstrip("0").rstrip(".")
        if part in (0, whole) or text not in ("0", "100"):
            break
    return f"{text}%"


def size(nbytes: float) -> str:
    return format_bytes(nbytes).replace(".0 ", " ")


def short_names(paths: Iterable[str]) -> dict[str, str]:
    """Each path's last part, with as many folders as it takes to tell the paths apart."""
    parts = {path: re.split(r"[/\\]", path.rstrip("/")) for path in paths}
    depth, deepest = 1, max(map(len, parts.values()), default=1)
    while depth < deepest and len({tuple(each[-depth:]) for each in parts.values()}) < len(parts):
        depth += 1
    return {path: "/".join(each[-depth:]) for path, each in parts.items()}


def counting_order(name: object) -> list[int | str]:
    """A sort key that puts step-2 before step-10."""
    return [int(part) if part.isdecimal() else part for part in re.split(r"(\d+)", str(name))]
