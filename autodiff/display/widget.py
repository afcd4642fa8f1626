"""A widget that leaves its last picture in the notebook, for when its kernel has gone."""

import sys
import uuid
from typing import Any

import anywidget
from IPython.display import DisplayHandle, display

if sys.platform == "emscripten":
    from pyodide.ffi import jsnull

# Without its kernel, JupyterLab writes "model not found" in the output before the picture.
_HIDE_THE_EMPTY_WIDGET = (
    ".jp-OutputArea-child:has(+ .jp-OutputArea-child .autodiff-last-picture)"
    " > .jp-OutputArea-output:not(:has(*)){display:none}"
)


class Widget(anywidget.AnyWidget):
    """A subclass gives `picture`, and calls `update_picture` when that would have changed.

    A cell shows the widget and then its picture. The live widget's style hides the picture.
    """

    _css = ""

    def __init__(self, **traits: Any) -> None:
        self._shown: list[DisplayHandle] = []
        self._key = f"autodiff-{uuid.uuid4().hex}"
        # anywidget keeps one style sheet for each id, which by default a whole class shares.
        css = f"{type(self)._css}.{self._key}{{display:none}}"
        super().__init__(_css=css, _anywidget_id=self._key, **traits)

    def picture(self) -> str:
        """The present state as HTML that needs no script."""
        raise NotImplementedError

    def update_picture(self) -> None:
        for handle in self._shown:
            handle.update(self._last_picture(), raw=True)  # type: ignore[no-untyped-call]

    if sys.platform == "emscripten":
        # JupyterLite would drop a None, and passes JavaScript's null as an object of its own.

        def get_state(self, *args: Any, **options: Any) -> Any:
            return _replaced(super().get_state(*args, **options), None, jsnull)

        def set_state(self, sync_data: Any) -> None:
            super().set_state(_replaced(sync_data, jsnull, None))

    def _ipython_display_(self, **options: Any) -> None:
        live, metadata = super()._repr_mimebundle_() or ({}, {})
        display(live | {"text/plain": ""}, metadata=metadata, raw=True)  # type: ignore[no-untyped-call]
        handle = display(self._last_picture(), raw=True, display_id=self._key)  # type: ignore[no-untyped-call]
        self._shown = [handle] if handle else []

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """For a host that takes a single output."""
        live, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return live | {"text/html": self.picture()}, metadata

    def _last_picture(self) -> dict[str, str]:
        classes = f"autodiff-last-picture {self._key}"
        shown = (
            f'<style>{_HIDE_THE_EMPTY_WIDGET}</style><div class="{classes}">{self.picture()}</div>'
        )
        return {"text/html": shown, "text/plain": repr(self)}


def _replaced(data: Any, old: Any, new: Any) -> Any:
    if isinstance(data, dict):
        return {key: _replaced(value, old, new) for key, value in data.items()}
    if isinstance(data, (list, tuple)):
        return [_replaced(item, old, new) for item in data]
    return new if data is old else data
