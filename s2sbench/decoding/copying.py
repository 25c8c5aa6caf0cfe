"""Writing the source tokens that the target vocabulary lacks.

A decoder that copies writes UNK for any of them, and the search ranks it like any other token. Afterwards
each UNK takes the text of the most attended such token, as in Jean et al. (2015).
"""

from collections import Counter
from collections.abc import Sequence

from s2sbench._core import Hypothesis
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK, Unknown, Vocabulary
from s2sbench.decoding.backend import Backend, Ids, Sources
from s2sbench.plugins.variant import Transform
from s2sbench.store.models import ModelConfig


def traced_ids(text: str, source: Vocabulary, transform: Transform) -> list[int]:
    """The transformed ids of a text, where each UNK still knows its token."""
    tokens = source.tokenizer.split(text)
    ids = source.ids(tokens)
    plain = transform(list(ids))
    if UNK not in ids:
        return plain
    # Spare ids show where the transforms put each unknown token, unless they treat those otherwise.
    moved = transform([len(source) + place if i == UNK else i for place, i in enumerate(ids)])
    traced = [Unknown.of(tokens[i - len(source)]) if i >= len(source) else i for i in moved]
    return traced if traced == plain else plain


def _lacking(ids: Ids, config: ModelConfig) -> dict[int, str]:
    """By place, the source's tokens that the target vocabulary lacks."""
    tokens = {
        place: config.source.token(i)
        for place, i in enumerate(ids)
        if i >= SPECIAL_IDS or isinstance(i, Unknown)
    }
    return {place: token for place, token in tokens.items() if config.target.ids([token]) == [UNK]}


def fill_unknowns(
    found: Sequence[Sequence[Hypothesis]], sources: Sources, engine: Backend, configs: Sequence[ModelConfig]
) -> None:
    """Gives each UNK of these hypotheses its text. In an ensemble, those that copy add their weights."""
    outputs = [(row, one.ids) for row, n_best in enumerate(found) for one in n_best if UNK in one.ids]
    votes: list[dict[int, Counter[str]]] = [
        {step: Counter() for step, i in enumerate(ids) if i == UNK} for _, ids in outputs
    ]
    for member in engine.copiers:
        for (row, ids), by_step in zip(outputs, votes, strict=True):
            source = sources[member][row]
            if not (lacking := _lacking(source, configs[member])):
                continue
            weights = engine.attention(member, source, ids)
            for place, token in lacking.items():
                for step, tally in by_step.items():
                    tally[token] += weights[step, place]
    for (_, ids), by_step in zip(outputs, votes, strict=True):
        for step, tally in by_step.items():
            if tally:
                ids[step] = Unknown.of(tally.most_common(1)[0][0])
