"""An open checkpoint as a table, made from its header alone."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from itertools import islice

from autodiff.checkpoint.entry import TensorInfo

TEXT_ROWS = 20
HTML_ROWS = 500
METADATA_ROWS = 20
LONGEST_TEXT = 200

_CELL = "padding:2px 10px;text-align:{};white-space:nowrap"
_BAR = '<div style="width:{:.0f}px;min-width:1px;height:9px;background:#3b8bc9"></div>'


def totals(tensors: Sequence[TensorInfo]) -> str:
    values = sum(math.prod(tensor.shape) for tensor in tensors)
    size = format_bytes(sum(tensor.nbytes for tensor in tensors))
    return f"{len(tensors):,} tensor{'' if len(tensors) == 1 else 's'}, {values:,} values, {size}"


def shorten(text: str) -> str:
    """Make text short enough for a table, and drop the lone surrogates that JSON allows."""
    short = text if len(text) <= LONGEST_TEXT else text[:LONGEST_TEXT] + "..."
    return short.encode(errors="replace").decode()


def format_shape(shape: Sequence[int], times: str = "×") -> str:
    return f" {times} ".join(map(str, shape)) or "scalar"


def format_bytes(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB", "TiB"):
        if count < 1024 or unit == "TiB":
            break
        count /= 1024
    return f"{count:.0f} {unit}" if unit == "B" else f"{count:.1f} {unit}"


def as_text(label: str, tensors: Sequence[TensorInfo]) -> str:
    rows = [_cells(tensor, "x") for tensor in tensors[:TEXT_ROWS]]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"Checkpoint {label}: {totals(tensors)}"]
    lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    if len(tensors) > TEXT_ROWS:
        lines.append(f"  ... and {len(tensors) - TEXT_ROWS:,} more")
    return "\n".join(lines)


def as_html(label: str, tensors: Sequence[TensorInfo], metadata: Mapping[str, str]) -> str:
    """It is styled inline in the page's own colours, so it suits any theme, trusted or not."""
    largest = max((tensor.nbytes for tensor in tensors), default=0) or 1
    rows = [_html_row("th", ("Tensor", "Shape", "Dtype", "Size"), "")]
    for tensor in tensors[:HTML_ROWS]:
        rows.append(_html_row("td", _cells(tensor), _BAR.format(100 * tensor.nbytes / largest)))
    notes = [
        f"<div><b>{escape(shorten(key))}</b>: {escape(shorten(value))}</div>"
        for key, value in islice(metadata.items(), METADATA_ROWS)
    ]
    if len(metadata) > METADATA_ROWS:
        notes.append(f"<div>… and {len(metadata) - METADATA_ROWS:,} more in .metadata</div>")
    if len(tensors) > HTML_ROWS:
        notes.insert(0, f"<div>… and {len(tensors) - HTML_ROWS:,} more in .tensors</div>")
    return (
        '<div class="tex2jax_ignore mathjax_ignore">'
        f"<div><b>{escape(shorten(label))}</b></div><div>{totals(tensors)}</div>"
        '<div style="display:inline-block;max-height:24em;overflow:auto;margin:6px 0">'
        f'<table style="margin:0">{"".join(rows)}</table></div>{"".join(notes)}</div>'
    )


def _cells(tensor: TensorInfo, times: str = "×") -> tuple[str, ...]:
    shape = format_shape(tensor.shape, times)
    return (shorten(tensor.name), shape, tensor.dtype, format_bytes(tensor.nbytes))


def _html_row(tag: str, texts: Sequence[str], bar: str) -> str:
    cells = [
        f'<{tag} style="{_CELL.format(side)}">{escape(text)}</{tag}>'
        for text, side in zip(texts, ("left", "right", "left", "right"), strict=True)
    ]
    return f"<tr>{''.join(cells)}<{tag}>{bar}</{tag}></tr>"
