"""One TorchScript file with a whole model: writing it, checking it and opening it."""

import inspect
import io
import random
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from s2sbench import scripting
from s2sbench.data.batches import Sentences
from s2sbench.data.vocabulary import BOS, SPECIAL_IDS
from s2sbench.decoding.lengths import length_limit
from s2sbench.decoding.members import Member
from s2sbench.errors import UsageError
from s2sbench.models.seq2seq import Seq2Seq, restore_model, weights_of
from s2sbench.plugins.plugin import Plugin
from s2sbench.store import files, programs
from s2sbench.store.models import ModelConfig, check_weights


class _Transform(nn.Module):
    """A transform with its options."""

    def __init__(self, plugin: Plugin) -> None:
        super().__init__()
        arguments = inspect.signature(plugin.code()).bind([], **dict(plugin.options))
        arguments.apply_defaults()
        self.function = scripting.script(plugin.code(), plugin.name)
        self.options = arguments.args[1:]

    def forward(self, ids: list[int]) -> list[int]:
        return self.function(ids, *self.options)


class Exported(Seq2Seq):
    source_index: dict[str, int]
    target_tokens: list[str]

    def __init__(self, model: Seq2Seq, config: ModelConfig) -> None:
        super().__init__(model.encoder, model.decoder, config)
        self.transforms = nn.ModuleList(map(_Transform, config.variant.transforms))
        self.source_index = {token: i for i, token in enumerate(config.source.tokens, SPECIAL_IDS)}
        self.target_tokens = config.target.texts
        self.max_len, self.max_len_ratio = config.max_len, float(config.max_len_ratio)

    @torch.jit.export
    def length_limit(self, ids: list[int]) -> int:
        """The most tokens to write for what `source_ids` gave."""
        return length_limit(len(ids), self.max_len, self.max_len_ratio)

    @torch.jit.export
    def transform(self, ids: list[int]) -> list[int]:
        for step in self.transforms:
            ids = step(ids)
        return ids

    @torch.jit.export
    def source_ids(self, tokens: list[str]) -> list[int]:
        """What the encoder reads. The id of an unknown token is 1."""
        return self.transform([self.source_index.get(token, 1) for token in tokens])


def _log_probabilities(model: Any, sources: Sequence[list[int]], tokens: Tensor) -> Tensor:
    state, constants = model.start(*map(torch.from_numpy, Sentences(sources).padded()))
    steps = []
    for token in tokens.split(1, 1):
        logp, state = model(token, state, constants)
        steps.append(logp)
    return torch.cat(steps, 1)


@torch.inference_mode()
def _check(exported: Any, model: Seq2Seq, member: Member) -> None:
    rng, config = random.Random(0), member.config
    for lengths in ([1], [9, 2, 5], [3, 3]):
        raw = [[rng.randrange(1, len(config.source)) for _ in range(length)] for length in lengths]
        sources = [member.transform(list(ids)) for ids in raw]
        tokens = torch.tensor([[BOS, *(rng.randrange(1, len(config.target)) for _ in range(3))] for _ in raw])
        theirs, ours = (_log_probabilities(module, sources, tokens) for module in (exported, model))
        if sources != [exported.transform(ids) for ids in raw] or not torch.allclose(
            theirs, ours, 1e-4, 1e-4
        ):
            raise UsageError(
                f"under TorchScript, {config.variant.name} computes something else than in Python, "
                "so nothing was written. It still runs with --backend eager."
            )


def export(member: Member, path: Path) -> None:
    model = restore_model(member.config, member.weights)
    scripted = scripting.script(Exported(model, member.config), member.config.variant.name)
    extra = member.config.to_files()
    if member.program:
        extra[programs.FILE] = programs.to_bytes(member.program, member.config, member.weights)
    content = scripting.save(scripted, extra)
    _check(scripting.load(io.BytesIO(content)), model, member)
    files.write(path, content)


def open_export(path: Path) -> Member:
    try:
        with zipfile.ZipFile(path) as archive:
            names = {name.partition("/extra/")[2]: name for name in archive.namelist()}
            config = ModelConfig.from_files(lambda name: archive.read(names[name]), path)
            compiled = archive.read(names[programs.FILE]) if programs.FILE in names else None
    except (zipfile.BadZipFile, KeyError) as error:
        raise UsageError(f"{path} is neither a model directory nor a whole export of s2sbench's.") from error
    module = scripting.load(path).eval()
    weights = weights_of(module)
    check_weights(weights, config, path)
    # Python calls the built-in transforms faster than it calls TorchScript.
    built_in = all(plugin.name == "reverse" and not plugin.file_hash for plugin in config.variant.transforms)
    program = programs.from_bytes(compiled, config, weights, path) if compiled else None
    return Member(
        config, weights, config.variant.transform() if built_in else module.transform, module, program
    )
