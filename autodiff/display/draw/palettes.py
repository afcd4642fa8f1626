"""The colours of still pictures. They match those of the stepper's theme.css."""

from typing import NamedTuple


class Palette(NamedTuple):
    """Blue for values and orange for gradients stay apart under every common colour blindness."""

    paper: str
    ink: str
    muted: str
    line: str
    faint: str
    shade: str
    value: str
    value_line: str
    value_wash: str
    gradient: str
    gradient_line: str
    gradient_wash: str
    mark: str


LIGHT = Palette(
    *("#ffffff", "#1c2330", "#626c7c", "#aab2bf", "#d9dde3", "#f5f6f8"),
    *("#1761b0", "#8fb4de", "#eaf2fc", "#b8500a", "#e0a878", "#fdf2e8", "#9c2a8f"),
)
DARK = Palette(
    *("#16191f", "#e6e9ef", "#9aa4b4", "#667183", "#363d49", "#1f242c"),
    *("#7db8f5", "#4e6e91", "#1e2a3a", "#f5a962", "#8a6747", "#35291f", "#f08fe4"),
)
PALETTES = {None: LIGHT, "light": LIGHT, "dark": DARK}  # By theme.

# A page tells an image or a frame the theme through the colour scheme of its element.
FOLLOW_PAGE_THEME = (
    ":is([data-jp-theme-light=true],[data-theme=light],.vscode-light) .autodiff-themed"
    "{color-scheme:light}"
    ":is([data-jp-theme-light=false],[data-theme=dark],[theme=dark],.vscode-dark) .autodiff-themed"
    "{color-scheme:dark}"
)


def with_dark_form(svg: str) -> str:
    """A light picture, made to turn dark on a dark page."""
    rules = "".join(
        f'[{paint}="{light}"]{{{paint}:{dark}}}'
        for light, dark in zip(LIGHT, DARK, strict=True)
        for paint in ("fill", "stroke")
    )
    style = f"<style>@media screen and (prefers-color-scheme:dark){{{rules}}}</style>"
    return svg.replace("</svg>", f"{style}</svg>")
