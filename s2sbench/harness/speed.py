"""The speed phase: all variants take turns on the fastest backend that they share."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.decoding.loading import Member, make_translator
from s2sbench.decoding.translator import Translator
from s2sbench.measure.statistics import geometric_interval
from s2sbench.measure.timing import race
from s2sbench.model.seq2seq import build_model, weights_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import DEFAULT_BATCH, ModelSettings, RunSettings
from s2sbench.store.models import ModelConfig

_ROUNDS, _SENTENCES = 7, 512


def _reference(backend: str, device: str, threads: int | None) -> partial[Any]:
    """A workload that never changes. Speeds relative to it carry over between machines of a kind."""
    vocabulary = Vocabulary(Tokenizer(), [str(i) for i in range(996)])
    config = ModelConfig(Variant(), ModelSettings(embed=128, hidden=128), vocabulary, vocabulary, 8)
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(0)
        weights = weights_of(build_model(config))
    translator = make_translator([Member(config, weights, list)], backend, device, "fp32", threads)
    ids = np.random.default_rng(0).integers(4, 1000, (128, 8)).tolist()
    return partial(translator.search, ids, beam=4, min_len=8)


def measure_speeds(
    groups: Mapping[str, Sequence[Member]],
    sources: Sequence[str],
    baseline: str,
    run: RunSettings,
    device: str,
) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
    """How speed was measured, and each group's figures. A group of several members is an ensemble."""
    own = {
        name: make_translator(members, "auto", device, threads=run.threads)
        for name, members in groups.items()
    }
    backend = "native" if all(translator.backend == "native" for translator in own.values()) else "eager"
    sources = sources[:: -(-len(sources) // _SENTENCES)]

    def work(translator: Translator, beam: int) -> partial[Any]:
        return partial(
            translator.search, translator.source_ids(sources), beam, length_penalty=run.length_penalty
        )

    contenders: dict[Any, Any] = {"reference": _reference(backend, device, run.threads)}
    shared = {}
    for name, best in own.items():
        same = best.backend == backend
        shared[name] = best if same else make_translator(groups[name], backend, device, threads=run.threads)
        contenders |= {(name, beam): work(shared[name], beam) for beam in run.beam}
        if not same:
            contenders[name, "best"] = work(best, run.beam[0])
    rates = {key: len(sources) / np.array(times) for key, times in race(contenders, _ROUNDS).items()}

    figures = {}
    for name, best in own.items():
        rate = rates[name, run.beam[0]]
        figures[name] = {
            "sentences_per_second": geometric_interval(rate),
            "against_baseline": geometric_interval(rate / rates.get((baseline, run.beam[0]), rate)),
            "against_reference": geometric_interval(rate / rates["reference"] * len(sources) / 128),
            "by_beam": {str(beam): geometric_interval(rates[name, beam]) for beam in run.beam},
            "precision": shared[name].precision,
            "note": shared[name].engine.note,
            "best": {
                "backend": best.backend,
                "sentences_per_second": geometric_interval(rates.get((name, "best"), rate)),
            },
        }
    threads = next(iter(own.values())).engine.threads
    method = {"backend": backend, "device": device, "threads": threads, "beam": run.beam[0]}
    return method | {"batch_size": DEFAULT_BATCH, "sentences": len(sources), "rounds": _ROUNDS}, figures
