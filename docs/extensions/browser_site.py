"""Build the playground and the JupyterLite course, from one wheel of this clone.

Sphinx calls this as it finishes. To build them alone: `python docs/extensions/browser_site.py DIR`.

    playground/           the page
    playground/python/    Pyodide, viz.js, the wheels, and the list of packages that Pyodide reads
    lite/                 JupyterLite, which starts the same Python
"""

import ast
import copy
import hashlib
import json
import shutil
import subprocess
import sys
import tempfile
import zipfile
from importlib.metadata import PathDistribution, version
from pathlib import Path
from typing import Any

from jupyterlite_pyodide_kernel import constants
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from autodiff.cli.lessons import copy_lessons

ROOT = Path(__file__).parents[2]
PLATFORM = "pyemscripten_2026_0"
PYTHON = constants.PYODIDE_PYTHON_VERSION

# The playground loads no more than the engine, the pictures and the tutor import.
PLAYGROUND_NEEDS = ["graphviz", "numpy", "xxhash"]
KERNEL_NEEDS = ["comm", "ipython", "jedi", "micropip"]
# The first has no WebAssembly wheel to download. The others hold only JupyterLab's scripts.
NOT_SERVED = ["ml-dtypes", "jupyterlab-widgets", "widgetsnbextension"]
LAB_EXTENSIONS = [
    "@jupyter-widgets/jupyterlab-manager",
    "@jupyterlite/pyodide-kernel-extension",
    "anywidget",
]

# Some hosts do not know that an .mjs file is JavaScript, so those are renamed.
FROM_NPM = {
    "pyodide/pyodide.mjs": "pyodide.js",
    "pyodide/pyodide.asm.mjs": "pyodide.asm.js",
    "pyodide/pyodide.asm.wasm": "pyodide.asm.wasm",
    "pyodide/pyodide-lock.json": "pyodide-lock.json",
    "pyodide/python_stdlib.zip": "python_stdlib.zip",
    "@viz-js/viz/dist/viz.js": "viz.js",
}


