"""The tokens that outputs are made to begin with."""

from collections.abc import Sequence

from s2sbench import _core
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK, Unknown, Vocabulary
from s2sbench.decoding.backend import Found, Ids
from s2sbench.errors import UsageError

Prefixes = Sequence[str | Ids]  # For each source: text, or target ids.


def check_count(prefixes: Prefixes, sources: int) -> None:
    if isinstance(prefixes, str) or len(prefixes) != sources:
        raise UsageError(
            f"pass a list of {sources:,} prefixes: one for each source, empty where it has none."
        )


def target_ids(prefix: str | Ids, target: Vocabulary) -> Ids:
    """A token that the vocabulary lacks is read as UNK, which remembers it."""
    if isinstance(prefix, str):
        tokens = target.tokenizer.split(prefix)
        return [Unknown.of(t) if i == UNK else i for t, i in zip(tokens, target.ids(tokens), strict=True)]
    if not all(i == UNK or SPECIAL_IDS <= i < len(target) for i in prefix):
        raise UsageError(f"a prefix holds PAD, BOS, EOS or an id outside the vocabulary of {len(target)}.")
    return prefix


def with_room(limit: int, prefix: Ids) -> int:
    """A default limit. One that the prefix would use up counts from the prefix's end."""
    return limit if len(prefix) < limit else min(len(prefix) + limit, _core.MAX_LENGTH)


def restore_unknowns(found: Found, prefixes: Sequence[Ids]) -> None:
    for n_best, prefix in zip(found, prefixes, strict=True):
        for place, token in enumerate(prefix):
            if isinstance(token, Unknown):
                for hypothesis in n_best:
                    hypothesis.ids[place] = token
