"""`autodiff lessons` adds and updates copies, and never touches anybody's work."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import nbformat
import pytest

from autodiff.cli import lessons, main

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
TOUR, FIFTH = "00-tour.ipynb", "05-reverse-mode.ipynb"
URL = "https://example.edu/autodiff_lab-0.1.0-py3-none-any.whl"


@pytest.fixture
def originals(tmp_path, monkeypatch):
    """The package's lessons, in a place where a test can release a new edition of them."""
    folder = shutil.copytree(NOTEBOOKS, tmp_path / "originals")
    monkeypatch.setattr(lessons, "_source", lambda: folder)
    return folder


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "course"


def copy(folder, *options):
    assert main(["lessons", str(folder), *options]) == 0


def revise(*paths):
    for path in paths:
        path.write_bytes(path.read_bytes().replace(b"# ", b"# Revised: ", 1))


def first_cell(path):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    return notebook.cells[0].source


def test_it_copies_every_lesson_and_keeps_what_was_there(folder):
    folder.mkdir()
    (folder / TOUR).write_text("my work")
    copy(folder)
    names = {path.name for path in NOTEBOOKS.glob("*.ipynb")}
    assert {path.name for path in folder.glob("*.ipynb")} == names
    assert (folder / TOUR).read_text() == "my work"


def test_an_upgrade_reaches_untouched_copies_only(originals, folder, capsys):
    copy(folder)
    work = (folder / FIFTH).read_bytes() + b" "
    (folder / FIFTH).write_bytes(work)
    for _ in range(2):
        revise(originals / TOUR, originals / FIFTH)
        capsys.readouterr()
        copy(folder)
        assert (folder / TOUR).read_bytes() == (originals / TOUR).read_bytes()
        assert (folder / FIFTH).read_bytes() == work
        said = capsys.readouterr().out
        assert "0 files added, 1 updated" in said and FIFTH in said and TOUR not in said


def test_an_untouched_copy_from_the_first_release_is_updated(originals, folder):
    name = "solutions/05-reverse-mode.py"
    (folder / "solutions").mkdir(parents=True)
    shutil.copyfile(Path(__file__).with_name("solutions-05-from-0.1.0.txt"), folder / name)
    (originals / name).write_text("# A new edition.")
    copy(folder)
    assert (folder / name).read_text() == "# A new edition."


@pytest.mark.parametrize("record", ["", "[]", '{"version": 1, "digests": 3}', "newer"])
def test_without_a_readable_record_nothing_is_replaced(originals, folder, record):
    revise(originals / TOUR)
    copy(folder)
    path, before = folder / ".autodiff-lessons.json", (folder / TOUR).read_bytes()
    newer = json.dumps(json.loads(path.read_text()) | {"version": 2})
    path.write_text(newer if record == "newer" else record)
    revise(originals / TOUR)
    copy(folder)
    assert (folder / TOUR).read_bytes() == before


def test_a_link_is_left_alone(originals, folder, tmp_path):
    copy(folder)
    elsewhere = (folder / TOUR).rename(tmp_path / TOUR)
    (folder / TOUR).symlink_to(elsewhere)
    revise(originals / TOUR)
    copy(folder)
    assert (folder / TOUR).is_symlink() and b"Revised" not in elsewhere.read_bytes()


def test_the_set_up_cell_is_added_once_remembered_and_replaced(originals, folder):
    copy(folder)
    copy(folder, "--install-from", URL)
    assert all(URL in first_cell(path) for path in folder.glob("*.ipynb"))
    revise(originals / TOUR)
    copy(folder)
    assert URL in first_cell(folder / TOUR) and b"Revised" in (folder / TOUR).read_bytes()
    copy(folder, "--install-from", "git+https://example.edu/lab.git@v2")
    assert (folder / TOUR).read_bytes().count(b"%pip") == 1
    assert "@ git+https://example.edu/lab.git@v2" in first_cell(folder / TOUR)


def test_an_address_stays_text_in_the_cell(folder):
    copy(folder, "--install-from", 'https://example.edu/my "$HOME" {x} `y`.whl')
    expected = '@ https://example.edu/my%20%22%24HOME%22%20%7Bx%7D%20%60y%60.whl"'
    assert first_cell(folder / TOUR).endswith(expected)


def test_a_bare_name_is_no_address(folder, capsys):
    with pytest.raises(SystemExit):
        copy(folder, "--install-from", "autodiff-lab")
    assert "neither a URL nor an existing path" in capsys.readouterr().err
    assert not folder.exists()


def test_a_folder_that_cannot_be_used_is_named(originals, folder):
    folder.touch()
    for unusable in (folder, originals):
        with pytest.raises(SystemExit, match="Choose another folder"):
            copy(unusable, "--install-from", URL)
    assert b"%pip" not in (originals / TOUR).read_bytes()


def test_a_folder_with_any_name_can_be_reported_to_a_windows_pipe(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "cp1252")
    command = [sys.executable, "-m", "autodiff", "lessons", tmp_path / "\u5fae\u5206"]
    assert b"files added" in subprocess.check_output(command)
