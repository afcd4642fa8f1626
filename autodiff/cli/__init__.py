"""The `autodiff` command: copy the lessons to a folder, and open them in JupyterLab."""

import argparse
import importlib.metadata
import importlib.util
import io
import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from autodiff.cli.lessons import as_url, copy_lessons

_FIRST_LESSON = "00-tour.ipynb"
_LESSON_NEEDS = ("jupyterlab", "matplotlib", "sklearn")


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A folder may have any name.
    parser = _parser()
    if arguments[:1] == ["lab"] and not {"-h", "--help"} & set(arguments):
        if not all(map(importlib.util.find_spec, _LESSON_NEEDS)):
            sys.exit(f"The lessons need a few more packages. Run:\n\n    {_install_command()}\n")
        folders, for_jupyter = _split_lab_arguments(arguments[1:])
        folder = parser.parse_args(["lab", *folders]).folder
        _copy(folder, install_from=None)
        return _open_lab(folder, for_jupyter)
    options = parser.parse_args(arguments)
    _copy(options.folder, options.install_from)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("autodiff", description="Learn automatic differentiation.")
    commands = parser.add_subparsers(dest="command", required=True)
    lessons = commands.add_parser(
        "lessons",
        help="copy the lessons into a folder",
        epilog="Copies that nobody has changed are updated. All other files are left alone.",
    )
    lessons.add_argument("folder", type=Path)
    lessons.add_argument(
        "--install-from",
        type=as_url,
        metavar="ADDRESS",
        help="start each lesson with a cell that installs autodiff-lab from this URL or path",
    )
    lab = commands.add_parser(
        "lab",
        help="copy the lessons and open them in JupyterLab",
        epilog="Other options, such as --port 8899, go to JupyterLab.",
    )
    lab.add_argument(
        "folder", type=Path, nargs="?", default="autodiff-lessons", help="default: %(default)s"
    )
    return parser


def _split_lab_arguments(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Separate our folder from JupyterLab's options and their values."""
    folders: list[str] = []
    for_jupyter: list[str] = []
    for previous, word in zip(["", *arguments], arguments, strict=False):
        is_for_jupyter = word.startswith("-") or _awaits_value(previous)
        (for_jupyter if is_for_jupyter else folders).append(word)
    return folders, for_jupyter


def _awaits_value(word: str) -> bool:
    """True of `--port`, but not of `--port=8899` or of a flag such as `--no-browser`."""
    if not word.startswith("-") or "=" in word:
        return False
    flags = importlib.import_module("jupyterlab.labapp").LabApp.flags
    return word.lstrip("-") not in flags


def _copy(folder: Path, install_from: str | None) -> None:
    try:
        outcome = copy_lessons(folder, install_from)
    except OSError as error:
        sys.exit(f"Cannot copy the lessons into {folder}: {error}. Choose another folder.")
    print(f"{folder}: {len(outcome.added)} files added, {len(outcome.updated)} updated.")
    if outcome.kept:
        print("These have been changed, so they were kept. Rename one to get a fresh copy:")
        print(*(f"  {name}" for name in outcome.kept), sep="\n")
    sys.stdout.flush()


def _open_lab(folder: Path, options: Sequence[str]) -> int:
    command = [sys.executable, "-m", "jupyterlab", f"--ServerApp.root_dir={folder.resolve()}"]
    command += ["--allow-root", f"--LabApp.default_url=/lab/tree/{_FIRST_LESSON}", *options]
    # Ctrl-C must go to Jupyter alone, which then shuts down its kernels.
    if os.name == "posix":
        os.execv(sys.executable, command)
    signal.signal(signal.SIGINT, lambda number, frame: None)
    return subprocess.call(command)


def _install_command() -> str:
    packages = []
    for requirement in importlib.metadata.requires("autodiff-lab") or ():
        package, _, condition = requirement.partition(";")
        if "lessons" in condition:
            packages.append(f'"{package.strip()}"')
    return f"pip install {' '.join(packages)}"
