"""Times one model across backends, precisions, threads, beams and batch sizes."""

import itertools
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from s2sbench.data.lines import read_lines
from s2sbench.decoding.backend import tokens_emitted
from s2sbench.decoding.loading import load
from s2sbench.decoding.translator import Translator
from s2sbench.errors import UsageError
from s2sbench.measure.cold_start import cold_start
from s2sbench.measure.spacing import thinned
from s2sbench.measure.statistics import geometric_interval
from s2sbench.measure.timing import race, seconds_of
from s2sbench.store.runs import run_of

_SENTENCES, _CALLS = 1024, 100


@dataclass
class _Contender:
    translator: Translator
    ids: list[Any]
    beam: int
    batch_size: int
    latencies: list[float] = field(default_factory=list)

    def __call__(self) -> None:
        """One call for each batch, as a server would make them."""
        for first in range(0, len(self.ids), self.batch_size):
            batch = self.ids[first : first + self.batch_size]
            self.latencies.append(
                seconds_of(partial(self.translator.search, batch, self.beam, batch_size=self.batch_size))
            )

    def figures(self, seconds: list[float], exact: Translator) -> dict[str, Any]:
        engine = self.translator.engine
        found = self.translator.search(self.ids, self.beam, batch_size=self.batch_size)
        calls = len(seconds) * len(range(0, len(self.ids), self.batch_size))
        median, slow = np.percentile(self.latencies[-calls:], [50, 95])  # Those after the warm-up.
        engine.take_work()
        self()
        flops = sum(count for name, count in engine.take_work().items() if name.endswith("_flops"))
        rate = geometric_interval(len(self.ids) / np.array(seconds))
        expected = exact.search(self.ids, self.beam)
        # Elsewhere torch does a part of the work, which the engine cannot count.
        counted = flops / len(self.ids) if engine.name == "native" else None
        return {
            "beam": self.beam,
            "batch_size": self.batch_size,
            "sentences_per_second": rate,
            "tokens_per_second": rate["mean"] * np.mean([tokens_emitted(best) for best, *_ in found]),
            "latency_seconds": {"median": median, "p95": slow},
            "flops_per_sentence": counted,
            "gflops_per_second": counted and counted * rate["mean"] / 1e9,
            "agreement": np.mean([a[0].ids == b[0].ids for a, b in zip(found, expected, strict=True)]),
        }


def _texts(model: Path, sources: Path | None, exact: Translator) -> tuple[list[str], str]:
    """The sentences to decode, and where they came from."""
    of_its_run = run_of(model) / "test.source.txt"
    if sources or of_its_run.is_file():
        path = sources or of_its_run
        if not (texts := [line for line in read_lines(path) if line.strip()]):
            raise UsageError(f"{path} has no sentences.")
        return thinned(texts, _SENTENCES), str(path)
    rng, source = random.Random(0), exact.configs[0].source
    tokens = source.tokens[:500]
    texts = [source.tokenizer.join(rng.choices(tokens, k=rng.randint(3, 10))) for _ in range(_SENTENCES)]
    return texts, "random frequent tokens; give --sources for real text"


def bench(
    model: Path,
    sources: Path | None,
    loadings: Sequence[dict[str, Any]],
    beams: Sequence[int],
    batch_sizes: Sequence[int],
    rounds: int,
) -> dict[str, Any]:
    """Each of `loadings` holds arguments of `s2sbench.load`. Ratios are to the first, within a workload."""
    in_fp32: dict[str, Any] = loadings[0] | {"precision": "fp32"}
    exact = load(model, **in_fp32)
    texts, origin = _texts(model, sources, exact)
    distinct = {}  # `auto` may be another's twin, and a GPU has one precision.
    for loading in loadings:
        translator = load(model, **loading)
        precision = loading["precision"] if translator.engine.device == "cpu" else "fp32"
        distinct[translator.backend, precision, translator.engine.threads] = translator, loading
    translators = [translator for translator, _ in distinct.values()]
    setups = [
        {
            "backend": backend,
            "precision": precision,
            "precision_used": translator.precision,
            "threads": threads,
        }
        | cold_start({"model": model, **loading}, texts[:256])
        for (backend, precision, threads), (translator, loading) in distinct.items()
    ]
    rows = []
    for beam, batch_size in itertools.product(beams, batch_sizes):
        ids = exact.source_ids(thinned(texts, _CALLS * batch_size))
        contenders = dict(
            enumerate(_Contender(translator, ids, beam, batch_size) for translator in translators)
        )
        for i, seconds in (times := race(contenders, rounds)).items():
            ratio = geometric_interval(np.array(times[0]) / seconds)
            rows.append({"setup": i, "ratio": ratio} | contenders[i].figures(seconds, exact))
    for setup, translator in zip(setups, translators, strict=True):
        setup["note"] = translator.engine.note
    return {"sources": origin, "device": exact.engine.device, "setups": setups, "rows": rows}
