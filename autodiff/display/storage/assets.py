"""The widgets' JavaScript and CSS."""

from importlib.resources import files


def bundle(*names: str) -> str:
    """A widget is sent as one module, which cannot import its neighbours, so they are joined."""
    folder = files("autodiff.display.storage")
    return "\n".join((folder / name).read_text(encoding="utf-8") for name in names)