def build(site: Path) -> None:
    site = site.resolve()
    for name in ("playground", "lite"):
        shutil.rmtree(site / name, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        _build_page(Path(scratch, "page"), site / "playground")
        wheels = _gather_wheels(Path(scratch, "wheels"))
        packages = _serve_wheels(wheels, site / "playground" / "python")
        _build_jupyterlite(Path(scratch, "lite"), site / "lite", packages)


def _run(folder: Path, *command: str | Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, check=False)
    if result.returncode:
        said = (result.stdout + result.stderr).decode(errors="replace")
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{said}")


def _build_page(scratch: Path, page: Path) -> None:
    npm = shutil.which("npm")
    if npm is None:
        raise RuntimeError("The playground needs npm: install Node.js, or set DOCS_OFFLINE=1.")
    shutil.copytree(ROOT / "docs" / "playground", scratch)
    examples = [_example(path) for path in sorted(scratch.glob("examples/*.py"))]
    (scratch / "examples.json").write_text(json.dumps(examples), encoding="utf-8")
    _run(scratch, npm, "install", "--include=dev", "--no-audit", "--no-fund")
    options = ["--bundle", "--minify", "--loader:.py=text", f"--outdir={page}"]
    _run(scratch, npm, "exec", "--no", "--", "esbuild", "playground.js", "worker.js", *options)

    (page / "python").mkdir()
    shutil.copy(scratch / "index.html", page)
    shutil.copy(scratch / "playground.css", page)
    shutil.copy(scratch / "load.js", page / "python")
    modules = scratch / "node_modules"
    for source, name in FROM_NPM.items():
        shutil.copyfile(modules / source, page / "python" / name)
    with (page / "licenses.txt").open("wb") as licenses:
        for path in sorted(modules.rglob("LICENSE*")):
            licenses.write(f"{path.parent.relative_to(modules)}\n\n".encode() + path.read_bytes())


def _example(path: Path) -> dict[str, str]:
    """An example's first line is its title."""
    title, _, code = path.read_text(encoding="utf-8").partition("\n")
    return {"title": ast.literal_eval(title), "code": code.lstrip()}


def _gather_wheels(scratch: Path) -> list[Path]:
    """Build our wheel, and download what it and the notebook kernel need in a browser."""
    scratch.mkdir()
    uv, pip = [sys.executable, "-m", "uv"], [sys.executable, "-m", "pip"]
    _run(scratch, *uv, "build", "--wheel", "--out-dir=.", ROOT)
    # A widget's Python half must match its JavaScript half, which comes from this environment.
    widgets = [f"{name}=={version(name)}" for name in ("anywidget", "ipywidgets")]
    (scratch / "needs.in").write_text("\n".join(KERNEL_NEEDS + widgets), encoding="utf-8")
    (scratch / "excluded.in").write_text("\n".join(NOT_SERVED), encoding="utf-8")
    target = [f"--python-version={PYTHON}", "--only-binary=:all:"]
    # pip would judge each package's conditions by this machine, so uv chooses the versions.
    resolve = ["pip", "compile", str(ROOT / "pyproject.toml"), "needs.in", "--excludes=excluded.in"]
    _run(scratch, *uv, *resolve, *target, f"--python-platform=wasm32-{PLATFORM}", "-o", "pins.txt")
    download = ["download", "--no-deps", "-r", "pins.txt"]
    _run(scratch, *pip, *download, *target, f"--platform={PLATFORM}_wasm32")
    return sorted(scratch.glob("*.whl"))


def _serve_wheels(wheels: list[Path], python: Path) -> list[str]:
    """Enter the wheels in Pyodide's list of packages, and return their names.

    Pyodide's other packages, such as matplotlib, stay in the list with the address of Pyodide's
    own site. Only a notebook that imports one of them goes there.
    """
    lock_file = python / "pyodide-lock.json"
    lock = json.loads(lock_file.read_bytes())
    for package in lock["packages"].values():
        package["file_name"] = f"{constants.PYODIDE_CDN_URL}/{package['file_name']}"
    served = {entry["name"]: entry for entry in (_serve(wheel, python) for wheel in wheels)}
    for entry in served.values():
        entry["depends"] = [name for name in entry["depends"] if name in served]
    served["autodiff-lab"]["depends"] = [name for name in PLAYGROUND_NEEDS if name in served]
    lock["packages"] |= served
    lock_file.write_text(json.dumps(lock), encoding="utf-8")
    return list(served)


def _serve(wheel: Path, python: Path) -> dict[str, Any]:
    """Copy a wheel without its tests, which are a third of NumPy's, and describe it for Pyodide."""
    smaller = wheel.with_suffix(".zip")
    with zipfile.ZipFile(wheel) as source, zipfile.ZipFile(smaller, "w") as target:
        for member in source.infolist():
            if "/tests/" not in member.filename:
                target.writestr(copy.copy(member), source.read(member), zipfile.ZIP_DEFLATED, 9)
        (info,) = (p for p in zipfile.Path(source).iterdir() if p.name.endswith(".dist-info"))
        distribution = PathDistribution(info)
        name, release = canonicalize_name(distribution.name), distribution.version
        requirements = [Requirement(line) for line in distribution.requires or ()]
    digest = hashlib.sha256(smaller.read_bytes()).hexdigest()
    # A changed wheel gets a new address, so that a browser cannot use a stale copy.
    file_name = f"{digest[:12]}/{wheel.name}"
    (python / digest[:12]).mkdir()
    shutil.copyfile(smaller, python / file_name)
    browser = {"sys_platform": "emscripten", "python_version": PYTHON, "extra": ""}
    depends = [
        each.name for each in requirements if not each.marker or each.marker.evaluate(browser)
    ]
    return {
        "name": name,
        "version": release,
        "file_name": file_name,
        "sha256": digest,
        "depends": list(map(canonicalize_name, depends)),
        "imports": [],
        "install_dir": "site",
        "package_type": "package",
    }


def _build_jupyterlite(scratch: Path, lite: Path, packages: list[str]) -> None:
    copy_lessons(scratch / "files")
    kernel = {
        "pyodideUrl": "./../playground/python/load.js",
        "loadPyodideOptions": {"packages": packages},
    }
    settings = {
        "appName": "autodiff-lab",
        "exposeAppInBrowser": True,
        "litePluginSettings": {constants.PYODIDE_KERNEL_PLUGIN_ID: kernel},
    }
    config = {"jupyter-lite-schema-version": 0, "jupyter-config-data": settings}
    (scratch / "jupyter-lite.json").write_text(json.dumps(config), encoding="utf-8")
    options = ["--apps=lab", "--no-sourcemaps", "--ignore-sys-prefix"]
    for name in LAB_EXTENSIONS:
        folder = Path(sys.prefix, "share", "jupyter", "labextensions", name)
        options.append(f"--LiteBuildConfig.federated_extensions={folder}")
    _run(
        scratch, sys.executable, "-m", "jupyterlite_core", "build", f"--output-dir={lite}", *options
    )


def setup(app: Any) -> None:
    def finish(app: Any, error: Exception | None) -> None:
        if error is None and app.builder.format == "html":
            build(Path(app.outdir))

    app.connect("build-finished", finish)


if __name__ == "__main__":
    build(Path(sys.argv[1]))
