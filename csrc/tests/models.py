"""Writes the compiled models that the C++ tests read, with PyTorch's own results for some sentences.

Usage: python csrc/tests/models.py FILE

The file is a series of lists: each is its length, then that many 32-bit numbers. models.hpp reads it.
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from s2sbench import Encoded, Encoder, Sizes
from s2sbench.compiler.model import compile_model
from s2sbench.data.batches import Sentences
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import BOS, EOS, Vocabulary
from s2sbench.models.seq2seq import Seq2Seq, build_model, weights_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings
from s2sbench.store.models import ModelConfig
from s2sbench.store.programs import bound

_ONE_HEAD = "self-attention(heads=1,inner=16)+transformer-decoder(heads=1,inner=16)"
# Name: variant, target words, settings. "wide" is wide enough to be rounded, and shared among threads.
# "halved" has keys that are wide enough for bfloat16, and layers that are too narrow to be rounded.
MODELS: dict[str, tuple[str, int, dict[str, Any]]] = {
    "tiny": ("peeky", 5, {"embed": 7, "hidden": 3, "layers": 2}),
    "wide": ("peeky", 1100, {"embed": 9, "hidden": 130, "layers": 2}),
    "gru": ("luong", 12, {"embed": 5, "hidden": 17, "cell": "gru"}),
    "rnn": ("bahdanau", 12, {"embed": 6, "hidden": 64, "cell": "rnn", "layers": 2}),
    "relu": (f"{__file__}:Rectified", 12, {"embed": 6, "hidden": 19, "cell": "rnn"}),
    "pointer": ("bidirectional+pointer", 23, {"embed": 7, "hidden": 10}),
    "monotonic": ("monotonic", 12, {"embed": 7, "hidden": 9}),
    "transformer": ("transformer", 12, {"embed": 16, "hidden": 16, "layers": 2}),
    "halved": (_ONE_HEAD, 12, {"embed": 16, "hidden": 16, "layers": 2}),
}
SOURCE_WORDS = 20
LENGTHS = (0, 2), (1, 0), (3, 5), (3, 1), (9, 18), (19, 4)  # Of each source and its target.


class Rectified(Encoder):
    """No built-in has this cell. It is only ever given one source, so it need not mind padding."""

    def __init__(self, sizes: Sizes) -> None:
        super().__init__()
        self.embedding = nn.Embedding(sizes.source_vocabulary, sizes.embed)
        self.rnn = nn.RNN(sizes.embed, sizes.hidden, nonlinearity="relu", batch_first=True)

    def forward(self, ids: Tensor, lengths: Tensor) -> Encoded:
        outputs, last = self.rnn(self.embedding(ids))
        return Encoded([last.transpose(0, 1)], outputs, torch.arange(ids.size(1)) < lengths[:, None])


def words(count: int) -> Vocabulary:
    return Vocabulary(Tokenizer(), [f"w{i}" for i in range(4, count)])


def results(model: Seq2Seq, source: list[int], target: list[int]) -> tuple[Tensor, Tensor]:
    """Each token's log-probability, and the weights by which a model that copies writes it."""
    tokens = torch.tensor([[BOS, *target, EOS]])
    state, constants = model.start(*map(torch.from_numpy, Sentences([source]).padded()))
    weights = torch.zeros(0)
    if model.copies():
        weights = model.decoder.attention(tokens[:, :-1], state, constants)[:, :-1]
    logp, _ = model(tokens[:, :-1], state, constants)
    return logp.gather(2, tokens[:, 1:, None]), weights


def lists(name: str, variant: str, vocabulary: int, settings: dict[str, Any]) -> Iterator[Any]:
    torch.manual_seed(0)
    sides = words(SOURCE_WORDS), words(vocabulary)
    config = ModelConfig(Variant.parse(variant), ModelSettings(**settings), *sides, max_len=8)
    model = build_model(config).eval().requires_grad_(False)
    if isinstance(model.decoder.fc, nn.Linear):
        model.decoder.fc.weight *= 8  # Sharper distributions, as after training.
    program, weights = compile_model(model, config), weights_of(model)
    yield from (list(name.encode()), program.words, [vocabulary])
    for arrays in (program.arrays, program.head):
        yield [len(arrays)]
        yield from bound(arrays, weights)
    yield [len(LENGTHS)]
    for source_length, target_length in LENGTHS:
        source = torch.randint(4, SOURCE_WORDS, [source_length]).tolist()
        target = torch.randint(4, vocabulary, [target_length]).tolist()
        yield from (source, target, *results(model, source, target))


def packed(numbers: Any) -> bytes:
    array = np.asarray(numbers)
    return np.int32(array.size).tobytes() + array.astype(f"{array.dtype.kind}4").tobytes()


if __name__ == "__main__":
    torch.set_num_threads(1)
    parts = [packed(numbers) for name, about in MODELS.items() for numbers in lists(name, *about)]
    Path(sys.argv[1]).write_bytes(b"".join(parts))
