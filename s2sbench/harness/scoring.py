"""Decodes the held-out sources with one variant's models, and measures them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from s2sbench.data.pairs import Pair
from s2sbench.data.vocabulary import UNK
from s2sbench.decoding.loading import Member, make_translator, open_member
from s2sbench.harness import verdicts
from s2sbench.harness.job import RECORD
from s2sbench.measure.accuracy import TEXT_METRICS, References, Statistics, score, scores
from s2sbench.measure.flops import count_flops
from s2sbench.measure.forced import forced_statistics
from s2sbench.measure.statistics import Estimate, geometric_interval
from s2sbench.model.seq2seq import count_parameters, restore_model
from s2sbench.plugins.plugin import Plugin
from s2sbench.settings import RunSettings
from s2sbench.store import files

_BINS = 5


def flops_on(member: Member, pairs: Sequence[Pair]) -> dict[str, float]:
    config, module = member.config, member.module
    lengths = [
        (len(member.transform(config.source.encode(s))), len(config.target.encode(t)) + 1) for s, t in pairs
    ]
    return count_flops(
        module if next(module.parameters()).is_cpu else restore_model(config, member.weights), lengths
    )


@dataclass
class Decoded:
    """One model's or ensemble's work on the held-out sources."""

    outputs: list[str]
    statistics: Statistics
    by_beam: dict[str, float]


@dataclass
class Scored:
    record: dict[str, Any]  # A variant's entry in the results.
    estimate: Estimate  # Of the main metric.
    outputs: list[str]  # Of its first seed.
    members: list[Member]  # What the speed phase needs: the first seed, or all for an ensemble.


@dataclass(frozen=True)
class Assignment:
    """What a run's models are to be scored on."""

    split: str
    pairs: list[Pair]
    run_folder: Path
    folder: Path  # For outputs: the run's own, or one for another test set.
    plugins: Sequence[Plugin]  # Among them, any that was given as a file.


@dataclass
class Scorer:
    assignment: Assignment
    references: References
    metric: str
    run: RunSettings
    device: str

    def decode(self, members: Sequence[Member]) -> Decoded:
        translator = make_translator(members, "auto", self.device, threads=self.run.threads)
        sources, penalty = self.references.sources, self.run.length_penalty
        texts = {beam: translator.translate(sources, beam, length_penalty=penalty) for beam in self.run.beam}
        outputs = texts[self.run.beam[0]]
        statistics = self.references.statistics(outputs) | forced_statistics(members, self.references)
        metric = self.decoded_metric
        by_beam = {}
        for beam, found in texts.items():
            judged = statistics if found is outputs else self.references.statistics(found, [metric])
            by_beam[str(beam)] = scores(judged)[metric]
        return Decoded(outputs, statistics, by_beam)

    @property
    def decoded_metric(self) -> str:
        """The main metric, unless the beam has no part in that."""
        return self.metric if self.metric in TEXT_METRICS else "bleu"

    def _store(self, path: str, decoded: Decoded) -> None:
        split, folder = self.assignment.split, self.assignment.folder / path
        suffix = "" if split == "test" else f".{split}"
        files.write_lines(folder / f"hypotheses{suffix}.txt", decoded.outputs)
        arrays = {metric: np.ascontiguousarray(rows) for metric, rows in decoded.statistics.items()}
        files.write(folder / f"statistics{suffix}.safetensors", save(arrays))

    def _breakdown(self, values: Sequence[float], decoded: Sequence[Decoded]) -> list[dict[str, float]]:
        """The main metric in bins of about equal size."""
        array, statistics = np.array(values), [d.statistics[self.metric] for d in decoded]
        edges = np.quantile(array, np.linspace(0, 1, _BINS + 1)[1:], method="lower")
        bins = np.searchsorted(np.unique(edges), array)
        return [
            {
                "low": float(array[rows].min()),
                "high": float(array[rows].max()),
                "sentences": int(rows.sum()),
                "score": float(np.mean([score(self.metric, seed[rows].sum(0)) for seed in statistics])),
            }
            for rows in (bins == b for b in np.unique(bins))
        ]

    def _summarise(self, decoded: Sequence[Decoded], member: Member) -> tuple[dict[str, Any], Estimate]:
        estimates = {m: Estimate.of(m, [d.statistics[m] for d in decoded]) for m in decoded[0].statistics}
        source, target = member.config.source, member.config.target
        # Ids are in order of frequency, and an unknown word is the rarest of all.
        ranks = [
            [len(target) if i == UNK else i - 3 for i in target.encode(t[0])] for t in self.references.targets
        ]
        lengths = [len(source.encode(text)) for text in self.references.sources]
        summary = {
            "metrics": {metric: estimate.interval() for metric, estimate in estimates.items()},
            "by_beam": {b: float(np.mean([d.by_beam[b] for d in decoded])) for b in decoded[0].by_beam},
            "by_length": self._breakdown(lengths, decoded),
            "by_rarity": self._breakdown([sum(row) / len(row) for row in ranks], decoded),
        }
        return summary, estimates[self.metric]

    def _describe(self, member: Member) -> dict[str, Any]:
        config = member.config
        return {
            "name": config.variant.name,
            "plugins": [
                {"name": str(plugin), "kind": plugin.kind, **plugin.origin()}
                for plugin in config.variant.plugins
            ],
            "hidden": config.settings.hidden,
            "parameters": count_parameters(member.module),
            "flops": flops_on(member, self.references.pairs),
        }

    def score(self, paths: Mapping[int, str]) -> Scored:
        """`paths` are the variant's model directories within the run, by seed."""
        members: list[Member] = []
        decoded, seeds, run_folder = [], [], self.assignment.run_folder
        for seed, path in paths.items():
            member = open_member(run_folder / path, self.assignment.plugins)
            member.module = restore_model(member.config, member.weights).to(self.device)
            decoded.append(self.decode([member]))
            self._store(path, decoded[-1])
            train = files.read_json(run_folder / path / RECORD)["train"]
            model = "../" * len(self.assignment.folder.relative_to(run_folder).parts) + path
            seeds.append(
                {"seed": seed, "model": model, "train": train, "metrics": scores(decoded[-1].statistics)}
            )
            if self.run.ensemble or not members:
                members.append(member)

        summary, estimate = self._summarise(decoded, members[0])
        record = self._describe(members[0]) | summary | {"seeds": seeds}
        rates = [seed["train"]["tokens_per_second"] for seed in seeds]
        remote = any(seed["train"]["remote"] for seed in seeds)
        record["train_tokens_per_second"] = None if remote else geometric_interval(rates)
        curves = [seed["train"]["curve"] for seed in seeds]
        record["still_improving"] = verdicts.still_improving(curves, self.metric)
        record["collapsed"] = any(verdicts.collapsed(d.outputs, self.references) for d in decoded)
        if len(members) > 1:
            together = self.decode(members)
            self._store(f"{Path(next(iter(paths.values()))).parent}/ensemble", together)
            record["ensemble"] = self._summarise([together], members[0])[0]
        return Scored(record, estimate, decoded[0].outputs, members)
