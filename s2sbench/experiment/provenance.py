"""What results hold beside their figures: the machine, and a sample of the outputs."""

import platform
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

from s2sbench import __version__, machine
from s2sbench.measure.accuracy import References
from s2sbench.measure.spacing import midpoints
from s2sbench.store.references import read_stored_lines
from s2sbench.store.results import Results

_SAMPLES = 12


def environment(libraries: list[str], gpu: str | None = None) -> dict[str, Any]:
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "versions": {"s2sbench": __version__, "python": platform.python_version()}
        | {name: metadata.version(name) for name in libraries},
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": machine.cpu_name(),
        "cores": machine.cores(),
        "instruction_set": machine.instruction_set(),
        "gpu": gpu,
    }


def samples(references: References, results: Results) -> list[dict[str, Any]]:
    """Evenly spaced, never picked for their outputs."""
    outputs = {
        record["name"]: read_stored_lines(results.folder / record["seeds"][0]["hypotheses"])
        for record in results.variants
    }
    count = len(references.sources)
    return [
        {
            "source": references.sources[i],
            "references": references.targets[i],
            "outputs": {name: lines[i] for name, lines in outputs.items()},
        }
        for i in midpoints(range(count), min(_SAMPLES, count))
    ]
