#!/usr/bin/env python3
"""Trains a small CNN on Fashion-MNIST, within a memory budget, and prints its test accuracy.

The data comes from `apt-get install dataset-fashion-mnist`, or from any folder with the four
*-ubyte.gz files. But for the import and the call of to_static, this is a PyTorch script.
"""

import argparse
import gzip
import math
import struct
import time
from pathlib import Path

import numpy as np

import wherry as torch
from wherry import nn
from wherry.nn import functional as F
from wherry.utils.data import DataLoader, TensorDataset

UNSIGNED_BYTES = b"\0\0\x08"


def read_idx(path, limit):
    """The first `limit` items of an IDX file."""
    try:
        with gzip.open(path) as file:
            kind, ndim = struct.unpack("3sB", file.read(4))
            if kind != UNSIGNED_BYTES:
                raise ValueError("not an IDX file of bytes")
            count, *item = struct.unpack(f">{ndim}I", file.read(4 * ndim))
            shape = (min(count, limit or count), *item)
            values = np.frombuffer(file.read(math.prod(shape)), np.uint8).reshape(shape)
    except (OSError, EOFError, ValueError, struct.error) as error:
        raise SystemExit(f"cannot read {path}: {error}\nSee --help for the data.") from None
    return torch.tensor(values)


def load(folder, part, limit):
    images = read_idx(folder / f"{part}-images-idx3-ubyte.gz", limit)
    labels = read_idx(folder / f"{part}-labels-idx1-ubyte.gz", limit)
    return TensorDataset(images.unsqueeze(1), labels.long())


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(self.stage(1, 32), self.stage(32, 64))
        self.classifier = nn.Sequential(nn.Linear(64 * 7 * 7, 128), nn.ReLU(), nn.Linear(128, 10))

    @staticmethod
    def stage(inputs, outputs):
        return nn.Sequential(
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
            nn.MaxPool2d(2),
        )

    def forward(self, images):
        x = self.features(images / 255)
        return self.classifier(x.view(x.size(0), -1))


@torch.no_grad()
def accuracy(model, dataset):
    model.eval()
    right = sum((model(x).argmax(1) == y).sum().item() for x, y in DataLoader(dataset, 100))
    model.train()
    return right / len(dataset)


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=positive, default=2)
    parser.add_argument("--limit", type=positive, help="use only this many images of each part")
    parser.add_argument("--memory", default="256MiB", help="for the process (default: 256MiB)")
    args = parser.parse_args()

    torch.manual_seed(0)
    loader = DataLoader(load(args.data, "train", args.limit), batch_size=64, shuffle=True)
    test = load(args.data, "t10k", args.limit)
    model = Network()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, args.epochs * len(loader))

    @torch.to_static(memory=args.memory)
    def step(images, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    for epoch in range(1, args.epochs + 1):
        start, total = time.perf_counter(), 0.0
        for images, labels in loader:
            total += step(images, labels).item()
            schedule.step()
        print(
            f"epoch {epoch}: loss {total / len(loader):.3f}, {time.perf_counter() - start:.1f} s, "
            f"peak {torch.memory.resident_peak() >> 20} MiB, "
            f"test accuracy {accuracy(model, test):.4f}"
        )


if __name__ == "__main__":
    main()
