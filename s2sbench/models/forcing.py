"""Batches for teacher forcing."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from s2sbench.data.batches import Indices, Sentences
from s2sbench.data.vocabulary import BOS, EOS
from s2sbench.models.seq2seq import Seq2Seq


class Batch(NamedTuple):
    source: Tensor  # [B, S]
    lengths: Tensor  # [B]
    inputs: Tensor  # [B, T]: BOS, then the target.
    places: Tensor  # [N]: where the real tokens are among the B × T.
    labels: Tensor  # [N]: the target, then EOS.
    counted: Tensor | None = None  # [N]: 0 for tokens that only fill out a fixed shape.


def make_batch(sources: Sentences, targets: Sentences, rows: Indices, device: torch.device) -> Batch:
    source, lengths = sources.padded(rows)
    labels, ends = targets.padded(rows, width=int(targets.lengths[rows].max()) + 1)
    inputs = np.roll(labels, 1, axis=1)
    inputs[:, 0] = BOS
    labels[np.arange(len(rows)), ends] = EOS
    places = np.flatnonzero(np.arange(labels.shape[1]) <= ends[:, None])
    arrays = source, lengths, inputs, places, labels.ravel()[places]
    return Batch(*(torch.from_numpy(array).to(device, non_blocking=True) for array in arrays))


def forced_features(model: Seq2Seq, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
    """The real tokens' features [N, F], the sentences' contexts [B, C], and each token's sentence [N]."""
    state, constants = model.start(batch.source, batch.lengths)
    features, _ = model.decoder(batch.inputs, state, constants)
    owners = batch.places // batch.inputs.size(1)
    return features.flatten(0, 1).index_select(0, batch.places), model.context(state, constants), owners
