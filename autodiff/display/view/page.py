"""The stepper's JavaScript and styles, joined into a page that needs nothing else."""

import html
import json
from typing import Any

from autodiff.display.files import bundle

# The frame takes the notebook's theme from the colour scheme of its own element.
_AROUND_FRAME = (
    "<style>.autodiff-still{display:none}"
    "[data-jp-theme-light=true] .autodiff-frame,[data-theme=light] .autodiff-frame,"
    ".vscode-light .autodiff-frame{color-scheme:light}"
    "[data-jp-theme-light=false] .autodiff-frame,[data-theme=dark] .autodiff-frame,"
    ".vscode-dark .autodiff-frame{color-scheme:dark}"
    "@media print{.autodiff-still{display:block}.autodiff-frame{display:none}}</style>"
)


def page(contents: dict[str, Any], title: str) -> str:
    data = json.dumps(contents, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c")
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title>"
        "<style>:root{color-scheme:light dark}html,body,main{height:100%;margin:0}</style>"
        f'</head><body><main></main><script type="application/json">{data}</script>'
        f'<script type="module">{bundle("view/web/page.js")}</script></body></html>'
    )


def embedded(page_html: str, still: str, title: str, height: int) -> str:
    """The page in a frame. An untrusted notebook drops frame and style, which bares the still."""
    source = page_html.replace("&", "&amp;").replace("'", "&#39;")
    return (
        f'{_AROUND_FRAME}<div class="autodiff-still">{still}</div>'
        f'<iframe class="autodiff-frame" title="{html.escape(title)}" sandbox="allow-scripts" '
        f'allow="fullscreen *" style="width:100%;height:{height}px;border:0" '
        f"srcdoc='{source}'></iframe>"
    )
