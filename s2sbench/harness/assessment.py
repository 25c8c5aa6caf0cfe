"""Trained models to results: accuracy, speed, verdicts, and where they all came from."""

import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import torch

from s2sbench import __version__, machine
from s2sbench.harness import verdicts
from s2sbench.harness.scoring import Scored, Scorer
from s2sbench.harness.speed import measure_speeds
from s2sbench.harness.worker import attempt
from s2sbench.store import files
from s2sbench.store.results import Results

_SAMPLES = 12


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


def assess(scorer: Scorer, models: Mapping[str, Mapping[int, str]], known: dict[str, Any]) -> Results:
    """`models` are directories by variant and seed. `known` has data, settings, baseline and failures."""
    files.write(
        scorer.folder / f"{scorer.split}.source.txt", "".join(f"{s}\n" for s in scorer.references.sources)
    )
    scored: dict[str, Scored] = {}
    failures = list(known["failures"])
    for name, paths in models.items():
        if error := attempt(lambda: scored.update({name: scorer.score(paths)})):  # noqa: B023
            failures.append({"variant": name, "error": error})

    plugins = {name: s.record["plugins"] for name, s in scored.items()}
    estimates = {name: s.estimate for name, s in scored.items()}
    values = known | {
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
    return Results(files.from_json(files.to_json(values).encode(), "results"), scorer.folder)
