import json

import fsspec
import numpy as np

from autodiff import checkpoint


def assert_same_tree(found, expected):
    """Equal in structure, types and bits."""
    assert type(found) is type(expected)
    if isinstance(expected, dict):
        assert_same_tree(list(found.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for left, right in zip(found, expected, strict=True):
            assert_same_tree(left, right)
    elif isinstance(expected, np.ndarray | np.generic):
        assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
        assert found.tobytes() == expected.tobytes()
    else:
        assert repr(found) == repr(expected)


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def open_bytes(data, **options):
    fsspec.filesystem("memory").pipe_file("/checkpoint", bytes(data))
    return checkpoint.open("memory://checkpoint", **options)


def mutate(original, rng):
    data = bytearray(original)
    for _ in range(rng.randint(1, 3)):
        at = rng.randrange(len(data) + 1)
        piece = rng.choice([rng.randbytes(1), b"\xff" * 4, b"9" * 20, b"-", b"[", b'"', b"0", b""])
        data[at : at + rng.choice([len(piece), len(piece), 0, 1, 50])] = piece
    return data
