"""A loaded model or ensemble: text to text, ids to hypotheses, pairs to log-probabilities."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any

from numpy.typing import NDArray

from s2sbench import _core
from s2sbench.decoding import copying, screening
from s2sbench.decoding import prefixes as prefixing
from s2sbench.decoding.backend import Backend, Found, Ids, Sources, turn_for
from s2sbench.decoding.lengths import length_limit
from s2sbench.decoding.sampling import Seeds, sample_count
from s2sbench.errors import UsageError
from s2sbench.plugins.variant import Transform
from s2sbench.settings import DEFAULT_BATCH, DEFAULT_BEAM
from s2sbench.store.models import ModelConfig


def _check_texts(texts: Sequence[str]) -> None:
    if isinstance(texts, str):
        raise UsageError("pass a list of sentences, not one string.")


def _repeated(items: Sequence[Ids], times: int) -> list[Ids]:
    return [item for item in items for _ in range(times)]


class Translator:
    """Made by `s2sbench.load`. It may be shared between threads."""

    def __init__(
        self, configs: Sequence[ModelConfig], transforms: Sequence[Transform], engine: Backend, precision: str
    ) -> None:
        self.configs, self.engine = list(configs), engine
        self.target = configs[0].target
        self.max_len = max(config.max_len for config in configs)
        self._limit_of = [
            cache(partial(length_limit, max_len=c.max_len, ratio=c.max_len_ratio)) for c in configs
        ]
        self._transforms = transforms
        self._turn = turn_for(plugin for config in configs for plugin in config.variant.transforms)
        screens_badly = precision == "screened" and not screening.screens_well(engine, configs)
        self.precision = "fp32" if screens_badly else precision

    @property
    def backend(self) -> str:
        return self.engine.name

    def source_ids(self, texts: Sequence[str]) -> list[Any]:
        """What the encoder reads of each text; for an ensemble, a tuple of what each member reads."""
        _check_texts(texts)
        with self._turn:
            members = [self._member_ids(member, texts) for member in range(len(self.configs))]
        return members[0] if len(members) == 1 else list(zip(*members, strict=True))

    def _member_ids(self, member: int, texts: Sequence[str]) -> list[list[int]]:
        source, transform = self.configs[member].source, self._transforms[member]
        if member in self.engine.copiers:
            return [copying.traced_ids(text, source, transform) for text in texts]
        return list(map(transform, map(source.encode, texts)))

    def _by_member(self, ids: Sequence[Any]) -> Sources:
        if len(self.configs) == 1:
            return [ids]
        if any(len(source) != len(self.configs) for source in ids):
            raise UsageError("an ensemble reads one list of ids for each member, as source_ids gives them.")
        return [[source[member] for source in ids] for member in range(len(self.configs))]

    def _limits(self, sources: Sources, prefixes: list[Ids]) -> list[int]:
        """Each sentence's default limit: the highest that any member gives it."""
        if len(sources) == 1:
            limits = map(self._limit_of[0], map(len, sources[0]))
        else:
            pairs = zip(self._limit_of, sources, strict=True)
            limits = map(max, *[map(limit, map(len, own)) for limit, own in pairs])
        return list(map(prefixing.with_room, limits, prefixes) if prefixes else limits)

    def search(
        self,
        ids: Sequence[Any],
        beam: int | None = None,
        n_best: int = 1,
        batch_size: int = DEFAULT_BATCH,
        max_len: int | None = None,
        min_len: int = 0,
        length_penalty: float = 0.0,
        no_repeat_ngram: int = 0,
        prefixes: prefixing.Prefixes | None = None,
        sample: bool = False,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        seed: int | Seeds | None = None,
    ) -> Found:
        """For each source, its `n_best` hypotheses: the best first, or with `sample` as they were drawn.

        The default beam is 5. Without `max_len`, a long source may have a longer output than the model's
        own `max_len`. docs/decoding.md explains the other options.
        """
        sources, starts = self._by_member(ids), self._prefix_ids(prefixes, len(ids))
        if sample:  # Each sample is a sentence of its own, with a beam of 1.
            samples, beam, n_best = sample_count(beam, n_best, length_penalty), 1, 1
            sources, starts = [_repeated(own, samples) for own in sources], _repeated(starts, samples)
        elif temperature != 1 or top_k != 0 or top_p != 1:
            raise UsageError("temperature, top_k and top_p shape samples. Add --sample, or sample=True.")

        limits = (self._limits(sources, starts) or [self.max_len]) if max_len is None else [max_len]
        beam = DEFAULT_BEAM if beam is None else beam
        options = _core.SearchOptions(beam, n_best, min_len, min(limits), length_penalty)
        if len(limits) > 1:
            options = options.with_limits(limits)
        if no_repeat_ngram or starts:
            options = options.with_constraints(no_repeat_ngram, starts)
        if not sample:
            return self._run(sources, starts, options, batch_size)

        seeds = (seed if isinstance(seed, Seeds) else Seeds(seed)).take(sources[0])
        options = options.with_sampling(_core.Sampling(temperature, top_k, top_p), seeds)
        drawn = [only for (only,) in self._run(sources, starts, options, batch_size)]
        return [drawn[first : first + samples] for first in range(0, len(drawn), samples)]

    def _prefix_ids(self, prefixes: prefixing.Prefixes | None, sources: int) -> list[Ids]:
        if prefixes is None:
            return []
        prefixing.check_count(prefixes, sources)
        return [prefixing.target_ids(prefix, self.target) for prefix in prefixes]

    def _run(
        self, sources: Sources, prefixes: list[Ids], options: _core.SearchOptions, batch_size: int
    ) -> Found:
        found = self.engine.search(sources, options, batch_size, self.precision)
        if not all(found):
            raise UsageError(
                "a source has no possible output. Lower min_len, raise no_repeat_ngram, or change its prefix."
            )
        if self.engine.copiers:
            copying.fill_unknowns(found, sources, self.engine, self.configs)
        if prefixes:
            prefixing.restore_unknowns(found, prefixes)
        _core.give_text(found, self.target.decode)
        return found

    def search_texts(self, texts: Sequence[str], beam: int | None = None, **options: Any) -> Found:
        """`search` for texts. A blank text is not decoded: it has one hypothesis, empty and of score 0."""
        _check_texts(texts)
        filled = [text for text in texts if text and not text.isspace()]
        if len(filled) == len(texts):
            return self.search(self.source_ids(texts), beam, **options)
        if (prefixes := options.get("prefixes")) is not None:
            prefixing.check_count(prefixes, len(texts))
            options["prefixes"] = [
                prefix for text, prefix in zip(texts, prefixes, strict=True) if text.strip()
            ]
        found = iter(self.search(self.source_ids(filled), beam, **options))
        return [next(found) if text.strip() else [_core.Hypothesis(([], 0.0, False, ""))] for text in texts]

    def translate(self, texts: Sequence[str], beam: int | None = None, **options: Any) -> list[str]:
        """The best output for each text; a blank text gives a blank. `options` are those of `search`."""
        if options.get("n_best", 1) != 1:
            raise UsageError(
                "translate gives one output for each text. For more, call "
                "model.search(model.source_ids(texts), n_best=N), and read each one's .text."
            )
        return [self.target.decode(best[0].ids) for best in self.search_texts(texts, beam, **options)]

    def score(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int = DEFAULT_BATCH
    ) -> list[float]:
        """The log-probability of each target, EOS included. Each distinct source is encoded once."""
        return list(map(sum, self.token_scores(sources, targets, batch_size)))

    def token_scores(
        self, sources: Sequence[str], targets: Sequence[str], batch_size: int = DEFAULT_BATCH
    ) -> list[list[float]]:
        """For each target, the log-probability of each of its tokens and then of EOS."""
        _check_texts(sources)
        _check_texts(targets)
        if len(sources) != len(targets):
            raise UsageError(f"there are {len(sources)} sources but {len(targets)} targets.")
        groups: dict[str, list[Ids]] = {}
        for source, target in zip(sources, targets, strict=True):
            groups.setdefault(source, []).append(self.target.encode(target))
        ids = self._by_member(self.source_ids(list(groups)))
        scores = self.engine.score(ids, list(groups.values()), batch_size, self.precision)
        remaining = dict(zip(groups, map(iter, scores), strict=True))
        return [next(remaining[source]) for source in sources]

    def encode(self, texts: Sequence[str]) -> NDArray[Any]:
        """Sentence vectors [len(texts), hidden]: the top encoder layer's final h, or its mean output."""
        if len(self.configs) > 1:
            raise UsageError("an ensemble has no single sentence vector. Load one of its members.")
        return self.engine.encode([self.source_ids(texts)])
