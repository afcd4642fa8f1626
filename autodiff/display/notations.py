"""Ways to write the pieces of a formula: plain text, HTML, LaTeX and MathML."""

import html
import re

_GREEK_NAMES = """alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho
sigma tau upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega"""
_GREEK = dict(zip("αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ", _GREEK_NAMES.split(), strict=True))
_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"−": "-", "…": r"\ldots{}", "·": r"$\cdot$", "×": r"$\times$", "∇": r"$\nabla$"}
    | {letter: f"$\\{name}$" for letter, name in _GREEK.items()}
)
_LATEX_SIGNS = {"·": r"\cdot", "⊙": r"\odot", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "−": "-"}
_NAME = re.compile(r"(?s)(.+?)(\d*)(?:⁽(.*)⁾)?")
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


class Text:
    """Methods take pieces that are already written, except for parameters named `text`."""

    groups_fractions = False  # Whether a fraction or a power needs no brackets within it.

    def name(self, text: str, accent: str = "") -> str:
        return f"{accent}({text})" if accent else text

    def number(self, text: str) -> str:
        return text

    def word(self, text: str) -> str:
        return text

    def sign(self, text: str) -> str:
        return text

    def infix(self, left: str, text: str, right: str) -> str:
        return f"{left} {self.sign(text)} {right}"

    def row(self, *pieces: str) -> str:
        return "".join(pieces)

    def listing(self, pieces: list[str]) -> str:
        return ", ".join(pieces)

    def brackets(self, inside: str, pair: str = "()") -> str:
        return pair[0] + inside + pair[1]

    def fraction(self, top: str, bottom: str) -> str:
        return f"{top} / {bottom}"

    def power(self, base: str, exponent: str) -> str:
        return f"{base}^{exponent}"

    def root(self, inside: str) -> str:
        return f"sqrt({inside})"


class Html(Text):
    """For tables, which have to survive a notebook's sanitiser as MathML would not."""

    def name(self, text: str, accent: str = "") -> str:
        stem, digits, turn = map(html.escape, _name_parts(text))
        written = f"<i>{stem}</i>"
        if accent == "bar":
            written = f'<span style="text-decoration:overline">{written}</span>'
        elif accent:
            written = f"<i>{stem}\N{COMBINING DOT ABOVE}</i>" if len(stem) == 1 else f"{written}˙"
        return written + (digits and f"<sub>{digits}</sub>") + (turn and f"<sup>({turn})</sup>")

    def number(self, text: str) -> str:
        return html.escape(text)

    word = sign = number

    def power(self, base: str, exponent: str) -> str:
        return f"{base}<sup>{exponent}</sup>"


class Latex(Text):
    groups_fractions = True

    def name(self, text: str, accent: str = "") -> str:
        stem, digits, turn = _name_parts(text)
        is_letter = len(stem) == 1 and stem.isascii() and stem.isalpha()
        written = stem if is_letter else rf"\textit{{{latex_text(stem)}}}"
        if stem in _GREEK:
            is_letter, written = True, f"{{\\{_GREEK[stem]}}}"
        if accent:
            command = "dot" if accent == "dot" else "bar" if is_letter else "overline"
            written = rf"\{command}{{{written}}}"
        written += f"_{{{digits}}}" if digits else ""
        return written + (f"^{{({latex_text(turn)})}}" if turn else "")

    def number(self, text: str) -> str:
        text = re.sub(r"(?<=\d)e(−?\d+)", r"\\times 10^{\1}", text)
        text = re.sub(r"[A-Za-z]{3,} ?", _upright_unless_command, text)
        return text.replace("−", "-").replace("∞", r"\infty").replace("|", r"\mid")

    def word(self, text: str) -> str:
        return rf"\textrm{{{latex_text(text)}}}"

    def sign(self, text: str) -> str:
        if text in _LATEX_SIGNS or text in ("+", "=", "<", ">"):
            return _LATEX_SIGNS.get(text, text)
        return rf"\mathbin{{{self.word(text)}}}"

    def brackets(self, inside: str, pair: str = "()") -> str:
        return rf"\left{pair[0]}{inside}\right{pair[1]}"

    def fraction(self, top: str, bottom: str) -> str:
        return rf"\frac{{{top}}}{{{bottom}}}"

    def power(self, base: str, exponent: str) -> str:
        return f"{{{base}}}^{{{exponent}}}"

    def root(self, inside: str) -> str:
        return rf"\sqrt{{{inside}}}"


class MathML(Text):
    """Names are left as slots, which the stepper fills with a name or with a number."""

    groups_fractions = True

    def number(self, text: str) -> str:
        return f"<mn>{html.escape(text)}</mn>"

    def word(self, text: str) -> str:
        return f"<mtext>{html.escape(text)}</mtext>"

    def sign(self, text: str) -> str:
        return f"<mo>{html.escape(text)}</mo>"

    def infix(self, left: str, text: str, right: str) -> str:
        return self.row(left, self.sign(text), right)

    def row(self, *pieces: str) -> str:
        return f"<mrow>{''.join(pieces)}</mrow>"

    def listing(self, pieces: list[str]) -> str:
        return self.row("<mo>,</mo>".join(pieces))

    def brackets(self, inside: str, pair: str = "()") -> str:
        stretchy = "true" if "<mfrac>" in inside else "false"
        left, right = (f'<mo stretchy="{stretchy}">{fence}</mo>' for fence in pair)
        return self.row(left, inside, right)

    def fraction(self, top: str, bottom: str) -> str:
        return f"<mfrac>{top}{bottom}</mfrac>"

    def power(self, base: str, exponent: str) -> str:
        return f"<msup>{base}{exponent}</msup>"

    def root(self, inside: str) -> str:
        return f"<msqrt>{inside}</msqrt>"


def _name_parts(name: str) -> tuple[str, str, str]:
    """The stem, the digits that end it, and the count that tells the turns of a loop apart."""
    match = _NAME.fullmatch(name)
    stem, digits, turn = match.groups("") if match else (name, "", "")
    return stem, digits, turn.translate(_DIGITS)


def latex_text(text: str) -> str:
    return "".join(c if c.isprintable() else " " for c in text).translate(_LATEX_ESCAPES)


def _upright_unless_command(match: re.Match[str]) -> str:
    return match[0] if match[0] == "times " else rf"\textrm{{{match[0]}}}"
