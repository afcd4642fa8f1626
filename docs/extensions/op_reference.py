"""A Sphinx extension that writes the op reference from the definitions, in place of a marker.

Run as a script, it prints the same Markdown.
"""

from collections import defaultdict

import numpy as np
import scipy.special

import autodiff as ad
from autodiff.core.rules import FLAT
from autodiff.interop.protocols import FUNCTIONS, UFUNCS
from autodiff.scipy import declare_ops

declare_ops()

MARKER = "<!-- The op reference is generated here. -->"
NAMESPACES = {
    "np": np,
    "np.linalg": np.linalg,
    "np.fft": np.fft,
    "np.lib.stride_tricks": np.lib.stride_tricks,
}
UFUNC_METHODS = ("reduce", "accumulate", "outer")
TOPICS = {  # For the files whose names would tell a reader little.
    **dict.fromkeys(("cones", "flat", "identity", "piecewise", "transcendental"), "elementwise"),
    **dict.fromkeys(
        ("decompositions", "determinants", "eigen", "solves", "norms"), "linear algebra"
    ),
    **dict.fromkeys(("einsum", "op"), "products"),
    "complex_parts": "complex numbers",
    "fourier": "Fourier transforms",
    "writing": "writing in place",
    "basic": "reductions",
    "nan_reductions": "skipping NaN",
    "numerical": "sampled data",
}
FAMILIES = {
    "elementwise": "Elementwise ops",
    "reduction": "Reductions",
    "linear": "Linear ops",
    "bilinear": "Bilinear ops",
    "general": "Other ops",
}


def reference():
    return "\n\n".join([numpy_functions(), scipy_ufuncs(), op_tables(), kink_table()]) + "\n"


def numpy_functions():
    """Every spelling of every supported function, by the file that defines it."""
    by_topic = defaultdict(list)
    for prefix, namespace in NAMESPACES.items():
        for name, function in sorted(vars(namespace).items()):
            if callable(function) and (function in UFUNCS or function in FUNCTIONS):
                by_topic[_topic(function)].append(f"{prefix}.{name}".removeprefix("np."))
    for method in UFUNC_METHODS:
        owners = [f.__self__ for f in FUNCTIONS if _is_method(f, method)]
        by_topic[f"ufuncs with `.{method}`"] = sorted(ufunc.__name__ for ufunc in owners)
    rows = [(topic, _code(names)) for topic, names in sorted(by_topic.items())]
    return "## Supported NumPy functions\n\n" + _table(("Topic", "`np.`"), rows)


def scipy_ufuncs():
    ufuncs = [item for item in vars(scipy.special).items() if isinstance(item[1], np.ufunc)]
    names = sorted(name for name, ufunc in ufuncs if ufunc in UFUNCS or ufunc in FUNCTIONS)
    return "## Supported ufuncs of `scipy.special`\n\n" + _code(names)


def op_tables():
    parts = ["## Ops", "An op marked *flat* has a derivative of zero."]
    for family, title in FAMILIES.items():
        rows = [
            (
                f"`{op.name}`" + (" *flat*" if op.gradient == FLAT else ""),
                _code([op.symbol or op.label]),
                _code(op.inputs),
                _code(map(_attribute, op.attrs.items())),
            )
            for op in _builtin_ops()
            if op.family == family
        ]
        parts += [f"### {title}", _table(("Op", "Shown as", "Inputs", "Attributes"), rows)]
    return "\n\n".join(parts)


def kink_table():
    by_convention = defaultdict(list)
    for op in _builtin_ops():
        if op.kink is not None:
            by_convention[op.kink.convention].append(op.name)
    rows = [(_code(names), convention) for convention, names in by_convention.items()]
    return "## Conventions at kinks\n\n" + _table(("Ops", "Convention"), rows)


def _builtin_ops():
    return [op for op in ad.op_defs() if op.builtin]


def _topic(function):
    if isinstance(function, np.ufunc):
        return "elementwise" if function.signature is None else "products"
    module = FUNCTIONS[function].__module__.rpartition(".")[2]
    return TOPICS.get(module, module)


def _is_method(function, name):
    return isinstance(getattr(function, "__self__", None), np.ufunc) and function.__name__ == name


def _attribute(item):
    name, attr = item
    choices = f" (one of {', '.join(map(str, attr.allowed))})" if attr.allowed else ""
    return f"{name}: {attr}{choices}"


def _code(names):
    return ", ".join(f"`{name}`" for name in names)


def _table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines
    )


def fill_in(app, docname, source):
    if MARKER in source[0]:
        source[0] = source[0].replace(MARKER, reference())


def setup(app):
    app.connect("source-read", fill_in)
    return {"parallel_read_safe": True}


if __name__ == "__main__":
    print(reference())
