"""The score phase: one row's models decode the held-out sources, and are measured."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from s2sbench.data.corpus import digest
from s2sbench.data.pairs import Pair
from s2sbench.data.vocabulary import SPECIAL_IDS, UNK
from s2sbench.decoding.loading import make_translator, open_member, store_program
from s2sbench.decoding.members import Member
from s2sbench.executors.base import Report, use_threads
from s2sbench.measure.accuracy import References, collapsed, scores
from s2sbench.measure.attention import attention_maps
from s2sbench.measure.buckets import buckets
from s2sbench.measure.flops import flops_on
from s2sbench.measure.forced import forced_statistics
from s2sbench.measure.learning import still_improving
from s2sbench.measure.quality import Decoded, check_reproduces, decode
from s2sbench.measure.statistics import metric_intervals
from s2sbench.models.seq2seq import count_parameters, restore_model
from s2sbench.plugins.plugin import Plugin
from s2sbench.settings import DECODING_SETTINGS, RunSettings
from s2sbench.store import files, runs
from s2sbench.store.attention import write_attention
from s2sbench.store.held_out import read_held_out
from s2sbench.store.metrics import FORCED_METRICS, PHONE_ERROR, PluginMetric
from s2sbench.store.records import Accuracy, Ensemble, Seed, VariantRecord
from s2sbench.store.rows import TrainedRow
from s2sbench.store.statistics import write_statistics


@dataclass(frozen=True)
class ScoringSetup:
    """What a run's models are to be scored on, and how."""

    split: str
    pairs: list[Pair]
    metric: str
    settings: RunSettings
    usual: RunSettings  # The run's own. Outputs that are decoded otherwise get other file names.
    run_folder: Path
    folder: Path  # For outputs: the run's own, or one for another test set.
    plugins: Sequence[Plugin]  # Among them, any that was given as a file.
    plugin_metrics: Sequence[PluginMetric] = ()  # To be scored by, beside the built-in ones.

    @property
    def beam_metric(self) -> str:
        """The main metric, unless the beam has no part in that."""
        return "bleu" if self.metric in FORCED_METRICS else self.metric

    def text_metrics(self, references: References) -> list[str]:
        asked = [PHONE_ERROR] * (PHONE_ERROR in (self.metric, *self.settings.extra_metrics))
        return list(dict.fromkeys([*references.metrics, *asked, *self.plugin_metrics]))

    def settings_of(self, row: TrainedRow) -> RunSettings:
        changes = {name: value for name, value in row.changes.items() if name in DECODING_SETTINGS}
        if "beam" in changes:
            changes["beam"] = tuple(dict.fromkeys([changes["beam"], *self.settings.beam]))
        return replace(self.settings, **changes)

    def search_options(self, row: TrainedRow) -> dict[str, Any]:
        return _search_options(self.settings_of(row))

    def open(self, path: str, device: str) -> Member:
        member = open_member(self.run_folder / path, self.plugins)
        member.module = restore_model(member.config, member.weights).to(device)
        return member


def _search_options(settings: RunSettings) -> dict[str, Any]:
    return {"beam": settings.beam[0], "length_penalty": settings.length_penalty, "max_len": settings.max_len}


@dataclass
class _Scored:
    """One model's or ensemble's work on the held-out sources."""

    decoded: Decoded
    by_beam: dict[str, float]
    hypotheses: str
    statistics: str


