"""Copy the lessons into a folder, and update the copies that nobody has changed.

A hidden file in the folder lists the digest of each copy as we wrote it. A copy that still has
that digest is ours to replace. Any other file is somebody's work.
"""

import argparse
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote, urlsplit

_HERE = Path(__file__).parent
_RECORD = ".autodiff-lessons.json"
_RECORD_VERSION = 1
_URL_SCHEMES = ("https", "http", "file", "git+https", "git+http", "git+ssh", "git+file")

_SET_UP_CELL = """\
# Run this cell first. It installs autodiff-lab where it is missing, as on Colab.
try:
    import autodiff.course
except ImportError:
    %pip install --quiet "autodiff-lab[hosted] @ {url}"
"""


@dataclass
class Outcome:
    added: list[str] = field(default_factory=list)
    updated: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)


def copy_lessons(folder: Path, install_from: str | None = None) -> Outcome:
    """Bring `folder` up to date. It remembers `install_from`, the URL for a set-up cell."""
    if folder.resolve().is_relative_to(_source().resolve()):
        raise OSError("that is where the originals are")
    digests, remembered_url = _read_record(folder / _RECORD)
    # Release 0.1.0 left no record in the folder, so the package lists what it wrote.
    first_digests, _ = _read_record(_HERE / "copied-by-0.1.0.json")
    install_from = install_from or remembered_url
    outcome = Outcome()
    try:
        for name, contents in _lesson_files():
            if install_from and name.endswith(".ipynb"):
                contents = _with_set_up_cell(contents, install_from)
            target = folder / name
            found = _digest_of_file(target)
            if not os.path.lexists(target):
                _write(target, contents)
                outcome.added.append(name)
            elif found != _digest(contents):
                if found is None or found not in (digests.get(name), first_digests.get(name)):
                    outcome.kept.append(name)
                    continue
                _write(target, contents)
                outcome.updated.append(name)
            digests[name] = _digest(contents)
    finally:
        record = {"version": _RECORD_VERSION, "install_from": install_from, "digests": digests}
        contents = json.dumps(record, indent=1).encode()
        if _digest_of_file(folder / _RECORD) != _digest(contents):
            _write(folder / _RECORD, contents)
    return outcome


def as_url(address: str) -> str:
    """The URL from which pip can install, given that or the path of a wheel or a clone."""
    if urlsplit(address).scheme in _URL_SCHEMES:
        return address
    if address and os.path.exists(address):
        return Path(address).resolve().as_uri()
    raise argparse.ArgumentTypeError(
        f"{address!r} is neither a URL nor an existing path. Give one such as "
        "https://example.edu/autodiff_lab-0.2.0-py3-none-any.whl or git+https://example.edu/lab.git"
    )


def _source() -> Path:
    """A wheel carries the lessons inside the package, and a clone has them beside it."""
    inside = _HERE.parent / "notebooks"
    return inside if inside.is_dir() else _HERE.parents[1] / "notebooks"


def _lesson_files() -> Iterator[tuple[str, bytes]]:
    for path in sorted(_source().rglob("*")):
        name = path.relative_to(_source())
        if path.is_file() and not any(part.startswith((".", "__pycache__")) for part in name.parts):
            yield name.as_posix(), path.read_bytes()


def _with_set_up_cell(contents: bytes, url: str) -> bytes:
    # Percent-encoding leaves nothing that the shell or IPython would expand between the quotes.
    source = _SET_UP_CELL.format(url=quote(url, safe="%/:@+?=&#,[]"))
    cell = {"cell_type": "code", "id": "set-up", "execution_count": None, "source": source.strip()}
    notebook = json.loads(contents)
    notebook["cells"].insert(0, cell | {"metadata": {}, "outputs": []})
    return json.dumps(notebook, indent=1, ensure_ascii=False).encode() + b"\n"


def _read_record(path: Path) -> tuple[dict[str, str], str | None]:
    """The digests and the remembered URL. If they cannot be read, no copy counts as ours."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        record = None
    match record:
        case {"version": version, "digests": dict(digests), "install_from": str() | None as url}:
            if version == _RECORD_VERSION:
                return digests, url
    return {}, None


def _digest(contents: bytes) -> str:
    """Git changes line endings on Windows, which does not count as changing the file."""
    return hashlib.sha256(contents.replace(b"\r\n", b"\n")).hexdigest()[:32]


def _digest_of_file(path: Path) -> str | None:
    return _digest(path.read_bytes()) if path.is_file() and not path.is_symlink() else None


def _write(target: Path, contents: bytes) -> None:
    """Write all or nothing, since half a file would pass for a student's changes."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        partial.write_bytes(contents)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
