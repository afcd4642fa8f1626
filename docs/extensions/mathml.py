"""Writes maths as MathML when the site is built, so that its pages need no network."""

from docutils import nodes
from docutils.utils.math.latex2mathml import tex2mathml


def write_mathml(translator, node):
    translator.body.append(tex2mathml(node.astext(), as_block=isinstance(node, nodes.math_block)))
    raise nodes.SkipNode


def setup(app):
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    return {"parallel_read_safe": True}
