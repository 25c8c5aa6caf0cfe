"""CTranslate2 as a peer, for the built-in Transformer. Its beam search stops by a rule of its own."""

import math
import tempfile
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import ctranslate2
import torch
from torch import nn

from s2sbench.data.vocabulary import SPECIAL_IDS
from s2sbench.models.positions import PositionalEmbedding, sinusoids

_MARKERS = ("<blank>", "<unk>", "<s>", "</s>")  # Its names for PAD, UNK, BOS and EOS.
_POSITIONS = 1024


def _names(count: int) -> list[str]:
    return [*_MARKERS, *map(str, range(SPECIAL_IDS, count))]


def _set_norm(spec: Any, norm: nn.LayerNorm) -> None:
    spec.gamma, spec.beta = norm.weight.numpy(), norm.bias.numpy()


def _set_linear(spec: Any, *stacked: nn.Linear) -> None:
    spec.weight = torch.cat([layer.weight for layer in stacked]).numpy()
    spec.bias = torch.cat([layer.bias for layer in stacked]).numpy()


def _set_layer(spec: Any, layer: Any) -> None:
    _set_norm(spec.self_attention.layer_norm, layer.own_norm)
    _set_linear(spec.self_attention.linear[0], layer.own.query, layer.own.key_value)
    _set_linear(spec.self_attention.linear[1], layer.own.out)
    if hasattr(layer, "source"):
        _set_norm(spec.attention.layer_norm, layer.source_norm)
        ours = layer.source.query, layer.source.key_value, layer.source.out
        for theirs, linear in zip(spec.attention.linear, ours, strict=True):
            _set_linear(theirs, linear)
    _set_norm(spec.ffn.layer_norm, layer.last_norm)
    _set_linear(spec.ffn.linear_0, layer.feed_forward.up)
    _set_linear(spec.ffn.linear_1, layer.feed_forward.down)


def _set_stack(spec: Any, table: Any, stack: Any) -> None:
    embedding: PositionalEmbedding = stack.embedding
    table.weight = embedding.table.weight.numpy()
    positions = sinusoids(torch.arange(_POSITIONS), embedding.table.embedding_dim)
    spec.position_encodings.encodings = positions.contiguous().numpy()
    _set_norm(spec.layer_norm, stack.norm)
    for theirs, layer in zip(spec.layer, stack.layers, strict=True):
        _set_layer(theirs, layer)


def _convert(model: Any, folder: str) -> None:
    encoder, decoder = model.encoder, model.decoder
    depths, heads = (len(encoder.layers), len(decoder.layers)), encoder.layers[0].own.heads
    spec = ctranslate2.specs.TransformerSpec.from_config(depths, heads, pre_norm=True)
    _set_stack(spec.encoder, spec.encoder.embeddings[0], encoder)
    _set_stack(spec.decoder, spec.decoder.embeddings, decoder)
    _set_linear(spec.decoder.projection, decoder.fc)
    spec.register_source_vocabulary(_names(encoder.embedding.table.num_embeddings))
    spec.register_target_vocabulary(_names(decoder.fc.out_features))
    spec.validate()
    spec.optimize()
    spec.save(folder)


@dataclass(eq=False)
class CTranslate2Peer:
    translator: Any
    names: list[str]

    def __post_init__(self) -> None:
        self._ids = {name: i for i, name in enumerate(self.names)}

    def running(self) -> AbstractContextManager[None]:
        return nullcontext()

    def __call__(
        self, sources: list[list[int]], beam: int, batch_size: int, max_len: int
    ) -> list[tuple[list[int], float]]:
        """It is not asked for scores, which lets its greedy search skip the softmax."""
        found = self.translator.translate_batch(
            [[self.names[i] for i in ids] for ids in sources],
            max_batch_size=min(batch_size, math.ceil(len(sources) / self.translator.num_translators)),
            beam_size=beam,
            length_penalty=0,
            min_decoding_length=0,
            max_decoding_length=max_len,
        )
        return [([self._ids[name] for name in result.hypotheses[0]], math.nan) for result in found]


def ctranslate2_peers(model: Any, cores: int, int8: bool) -> list[CTranslate2Peer]:
    """With all cores on one batch, and with a batch for each core."""
    names = _names(max(model.encoder.embedding.table.num_embeddings, model.decoder.fc.out_features))
    precision = "int8" if int8 else "float32"
    with tempfile.TemporaryDirectory() as folder:
        _convert(model, folder)
        return [
            CTranslate2Peer(
                ctranslate2.Translator(
                    folder, compute_type=precision, inter_threads=n, intra_threads=cores // n
                ),
                names,
            )
            for n in sorted({1, cores})
        ]
