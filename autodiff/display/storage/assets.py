"""The widgets' JavaScript and CSS."""

import re
from importlib.resources import files

from autodiff.display.files import asset


def _read(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


STYLES = _read("storage.css")


def script(*names: str) -> str:
    """A widget is sent as one module, which cannot import its neighbours, so they are joined."""
    shared = [asset(f"web/{name}.js") for name in ("dom", "numbers")]
    shared = [re.sub(r"(?m)^(import .*|export )", "", source) for source in shared]
    shared += [_read("elements.js"), _read("charts.js")]
    return "\n".join([*shared, *map(_read, names)])