@dataclass
class Scoring:
    """A task that gives a row's record, as yet without speeds."""

    setup: ScoringSetup
    row: TrainedRow
    threads: int
    path: str = ""

    def _suffix(self) -> str:
        options, usual = self.setup.search_options(self.row), _search_options(self.setup.usual)
        unusual = "".join(f".{name}={value}" for name, value in options.items() if value != usual[name])
        return ("" if self.setup.split == "test" else f".{self.setup.split}") + unusual

    def _score(self, members: Sequence[Member], path: str) -> _Scored:
        """Also stores the outputs and their statistics, under `path`."""
        translator = make_translator(members, "auto", self.device, threads=self.threads)
        options, metric = self.setup.search_options(self.row), self.setup.beam_metric
        decoded = decode(translator, self.references, self.setup.text_metrics(self.references), **options)
        decoded.statistics |= forced_statistics(members, self.references)
        by_beam = {str(options["beam"]): scores(decoded.statistics)[metric]}
        for beam in self.setup.settings_of(self.row).beam[1:]:
            other = decode(translator, self.references, [metric], **options | {"beam": beam})
            by_beam[str(beam)] = scores(other.statistics)[metric]
        suffix, folder = self._suffix(), self.setup.folder
        scored = _Scored(
            decoded, by_beam, f"{path}/hypotheses{suffix}.txt", f"{path}/statistics{suffix}.safetensors"
        )
        files.write_lines(folder / scored.hypotheses, decoded.outputs)
        write_statistics(folder / scored.statistics, decoded.statistics)
        return scored

    def _accuracy(self, scored: Sequence[_Scored], member: Member) -> Accuracy:
        statistics = [each.decoded.statistics for each in scored]
        source, target = member.config.source, member.config.target
        # Ids are in order of frequency, and an unknown word is the rarest of all.
        ranks = [
            [len(target) if i == UNK else i - SPECIAL_IDS + 1 for i in target.encode(texts[0])]
            for texts in self.references.targets
        ]
        metric = self.setup.metric
        main = [seed[metric] for seed in statistics]
        return Accuracy(
            metrics=metric_intervals(statistics),
            truncated=float(np.mean([each.decoded.truncated for each in scored])),
            by_beam={
                beam: float(np.mean([each.by_beam[beam] for each in scored])) for beam in scored[0].by_beam
            },
            by_length=buckets(metric, [len(source.encode(text)) for text in self.references.sources], main),
            by_rarity=buckets(metric, [sum(row) / max(1, len(row)) for row in ranks], main),
        )

    def _seed(self, seed: int, member: Member, scored: _Scored) -> Seed:
        run_folder, path = self.setup.run_folder, self.row.models[seed]
        training = runs.read_training(run_folder / path)
        if any(plugin.found and not plugin.code_hash for plugin in member.config.variant.plugins):
            # Format 1 has no hash of all their code, so only what they compute can vouch for it.
            valid = References(read_held_out(run_folder, "valid"), member.config.target.tokenizer)
            check_reproduces(member, valid, runs.best_point(training)["loss"])
        model = files.relative(run_folder / path, self.setup.folder)
        metrics = scores(scored.decoded.statistics)
        return Seed(
            seed=seed,
            model=model,
            hypotheses=scored.hypotheses,
            statistics=scored.statistics,
            train=training,
            metrics=metrics,
        )

    def run(self, directory: Path, device: str, report: Report) -> VariantRecord:
        use_threads(self.threads, device)
        self.device, row = device, self.row
        members: list[Member] = []
        scored, seeds = [], []
        for seed, path in row.models.items():
            member = self.setup.open(path, device)
            if not members:
                self.references = References(self.setup.pairs, member.config.target.tokenizer)
            if not members or self.setup.settings.ensemble:
                members.append(member)
            scored.append(self._score([member], path))
            seeds.append(self._seed(seed, member, scored[-1]))
            if self.setup.folder == self.setup.run_folder:  # So this process holds its lock.
                store_program(member, self.setup.run_folder / path)

        maps = attention_maps(members[0], self.references.sources, scored[0].decoded.outputs)
        write_attention(self.setup.folder / scored[0].hypotheses, maps)
        config = members[0].config
        record = VariantRecord(
            name=row.name,
            parts=row.parts,
            changes=row.changes,
            settings=row.defaults | asdict(config.settings),
            plugins=[{"name": str(p), "kind": p.kind, **p.origin()} for p in config.variant.plugins],
            target_tokens=digest([config.target.tokenizer.name, config.target.tokens])[:16],
            hidden=config.settings.hidden,
            parameters=count_parameters(members[0].module),
            flops=flops_on(members[0], self.setup.pairs),
            **self._accuracy(scored, members[0]),
            tuning=row.tuning,
            seeds=seeds,
            still_improving=still_improving([seed["train"]["curve"] for seed in seeds], self.setup.metric),
            collapsed=any(collapsed(each.decoded.outputs, self.references) for each in scored),
            train_tokens_per_second=None,
            decoding=None,
            kept=False,
        )
        if len(members) > 1:
            together = self._score(members, f"{Path(path).parent}/ensemble")
            record["ensemble"] = Ensemble(
                **self._accuracy([together], members[0]), statistics=together.statistics, decoding=None
            )
        return record
