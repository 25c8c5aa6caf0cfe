"""Where a decoder looked while it wrote its outputs, for a few sentences."""

from collections.abc import Sequence

import torch

from s2sbench.data.vocabulary import BOS
from s2sbench.decoding.copying import traced_ids
from s2sbench.decoding.members import Member
from s2sbench.graphs.replay import quiet_cuda
from s2sbench.measure.spacing import midpoints
from s2sbench.plugins.faults import located
from s2sbench.store.attention import Attention, AttentionMap

_MAPS = 8
_SHORT_CHARACTERS = 80
_MOST_TOKENS = 100  # On each side of a map, which shows only the start of anything longer.
_END = "⟨end⟩"


def chosen_lines(sources: Sequence[str]) -> list[int]:
    """From short to long. They depend on the sources alone, so every row has maps of the same ones."""
    order = sorted(range(len(sources)), key=lambda line: len(sources[line]))
    short = order[: max(_MAPS, sum(len(source) <= _SHORT_CHARACTERS for source in sources))]
    return midpoints(short, min(_MAPS, len(short)))


def _map(member: Member, line: int, source: str, output: str) -> AttentionMap | None:
    model, config = member.module, member.config
    ids = traced_ids(source, config.source, member.transform)
    if not ids:
        return None
    tokens = [*config.target.tokenizer.split(output), _END][:_MOST_TOKENS]
    device = next(model.parameters()).device
    read, lengths, inputs = (
        torch.tensor([values], device=device)
        for values in (list(map(int, ids)), len(ids), [BOS, *config.target.ids(tokens[:-1])])
    )
    weights = model.decoder.attention(inputs, *model.start(read, lengths))
    if weights is None:
        return None
    if weights.shape != (1, len(tokens), len(ids)) or not weights.isfinite().all():
        raise ValueError(f"`attention` must return finite weights [B, T, S], here {1, len(tokens), len(ids)}")
    return AttentionMap(
        line=line,
        source=[config.source.token(i) for i in ids[:_MOST_TOKENS]],
        output=tokens,
        weights=(100 * weights[0, :, :_MOST_TOKENS].float()).round().int().tolist(),
    )


@torch.no_grad()
@quiet_cuda()
def attention_maps(member: Member, sources: Sequence[str], outputs: Sequence[str]) -> Attention | None:
    """None unless the decoder has an `attention` method. A fault in that costs the maps, never the scores."""
    if not callable(getattr(type(member.module.decoder), "attention", None)):
        return None
    try:
        maps = [_map(member, line, sources[line], outputs[line]) for line in chosen_lines(sources)]
    except Exception as error:
        return Attention(maps=[], error=located(error))
    return Attention(maps=[each for each in maps if each], error="")
