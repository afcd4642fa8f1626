"""The stepper's JavaScript and styles, joined into a page that needs nothing else."""

import html
import json
from typing import Any

from autodiff.display.draw.palettes import FOLLOW_PAGE_THEME
from autodiff.display.files import bundle

_AROUND_FRAME = (
    f"<style>.autodiff-still{{display:none}}{FOLLOW_PAGE_THEME}"
    "@media print{.autodiff-still{display:block}.autodiff-frame{display:none}}</style>"
)
# Only some browsers hand a frame's colour scheme on to its contents, so it is also sent there.
_SEND_THEME = (
    "const send = () => this.contentWindow?.postMessage("
    "{ theme: getComputedStyle(this).colorScheme }, '*');"
    "const watcher = new MutationObserver("
    "() => (this.isConnected ? send() : watcher.disconnect()));"
    "for (const each of [document.documentElement, document.body])"
    " watcher.observe(each, { attributes: true });"
    "send();"
)


def script_data(contents: Any) -> str:
    """JSON that cannot end, or comment out the end of, the script element that holds it."""
    data = json.dumps(contents, separators=(",", ":"), allow_nan=False, ensure_ascii=False)
    return data.replace("</", "<\\/").replace("<!", "\\u003c!")


def page(contents: dict[str, Any], title: str, script: str) -> str:
    data = script_data(contents)
    return (
        '<!doctype html><html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{html.escape(title)}</title>"
        "<style>:root{color-scheme:light dark}html,body,main{height:100%;margin:0}</style>"
        f'</head><body><main></main><script type="application/json">{data}</script>'
        f'<script type="module">{bundle(script)}</script></body></html>'
    )


def embedded(page_html: str, still: str, title: str, height: int, sandbox: str) -> str:
    """The page in a frame. An untrusted notebook drops frame and style, which shows the still."""
    source = page_html.replace("&", "&amp;").replace("'", "&#39;")
    return (
        f'{_AROUND_FRAME}<div class="autodiff-still">{still}</div>'
        f'<iframe class="autodiff-frame autodiff-themed" title="{html.escape(title)}" '
        f'sandbox="{sandbox}" onload="{_SEND_THEME}" '
        f'allow="fullscreen *" style="width:100%;height:{height}px;border:0" '
        f"srcdoc='{source}'></iframe>"
    )
