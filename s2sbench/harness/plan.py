"""Settings to a plan: the corpus, the variants, and a job for each of their seeds."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch

from s2sbench import _core, limits, machine
from s2sbench.data import corpus as corpora
from s2sbench.data.corpus import Corpus, digest
from s2sbench.errors import UsageError
from s2sbench.harness.job import Job
from s2sbench.model.seq2seq import build_model, count_parameters
from s2sbench.plugins.check import check_plugin
from s2sbench.plugins.contract import Sizes
from s2sbench.plugins.variant import Variant, combinations
from s2sbench.settings import DataSettings, ModelSettings, RunSettings, TrainSettings, build
from s2sbench.store.models import ModelConfig
from s2sbench.store.runs import folder_name

_WEIGHTS_PER_THREAD = 400_000  # Multiplied for each token. With fewer, separate jobs use cores better.


@dataclass
class Plan:
    corpus: Corpus
    settings: dict[str, Any]  # All of them, with every default resolved.
    run: RunSettings
    baseline: str
    device: str
    identity: dict[str, Any]  # What makes two runs one experiment.
    jobs: list[Job]
    failures: list[dict[str, Any]]  # Variants that failed their check, and are not trained.

    @property
    def folder(self) -> Path:
        return self.run.out or Path("runs", folder_name(self.corpus.name, digest(self.identity)))


def _variants(run: RunSettings) -> tuple[list[Variant], Variant]:
    """The variants, the baseline first; and the baseline."""
    if run.plugins and run.variants:
        raise UsageError("give --plugins or --variants, not both.")
    variants = [Variant.parse(text) for text in run.variants] or combinations(run.plugins)
    usual = Variant() if Variant() in variants else variants[0]
    baseline = Variant.parse(run.baseline) if run.baseline else usual
    variants = list(dict.fromkeys([baseline, *variants]))
    if len({variant.name.casefold() for variant in variants}) < len(variants):
        raise UsageError("two different plugins have the same name. Rename one.")
    return variants, baseline


def _problem(variant: Variant, model: ModelSettings, vocabulary: int) -> str:
    """The quick conformance check, at the run's own widths, which a plugin's options may depend on."""
    sizes = Sizes(
        min(max(vocabulary, 8), 500), model.embed, model.hidden, model.layers, model.cell, model.dropout
    )
    for plugin in variant.transforms + (() if variant.is_native else (variant.decoder,)):
        for finding in check_plugin(plugin, sizes, quick=True):
            if finding.problem:
                return f"{plugin} fails the check '{finding.check}': {finding.problem}"
    return ""


def _parameters(config: ModelConfig) -> int:
    with torch.device("meta"):
        return count_parameters(build_model(config))


def _sized_to(config: ModelConfig, wanted: int) -> ModelConfig:
    """With the hidden size whose parameter count is nearest to `wanted`, among those the plugin accepts."""

    def resized(hidden: int) -> ModelConfig:
        return replace(config, settings=replace(config.settings, hidden=hidden))

    counts = {config.settings.hidden: _parameters(config)}
    direction = -1 if counts[config.settings.hidden] > wanted else 1
    hidden = config.settings.hidden
    while hidden + direction > 0 and direction * (wanted - counts[list(counts)[-1]]) > 0:
        hidden += direction
        try:
            counts[hidden] = _parameters(resized(hidden))
        except (AssertionError, ValueError):  # Such as heads that do not divide it.
            if abs(hidden - list(counts)[-1]) > 128:
                break
    return resized(min(counts, key=lambda size: abs(counts[size] - wanted)))


def _weights_per_token(model: ModelSettings, vocabulary: int) -> int:
    inputs = model.embed + (2 * model.layers - 1) * model.hidden
    return model.hidden * (4 * inputs + vocabulary)


def _precision(train: TrainSettings, device: str) -> TrainSettings:
    if train.train_precision != "auto":
        return train
    fast = (
        machine.cpu_has_bf16() if device == "cpu" else torch.cuda.is_bf16_supported(including_emulation=False)
    )
    return replace(train, train_precision="bf16" if fast else "fp32")


def make_plan(given: Mapping[str, Any]) -> Plan:
    defaults = corpora.defaults(given)
    data, run = build(DataSettings, given, defaults), build(RunSettings, given, defaults)
    if not run.beam:
        raise UsageError("--beam needs a size.")
    variants, baseline = _variants(run)
    device = machine.resolve_device(run.device)
    corpus = corpora.load_corpus(data)
    layers = given, defaults, {} if data.task else corpus.suggested_settings()
    model, train = build(ModelSettings, *layers), _precision(build(TrainSettings, *layers), device)
    weights = _weights_per_token(model, len(corpus.target))
    if 2 * weights + model.embed * (len(corpus.source) + len(corpus.target)) > limits.PARAMETERS:
        raise UsageError(f"this model is over the limit of {limits.PARAMETERS:,} parameters.")
    cores = run.threads or machine.cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    threads = max(1, min(cores, weights // _WEIGHTS_PER_THREAD))
    identity = {"data": corpus.digest(), **asdict(model), **asdict(train), "ranks": machine.ranks()}
    identity |= {"match_parameters": run.match_parameters, "threads": threads}
    identity["device"] = device.partition(":")[0]

    sources, targets = corpus.train_ids
    max_len = min(_core.MAX_LENGTH, int(targets.lengths.max() * 1.5) + 5)
    first = ModelConfig(baseline, model, corpus.source, corpus.target, max_len)
    problems = {variant: _problem(variant, model, len(corpus.target)) for variant in variants}
    configs = [replace(first, variant=variant) for variant in variants if not problems[variant]]
    if run.match_parameters and not problems[baseline]:
        configs = [_sized_to(config, _parameters(first)) for config in configs]
    jobs = [
        Job(config, train, seed, threads, digest(identity), sources, targets, corpus.splits["valid"])
        for config in configs
        for seed in range(run.seeds)
    ]
    failures = [{"variant": v.name, "error": problem} for v, problem in problems.items() if problem]
    settings = asdict(data) | asdict(model) | asdict(train) | asdict(run)
    return Plan(corpus, settings, run, baseline.name, device, identity, jobs, failures)
