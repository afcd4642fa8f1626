"""Builds the site: `uv run --group docs sphinx-build docs docs/_build`."""

import os
import shutil
import sys
from pathlib import Path

HERE = Path(__file__).parent
sys.path.insert(0, str(HERE / "extensions"))

project = "autodiff-lab"
extensions = ["myst_nb", "sphinx.ext.autodoc", "mathml", "op_reference"]
is_offline = bool(os.environ.get("DOCS_OFFLINE"))
if not is_offline:
    extensions.append("browser_site")  # The playground and JupyterLite.
exclude_patterns = ["_build", "jupyter_execute", "lessons/assignment", "playground"]
html_theme = "furo"
html_title = project
html_show_copyright = False
html_math_renderer = "mathml"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_typehints = "none"
default_role = "code"

# The lessons are the walkthroughs. Sphinx reads only beneath this folder, so they are copied in.
shutil.rmtree(HERE / "lessons", ignore_errors=True)
shutil.copytree(HERE.parent / "notebooks", HERE / "lessons", ignore=shutil.ignore_patterns(".*"))
nb_execution_mode = "force"
nb_execution_raise_on_error = True
nb_execution_timeout = 600
nb_execution_excludepatterns = ["*/16-*"] if is_offline else []
nb_output_stderr = "remove"

# A page has no kernel, so a widget is shown by the plain HTML that it carries.
nb_ipywidgets_js = {}
nb_mime_priority_overrides = [("html", "application/vnd.jupyter.widget-view+json", None)]
