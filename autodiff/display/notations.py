"""Ways to write the pieces of a formula: plain text, HTML, LaTeX and MathML."""

import html
import re
import unicodedata

from autodiff.notation import Markup

_GREEK = """α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ϑ vartheta
ι iota κ kappa λ lambda μ mu µ mu ν nu ξ xi π pi ρ rho ϱ varrho σ sigma ς varsigma τ tau υ upsilon
φ varphi ϕ phi χ chi ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon
Φ Phi Ψ Psi Ω Omega ℓ ell ℏ hbar"""
_SYMBOLS = "∂ partial ∇ nabla · cdot × times ∞ infty ≤ le ≥ ge ≠ ne ⊙ odot → to ± pm √ surd ∑ sum"
_LETTERS, _OTHER_SYMBOLS = [
    dict(zip(words[::2], words[1::2], strict=True)) for words in (_GREEK.split(), _SYMBOLS.split())
]
_LATEX_ESCAPES = (
    {character: f"\\{character}" for character in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"−": "-", "–": "--", "…": r"\ldots{}", "′": "$'$", "″": "$''$"}
    | {symbol: f"$\\{name}$" for symbol, name in (_LETTERS | _OTHER_SYMBOLS).items()}
)
_LATEX_ACCENTS = {"\u0300": "`", "\u0301": "'", "\u0302": "^", "\u0303": "~", "\u0304": "="}
_LATEX_ACCENTS |= {"\u0307": ".", "\u0308": '"', "\u030a": "r", "\u030c": "v", "\u0327": "c"}
_LATEX_SIGNS = {"·": r"\cdot", "⊙": r"\odot", "≤": r"\le", "≥": r"\ge", "≠": r"\ne", "−": "-"}
_NAME = re.compile(r"(?s)(.+?)(\d*)(?:⁽(.*)⁾)?")
_DIGITS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


class Text(Markup):
    """Mathematics as plain text. Parameters named `text` have not been escaped yet."""

    groups_fractions = False  # Whether a fraction or a power needs no brackets within it.

    def name(self, text: str, accent: str = "") -> str:
        return f"{accent}({text})" if accent else text

    def number(self, text: str) -> str:
        return text

    def fraction(self, top: str, bottom: str) -> str:
        return f"{top} / {bottom}"

    def power(self, base: str, exponent: str) -> str:
        return f"{base}^{exponent}"

    def root(self, inside: str) -> str:
        return f"sqrt({inside})"


class Html(Text):
    """For tables, which have to survive a notebook's sanitiser as MathML would not."""

    def name(self, text: str, accent: str = "") -> str:
        stem, digits, iteration = map(html.escape, _name_parts(text))
        written = f"<i>{stem}</i>"
        if accent == "bar":
            written = f'<span style="text-decoration:overline">{written}</span>'
        elif accent:
            written = f"<i>{stem}\N{COMBINING DOT ABOVE}</i>" if len(stem) == 1 else f"{written}˙"
        written += f"<sub>{digits}</sub>" if digits else ""
        return written + (f"<sup>({iteration})</sup>" if iteration else "")

    def number(self, text: str) -> str:
        return html.escape(text)

    word = sign = number

    def power(self, base: str, exponent: str) -> str:
        return f"{base}<sup>{exponent}</sup>"


class Latex(Text):
    groups_fractions = True

    def name(self, text: str, accent: str = "") -> str:
        stem, digits, iteration = _name_parts(text)
        is_letter = len(stem) == 1 and stem.isascii() and stem.isalpha()
        written = stem if is_letter else rf"\textit{{{latex_text(stem)}}}"
        if stem in _LETTERS:
            is_letter, written = True, f"{{\\{_LETTERS[stem]}}}"
        if accent:
            command = "dot" if accent == "dot" else "bar" if is_letter else "overline"
            written = rf"\{command}{{{written}}}"
        written += f"_{{{digits}}}" if digits else ""
        return written + (f"^{{({latex_text(iteration)})}}" if iteration else "")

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
    groups_fractions = True

    def name(self, text: str, accent: str = "") -> str:
        """Without an accent, which the stepper adds to make a gradient's or a tangent's name."""
        stem, digits, iteration = _name_parts(text)
        word = f'<mtext class="word">{html.escape(stem)}</mtext>'
        written = f"<mi>{html.escape(stem)}</mi>" if len(stem) == 1 else word
        below = digits and self.number(digits)
        above = iteration and self.number(f"({iteration})")
        tag = "msubsup" if below and above else "msub" if below else "msup" if above else "mrow"
        return f'<mrow class="plain-name"><{tag}>{written}{below}{above}</{tag}></mrow>'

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
    """The stem, the digits that end it, and the count that tells the iterations of a loop apart."""
    match = _NAME.fullmatch(name)
    stem, digits, iteration = match.groups("") if match else (name, "", "")
    return stem, digits, iteration.translate(_DIGITS)


def latex_text(text: str) -> str:
    """Escape text for pdfLaTeX, which stops at a character that it has no font for."""
    pieces: list[str] = []
    for character in unicodedata.normalize("NFD", text):
        if character in _LATEX_ACCENTS and pieces:
            pieces[-1] = f"\\{_LATEX_ACCENTS[character]}{{{pieces[-1]}}}"
        else:
            pieces.append(_latex_character(character))
    return "".join(pieces)


def _latex_character(character: str) -> str:
    if character in _LATEX_ESCAPES:
        return _LATEX_ESCAPES[character]
    if not character.isprintable():
        return " "
    if character.isascii():
        return character
    plain = unicodedata.normalize("NFKC", character)
    if plain == character:
        return f"[U+{ord(character):04X}]"
    kind = unicodedata.decomposition(character).split()[0]
    script = {"<super>": r"\textsuperscript", "<sub>": r"\textsubscript"}.get(kind, "")
    return f"{script}{{{latex_text(plain)}}}"


def _upright_unless_command(match: re.Match[str]) -> str:
    return match[0] if match[0] == "times " else rf"\textrm{{{match[0]}}}"
