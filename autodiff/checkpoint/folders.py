"""Finding the checkpoint in a model's folder."""

import os
from pathlib import Path

from autodiff.checkpoint.errors import UnsupportedFormatError
from cache import CachedFile, FolderError, NotFoundError, OfflineError
from cache.errors import redact
from cache.opener import FileOpener, Location, normalize, scheme_of

SUFFIXES = (".safetensors", ".npz", ".npy", ".pt", ".pth", ".bin", ".ckpt", ".pth.tar")
INDEX_SUFFIXES = (".safetensors.index.json", ".bin.index.json")

# These are the names that transformers, diffusers and peft save under, the safest format first.
USUAL_NAMES = (
    "model.safetensors",
    "model.safetensors.index.json",
    "diffusion_pytorch_model.safetensors",
    "diffusion_pytorch_model.safetensors.index.json",
    "adapter_model.safetensors",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
    "diffusion_pytorch_model.bin",
    "adapter_model.bin",
)


def open_file_or_folder(location: Location, opener: FileOpener) -> CachedFile:
    address = normalize(location)
    folder, mark, query = address.partition("?") if scheme_of(address) else (address, "", "")
    failure: OSError | None = None
    try:
        if not (scheme_of(address) and folder.endswith("/")):
            return opener.open(address, checks_own_length=True)
    except FolderError:
        pass
    except (NotFoundError, OfflineError) as error:
        # The Hub does not tell a folder from a missing file.
        if scheme_of(address) != "hf" or address.endswith(SUFFIXES + INDEX_SUFFIXES):
            raise
        failure = error
    if not scheme_of(address):
        return opener.open(_only_checkpoint_in(Path(address)))
    for name in USUAL_NAMES:
        try:
            return opener.open(f"{folder.rstrip('/')}/{name}{mark}{query}", checks_own_length=True)
        except (NotFoundError, OfflineError) as error:
            failure = failure or error
    kind = OfflineError if isinstance(failure, OfflineError) else NotFoundError
    raise kind(
        f"{failure} No usual name of a model's weights, such as pytorch_model.bin, was found in "
        f"{redact(address)} either."
    )


def checkpoints_in(folder: Path) -> list[Path]:
    """The one model that a local folder holds, or else all of its checkpoints."""
    files = [path for path in folder.iterdir() if path.name[0] != "." and not path.is_dir()]
    # Beside model.safetensors, pytorch_model.bin is a copy, but step-1.safetensors is not.
    usual = [folder / name for name in USUAL_NAMES if folder / name in files]
    is_whole = [path.suffix == ".safetensors" and "-of-" not in path.name for path in files]
    if usual and sum(is_whole) <= 1:
        return usual[:1]
    indexes = [path for path in files if path.name.endswith(INDEX_SUFFIXES)]
    found = indexes or [path for path in files if path.name.endswith(SUFFIXES)]
    if not found:
        raise NotFoundError(f"{folder} holds no file that ends in {', '.join(SUFFIXES)}.")
    return sorted(found)


def _only_checkpoint_in(folder: Path) -> Path:
    for name in USUAL_NAMES:
        if os.path.lexists(folder / name):
            return folder / name
    found = checkpoints_in(folder)
    if len(found) > 1:
        raise UnsupportedFormatError(
            f"{folder} holds {len(found):,} checkpoints, such as {found[0].name} and "
            f"{found[-1].name}. Name one of them, or look through them with ad.browse."
        )
    return found[0]
