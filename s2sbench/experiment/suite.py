"""The average of several data sets' runs, with its own verdicts."""

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from s2sbench.data.corpus import digest
from s2sbench.experiment import verdicts
from s2sbench.measure.statistics import Estimate, metric_interval
from s2sbench.store import files
from s2sbench.store.records import Interval, VariantRecord
from s2sbench.store.results import Results, shared_metrics
from s2sbench.store.statistics import read_statistics


def _geometric_mean(rates: Sequence[Interval | None]) -> Interval | None:
    known = [rate for rate in rates if rate]
    if len(known) < len(rates):
        return None
    mean = math.exp(np.mean([math.log(rate["mean"]) for rate in known]))
    spread = math.exp(math.hypot(*(math.log(rate["high"] / rate["mean"]) for rate in known)) / len(known))
    return Interval(mean=mean, low=mean / spread, high=mean * spread)


def _mean(values: Sequence[Any]) -> float | None:
    return None if None in values else float(np.mean(values))


def _mean_of(records: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    keys = [key for key in records[0] if all(key in record for record in records)]
    return {key: float(np.mean([record[key] for record in records])) for key in keys}


def _agreed(records: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return {key: value for key, value in records[0].items() if all(r.get(key) == value for r in records)}


def _decoding(speeds: Sequence[Any]) -> Any:
    if not all(speeds):
        return None
    rates = "sentences_per_second", "against_baseline", "against_reference"
    best = _geometric_mean([speed["best"]["sentences_per_second"] for speed in speeds])
    return (
        speeds[0]
        | {key: _geometric_mean([speed[key] for speed in speeds]) for key in rates}
        | {
            "by_beam": {
                b: _geometric_mean([speed["by_beam"][b] for speed in speeds]) for b in speeds[0]["by_beam"]
            }
        }
        | {"best": speeds[0]["best"] | {"sentences_per_second": best}}
        | {
            "precision": " and ".join(
                sorted({p for speed in speeds for p in speed["precision"].split(" and ")})
            )
        }
    )


def _accuracy(records: Sequence[Any], estimates: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "metrics": {metric: metric_interval(each) for metric, each in estimates.items()},
        "truncated": _mean([record["truncated"] for record in records]),
        "by_beam": _mean_of([record["by_beam"] for record in records]),
        "by_length": [],
        "by_rarity": [],
        "decoding": _decoding([record["decoding"] for record in records]),
    }


def _average_row(
    records: Sequence[VariantRecord], folders: Sequence[Path], metrics: Iterable[str]
) -> dict[str, Any]:
    def accuracy(own: Sequence[Any], paths: Sequence[list[str]]) -> dict[str, Any]:
        stored = [
            [read_statistics(f / path) for path in each] for f, each in zip(folders, paths, strict=True)
        ]
        # A kept row may lack a metric that was added later.
        known = [m for m in metrics if all(m in record["metrics"] for record in own)]
        return _accuracy(
            own, {m: [Estimate.of(m, [seed[m] for seed in each]) for each in stored] for m in known}
        )

    parameters = _mean([record["parameters"] for record in records])
    seeds = zip(*(record["seeds"] for record in records), strict=False)
    row: dict[str, Any] = dict(records[0]) | {
        "target_tokens": digest([record["target_tokens"] for record in records])[:16],
        "settings": _agreed([record["settings"] for record in records]),
        "parameters": parameters and round(parameters),
        "flops": records[0]["flops"] and _mean_of([record["flops"] for record in records]),
        "tuning": {"trials": [], "chosen": {}},
        "seeds": [
            {"seed": s[0]["seed"], "metrics": _mean_of([seed["metrics"] for seed in s])} for s in seeds
        ],
        "still_improving": any(record["still_improving"] for record in records),
        "collapsed": any(record["collapsed"] for record in records),
        "train_tokens_per_second": _geometric_mean([record["train_tokens_per_second"] for record in records]),
    }
    row |= accuracy(records, [[seed["statistics"] for seed in record["seeds"]] for record in records])
    row.pop("ensemble", None)
    if all("ensemble" in record for record in records):
        ensembles = [record["ensemble"] for record in records]
        row["ensemble"] = accuracy(ensembles, [[ensemble["statistics"]] for ensemble in ensembles])
    return row


def _shared_metric(runs: Sequence[Results]) -> str:
    """chrF suits any text."""
    metrics = {run["metric"] for run in runs}
    agree = len(metrics) == 1 or metrics == {"exact_match", "word_error"}
    return runs[0]["metric"] if agree and runs[0]["metric"] in shared_metrics(*runs) else "chrf"


def _cautions(runs: Mapping[str, Results]) -> list[str]:
    """One that holds for only some data sets names them."""
    where: dict[str, list[str]] = {}
    for name, run in runs.items():
        for text in run["cautions"]:
            where.setdefault(text, []).append(name)
    return [text if len(on) == len(runs) else f"On {', '.join(on)}: {text}" for text, on in where.items()]


def average(runs: Mapping[str, Results], settings: Mapping[str, Any], folder: Path) -> Results:
    """Of the rows that have results on every data set. `settings` are those that the user gave."""
    each, first = list(runs.values()), next(iter(runs.values()))
    names = [
        v["name"] for v in first.variants if all(v["name"] in [o["name"] for o in r.variants] for r in each)
    ]
    metric, folders = _shared_metric(each), [run.folder for run in each]
    metrics, beam_metrics = shared_metrics(*each), {run["beam_metric"] for run in each}
    evidence = {
        n: [verdicts.Evidence.read(r.variant(n), r.folder, metric, r["metric"]) for r in each] for n in names
    }
    parts = verdicts.parts_of([first.variant(name) for name in names])
    evaluations = [run["evaluation"] for run in each]
    values = {
        "data": {
            "name": f"the average of {len(runs)} data sets",
            "notes": [],
            "pairs": {
                split: sum(run["data"]["pairs"][split] for run in each) for split in first["data"]["pairs"]
            },
        },
        "settings": _agreed([run["settings"] for run in each]) | dict(settings),
        "evaluation": evaluations[0]
        | {
            "sources": sum(run.sources for run in each),
            "pairs": sum(evaluation["pairs"] for evaluation in evaluations),
            "hash": digest([evaluation["hash"] for evaluation in evaluations]),
            "overlap": _mean([evaluation["overlap"] for evaluation in evaluations]),
        },
        "metric": metric,
        # Each run's table by beam has its own main metric, and unlike ones cannot be averaged.
        "beam_metric": metrics.get(beam_metrics.pop()) if len(beam_metrics) == 1 else None,
        "plugin_metrics": {name: v for name, v in first["plugin_metrics"].items() if name in metrics},
        "variants": [
            _average_row([run.variant(name) for run in each], folders, metrics.values()) for name in names
        ],
        "comparisons": verdicts.compare(evidence, parts, first["baseline"]),
        "samples": [],
        "cautions": _cautions(runs),
        "failures": [
            f | {"error": f"on {name}, {f['error']}"} for name, run in runs.items() for f in run["failures"]
        ],
        "runs": {name: files.relative(run.folder, folder) for name, run in runs.items()},
    }
    return Results.of(first | values, folder, metrics.values())
