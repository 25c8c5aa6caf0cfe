"""Trained rows to results: the score and time phases, the verdicts, and where they all came from."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from s2sbench.data import splits
from s2sbench.data.corpus import digest
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.errors import UsageError
from s2sbench.executors.base import Executor, ignore
from s2sbench.experiment import provenance, verdicts
from s2sbench.experiment.job import Job
from s2sbench.experiment.scoring import Scoring, ScoringSetup
from s2sbench.experiment.timing import Speeds, Timing
from s2sbench.measure.accuracy import References
from s2sbench.store.held_out import read_trained
from s2sbench.store.models import read_config
from s2sbench.store.records import Failure, VariantRecord
from s2sbench.store.references import write_references
from s2sbench.store.results import Results, shared_metrics
from s2sbench.store.rows import TrainedRow

TIMING = "the time phase"  # In place of a row's name, when that fails.


@dataclass
class Origin:
    """What results say of how their models came about."""

    data: dict[str, Any]
    settings: dict[str, Any]
    toolkit: str
    baseline: str
    failures: list[Failure]
    cautions: list[str]
    jobs: dict[str, Job] = field(default_factory=dict)  # By row. With them, training is timed too.


def score_rows(
    setup: ScoringSetup, rows: Sequence[TrainedRow], executor: Executor
) -> tuple[list[VariantRecord], list[Failure]]:
    threads = max(1, executor.hardware.cores // max(1, len(rows)))
    tasks = [Scoring(setup, row, threads) for row in rows]
    outcomes = {task.row.name: outcome for task, outcome in executor.run(tasks, setup.folder, ignore)}
    records = [outcomes[row.name].value for row in rows if not outcomes[row.name].error]
    return records, [
        Failure(variant=name, error=outcome.error) for name, outcome in outcomes.items() if outcome.error
    ]


def time_rows(
    setup: ScoringSetup,
    rows: Sequence[TrainedRow],
    records: list[VariantRecord],
    origin: Origin,
    executor: Executor,
) -> dict[str, Any] | None:
    """Fills in the records' speeds, and returns how they were measured. A failure leaves the scores."""
    parameters = {record["name"]: record["parameters"] for record in records}
    jobs = {name: job for name, job in origin.jobs.items() if name in parameters}
    scored = [row for row in rows if row.name in parameters]
    if not scored:
        return None
    task = Timing(setup, scored, origin.baseline, jobs, parameters, executor.hardware.cores)
    ((_, outcome),) = executor.run([task], setup.folder, ignore)
    if outcome.error:
        origin.failures.append(Failure(variant=TIMING, error=outcome.error))
        return None
    speeds: Speeds = outcome.value
    for record in records:
        record["decoding"] = speeds.decoding[record["name"], False]
        record["train_tokens_per_second"] = speeds.training.get(
            record["name"], record["train_tokens_per_second"]
        )
        if "ensemble" in record:
            record["ensemble"]["decoding"] = speeds.decoding[record["name"], True]
    return speeds.method


def _kept(record: VariantRecord, alike: Container[str]) -> VariantRecord:
    """With only the metrics that are still computed by the same code."""
    entries: list[Any] = [record, *record["seeds"], record.get("ensemble")]
    for entry in filter(None, entries):
        entry["metrics"] = {name: value for name, value in entry["metrics"].items() if name in alike}
    return record | {"kept": True}


def _keep_earlier_rows(results: Results) -> None:
    """Rows of the folder's last results that this run did not ask for stay in the table, if they fit it."""
    try:
        earlier = Results.read(results.folder)
    except UsageError:
        return
    if earlier.conditions() != results.conditions():
        return
    asked = {record["name"] for record in results.variants}
    asked |= {failure["variant"] for failure in results["failures"]}
    # A row with a new label is known by its outputs.
    outputs = {record["seeds"][0]["hypotheses"] for record in results.variants}
    alike = shared_metrics(earlier, results)
    for record in earlier.variants:
        paths = [seed[key] for seed in record["seeds"] for key in ("hypotheses", "statistics")]
        is_other = record["name"] not in asked and record["seeds"][0]["hypotheses"] not in outputs
        if is_other and all((results.folder / path).exists() for path in paths):
            results.variants.append(_kept(record, alike))
    has_its_baseline = any(record["name"] == earlier["baseline"] for record in results.variants)
    if has_its_baseline and not results["settings"]["baseline"]:
        results["baseline"] = earlier["baseline"]
    results.variants.sort(key=lambda record: record["name"] != results["baseline"])
    results["speed"] = results["speed"] or earlier["speed"]


def conclude(
    setup: ScoringSetup,
    records: list[VariantRecord],
    speed: dict[str, Any] | None,
    origin: Origin,
    device: str,
) -> Results:
    """The results, with their verdicts, not yet written."""
    pairs, metric = setup.pairs, setup.metric
    first_model = records and setup.folder / records[0]["seeds"][0]["model"]
    references = References(pairs, read_config(first_model).target.tokenizer if first_model else Tokenizer())
    write_references(setup.folder, setup.split, references.sources, references.targets)
    overlap = splits.overlap(pairs, read_trained(setup.run_folder))
    gpu = None if device == "cpu" else torch.cuda.get_device_name(device)
    values = {
        "data": origin.data,
        "settings": origin.settings,
        "toolkit": origin.toolkit,
        "baseline": origin.baseline,
        "evaluation": {
            "split": setup.split,
            "pairs": len(pairs),
            "sources": len(references.sources),
            "hash": digest(pairs),
            "overlap": overlap,
        },
        "metric": metric,
        "beam_metric": setup.beam_metric,
        "plugin_metrics": {name: name.to_json() for name in setup.plugin_metrics},
        "speed": speed,
        "signatures": references.signatures(),
        "environment": provenance.environment(["torch", "sacrebleu"], gpu),
        "variants": records,
        "failures": origin.failures,
        "cautions": origin.cautions,
        "runs": {},
    }
    results = Results.of(values, setup.folder, setup.plugin_metrics)
    _keep_earlier_rows(results)
    results["comparisons"] = verdicts.of_rows(results)
    results["samples"] = provenance.samples(references, results)
    return results
