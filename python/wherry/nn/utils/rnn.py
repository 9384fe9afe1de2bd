"""Batches of sequences that differ in length."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import wherry
from wherry._tensor import Tensor
from wherry.nn._packed import PackedSequence as PackedSequence


def pad_sequence(
    sequences: Iterable[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    if padding_side not in ("left", "right"):
        raise RuntimeError(f"padding_side must be 'left' or 'right', not {padding_side!r}")
    sequences = list(sequences)
    if not sequences:
        raise RuntimeError("pad_sequence received an empty list of sequences")
    longest = max(map(len, sequences))
    rows = []
    for sequence in sequences:
        filler = sequence.new_full((longest - len(sequence), *sequence.shape[1:]), padding_value)
        rows.append(wherry.cat([sequence, filler][:: 1 if padding_side == "right" else -1]))
    return wherry.stack(rows, 0 if batch_first else 1)


def pack_padded_sequence(
    input: Tensor,
    lengths: Tensor | Sequence[int],
    batch_first: bool = False,
    enforce_sorted: bool = True,
) -> PackedSequence:
    sizes = [int(n) for n in (lengths.tolist() if isinstance(lengths, Tensor) else lengths)]
    steps = input.transpose(0, 1) if batch_first else input
    if len(sizes) != steps.shape[1] or not sizes or not 0 < min(sizes) <= max(sizes) <= len(steps):
        raise RuntimeError(
            f"pack_padded_sequence: expected {steps.shape[1]} lengths from 1 to {len(steps)}, "
            f"but got {sizes}"
        )
    order = sorted(range(len(sizes)), key=lambda i: -sizes[i])
    indices = inverse = None
    if not enforce_sorted:
        indices = wherry.tensor(order)
        inverse = wherry.tensor(sorted(range(len(order)), key=order.__getitem__))
        steps = steps.index_select(1, indices)
    elif order != sorted(order):
        raise RuntimeError("lengths must be in decreasing order, unless enforce_sorted=False")
    counts = [sum(size > step for size in sizes) for step in range(max(sizes))]
    data = wherry.cat([step[:count] for step, count in zip(steps.unbind(0), counts)])
    return PackedSequence(data, wherry.tensor(counts), indices, inverse)


def pack_sequence(sequences: Sequence[Tensor], enforce_sorted: bool = True) -> PackedSequence:
    lengths = [len(sequence) for sequence in sequences]
    return pack_padded_sequence(pad_sequence(sequences), lengths, enforce_sorted=enforce_sorted)


def pad_packed_sequence(
    sequence: PackedSequence,
    batch_first: bool = False,
    padding_value: float = 0.0,
    total_length: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The padded batch, and the lengths."""
    counts = sequence.batch_sizes.tolist()
    if total_length is not None and total_length < len(counts):
        raise ValueError(f"total_length is {total_length}, but a sequence has {len(counts)} steps")
    steps = sequence.data.split(counts + [0] * ((total_length or 0) - len(counts)))
    padded = pad_sequence(steps, True, padding_value)
    lengths = wherry.tensor([sum(count > row for count in counts) for row in range(counts[0])])
    if sequence.unsorted_indices is not None:
        padded = padded.index_select(1, sequence.unsorted_indices)
        lengths = lengths.index_select(0, sequence.unsorted_indices)
    return (padded.transpose(0, 1) if batch_first else padded), lengths


def unpad_sequence(
    padded_sequences: Tensor, lengths: Tensor, batch_first: bool = False
) -> list[Tensor]:
    rows = padded_sequences.unbind(0 if batch_first else 1)
    return [row[:length] for row, length in zip(rows, lengths.tolist(), strict=True)]


def unpack_sequence(packed_sequences: PackedSequence) -> list[Tensor]:
    return unpad_sequence(*pad_packed_sequence(packed_sequences))
