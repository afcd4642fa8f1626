"""The `autodiff` command: copy the lessons to a folder, and open them in JupyterLab."""

import argparse
import importlib.metadata
import importlib.util
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

_PACKAGE = Path(__file__).parent
_FIRST_LESSON = "00-tour.ipynb"
_LESSON_NEEDS = ("jupyterlab", "matplotlib", "sklearn", "tqdm")


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="autodiff", description="Learn automatic differentiation."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    lessons = commands.add_parser("lessons", help="copy the lessons into a folder")
    lessons.add_argument("folder", type=Path, help="files that are there already are kept")
    lab = commands.add_parser(
        "lab",
        help="copy the lessons and open them in JupyterLab",
        epilog="Other options, written as --port=8899, go to JupyterLab.",
    )
    lab.add_argument(
        "folder", type=Path, nargs="?", default="autodiff-lessons", help="default: %(default)s"
    )
    options, for_jupyter = parser.parse_known_args(arguments)
    if options.command == "lessons" and for_jupyter:
        parser.error(f"unrecognized arguments: {' '.join(for_jupyter)}")
    if options.command == "lab" and not all(map(importlib.util.find_spec, _LESSON_NEEDS)):
        sys.exit(f"The lessons need a few more packages. Run:\n\n    {_install_command()}\n")
    try:
        copied, kept = copy_lessons(options.folder)
    except OSError as error:
        sys.exit(f"Cannot copy the lessons into {options.folder}: {error}. Choose another folder.")
    print(
        f"Copied {copied} files into {options.folder}, and kept {kept} that were there.", flush=True
    )
    return open_lab(options.folder, for_jupyter) if options.command == "lab" else 0


def copy_lessons(folder: Path) -> tuple[int, int]:
    """Copy what `folder` lacks. Gives the numbers of files copied and of files left alone."""
    # A wheel carries the lessons inside the package; a checkout has them beside it.
    source = _PACKAGE / "notebooks"
    if not source.is_dir():
        source = _PACKAGE.parent / "notebooks"
    copied = kept = 0
    for path in sorted(source.rglob("*")):
        relative = path.relative_to(source)
        if path.is_dir() or any(part.startswith((".", "__pycache__")) for part in relative.parts):
            continue
        target = folder / relative
        if os.path.lexists(target):
            kept += 1
        else:
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, target)
            copied += 1
    return copied, kept


def open_lab(folder: Path, options: Sequence[str]) -> int:
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder.resolve()}"]
    command += ["--allow-root", f"--LabApp.default_url=/lab/tree/{_FIRST_LESSON}", *options]
    if os.name == "posix":
        os.execv(sys.executable, command)  # So that Ctrl-C and other signals go to Jupyter itself.
    return subprocess.call(command)


def _install_command() -> str:
    packages = []
    for requirement in importlib.metadata.requires("autodiff-lab") or ():
        package, _, condition = requirement.partition(";")
        if "lessons" in condition:
            packages.append(f'"{package.strip()}"')
    return f"pip install {' '.join(packages)}"
