"""Writes the files beside it. Run it with PyTorch; they were last made with 2.13.0."""

import argparse
import json
from pathlib import Path

import numpy as np
import torch

HERE = Path(__file__).parent
DTYPES = [
    *("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16"),
    *("float32", "float64", "complex64", "complex128"),
]
NEWER_DTYPES = ["uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2"]


def tensors(dtypes):
    cube = torch.arange(24.0).reshape(2, 3, 4)
    noted = torch.ones(2)
    noted.note = "an attribute"
    return {
        **{name: torch.arange(6).reshape(2, 3).to(getattr(torch, name)) for name in dtypes},
        "cube": cube,
        "tied": cube,
        "row": cube[1],
        "strided": cube[:, 1:, ::2],
        "transposed": cube[0].T,
        "permuted": cube.clone().permute(1, 0, 2),
        "expanded": torch.arange(3.0).expand(2, 3),
        "conjugate": torch.tensor([1 + 2j]).conj(),
        "negated": torch.tensor([1 + 2j]).conj().imag,
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 3),
        "parameter": torch.nn.Parameter(torch.ones(2)),
        "noted": noted,
    }


def training_state():
    model = torch.nn.Sequential(torch.nn.Linear(3, 2), torch.nn.BatchNorm1d(2))
    torch.nn.init.constant_(model[0].weight, 0.5)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.25)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5])
    model[0].weight.sum().backward()
    optimizer.step()
    return model, {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "scheduler": scheduler.state_dict(),
        "plain": [None, True, -(2**70), 0.1, 1 + 2j, "é", b"\xff", b"", {(1, "a"): {2}}],
        "numpy": [np.float64(0.75), np.arange(6, dtype=np.int16).reshape(2, 3).T, np.array(["ab"])],
        "torch": [torch.Size([2, 3]), torch.float16, torch.device("cuda", 1)],
    }


def main():
    torch.manual_seed(0)
    legacy = {"_use_new_zipfile_serialization": False}
    model, state = training_state()
    torch.save(tensors(DTYPES + NEWER_DTYPES), HERE / "tensors.pt")
    torch.save(tensors(DTYPES), HERE / "tensors-legacy.bin", **legacy)
    torch.save(state, HERE / "training.pth")
    torch.save(state, HERE / "training-legacy.pth", **legacy)
    torch.save(state, HERE / "training-protocol-5.pth", pickle_protocol=5)
    torch.save(model[0], HERE / "whole-model.pt")
    sparse = torch.eye(2).to_sparse()
    objects = {"w": torch.ones(2), "args": argparse.Namespace(lr=1), "sparse": sparse}
    torch.save(objects, HERE / "objects.pt")
    torch.serialization.set_crc32_options(False)
    torch.save(torch.ones(2), HERE / "no-crc.pt")
    index = {"weight_map": {"cube": "tensors.pt", "int8": "tensors-legacy.bin"}}
    (HERE / "pytorch_model.bin.index.json").write_text(json.dumps(index), encoding="utf-8")


if __name__ == "__main__":
    main()
