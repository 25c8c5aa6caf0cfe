"""Trained models to results: accuracy, speed, verdicts, and where they all came from."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import torch

from s2sbench import __version__, machine
from s2sbench.data import splits
from s2sbench.data.corpus import digest
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.harness import verdicts
from s2sbench.harness.scoring import Assignment, Scored, Scorer
from s2sbench.harness.speed import measure_speeds
from s2sbench.harness.worker import attempt
from s2sbench.measure.accuracy import References
from s2sbench.report.html import write_report
from s2sbench.settings import RunSettings, build
from s2sbench.store import files
from s2sbench.store.held_out import read_trained
from s2sbench.store.models import read_config
from s2sbench.store.results import Results

_SAMPLES = 12

Models = dict[str, dict[int, str]]  # Directories within the run, by variant and seed.


def _environment(device: str) -> dict[str, Any]:
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"s2sbench": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in ("torch", "sacrebleu")},
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": machine.cpu_name(),
        "cores": machine.cores(),
        "instruction_set": machine.instruction_set(),
        "gpu": None if device == "cpu" else torch.cuda.get_device_name(device),
    }


def _samples(scorer: Scorer, scored: Mapping[str, Scored]) -> list[dict[str, Any]]:
    """Evenly spaced, never picked for their outputs."""
    sources, targets = scorer.references.sources, scorer.references.targets
    count = min(_SAMPLES, len(sources))
    return [
        {
            "source": sources[i],
            "references": targets[i],
            "outputs": {name: s.outputs[i] for name, s in scored.items()},
        }
        for i in (len(sources) * (2 * k + 1) // (2 * count) for k in range(count))
    ]


def _add_speeds(scorer: Scorer, scored: Mapping[str, Scored], baseline: str) -> dict[str, Any]:
    groups = {name: s.members[:1] for name, s in scored.items()}
    groups |= {f"{name} ensemble": s.members for name, s in scored.items() if len(s.members) > 1}
    method, speeds = measure_speeds(groups, scorer.references.sources, baseline, scorer.run, scorer.device)
    for name, s in scored.items():
        s.record["decoding"] = speeds[name]
        if len(s.members) > 1:
            s.record["ensemble"]["decoding"] = speeds[f"{name} ensemble"]
    return method


def _scorer(assignment: Assignment, models: Models, settings: dict[str, Any]) -> Scorer:
    run = build(RunSettings, settings)
    some_model = next((path for paths in models.values() for path in paths.values()), "")
    tokenizer = read_config(assignment.run_folder / some_model).target.tokenizer if models else Tokenizer()
    references = References(assignment.pairs, tokenizer)
    return Scorer(assignment, references, settings["metric"], run, machine.resolve_device(run.device))


def _evaluation(assignment: Assignment) -> dict[str, Any]:
    pairs = assignment.pairs
    overlap = splits.overlap(pairs, read_trained(assignment.run_folder))
    return {"split": assignment.split, "pairs": len(pairs), "hash": digest(pairs), "overlap": overlap}


def assess(assignment: Assignment, models: Models, known: dict[str, Any]) -> Results:
    """Writes the results and the report. `known` has their data, settings, baseline and failures."""
    scorer = _scorer(assignment, models, known["settings"])
    files.write_lines(assignment.folder / f"{assignment.split}.source.txt", scorer.references.sources)
    scored: dict[str, Scored] = {}
    failures = list(known["failures"])
    for name, paths in models.items():
        if error := attempt(lambda: scored.update({name: scorer.score(paths)})):  # noqa: B023
            failures.append({"variant": name, "error": error})

    plugins = {name: s.record["plugins"] for name, s in scored.items()}
    estimates = {name: s.estimate for name, s in scored.items()}
    values = known | {
        "evaluation": _evaluation(assignment),
        "metric": scorer.metric,
        "beam_metric": scorer.decoded_metric,
        "speed": _add_speeds(scorer, scored, known["baseline"]) if scored else None,
        "signatures": scorer.references.signatures(),
        "environment": _environment(scorer.device),
        "variants": [s.record for s in scored.values()],
        "comparisons": verdicts.compare(estimates, plugins, known["baseline"], scorer.metric),
        "samples": _samples(scorer, scored),
        "failures": failures,
    }
    results = Results(files.from_json(files.to_json(values).encode(), "results"), assignment.folder)
    results.write()
    write_report(results)
    return results
