"""A run's folder belongs to one experiment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from s2sbench.errors import UsageError
from s2sbench.store import files, runs
from s2sbench.store.results import RESULTS, Results


@contextmanager
def claimed(
    folder: Path, identity: dict[str, Any], data_name: str = "", patience: float = runs.PATIENCE_SECONDS
) -> Iterator[None]:
    """Holds a folder that is new, or this experiment's already."""
    if runs.holds_files(folder) and not (folder / runs.EXPERIMENT).exists():
        raise UsageError(f"{folder} holds other files. Choose a new or empty folder for --out.")
    with runs.locked(folder, patience):
        if (folder / runs.EXPERIMENT).exists():
            stored = files.read_json(folder / runs.EXPERIMENT)
            if stored.get("toolkit") == identity.get("toolkit"):
                _refuse_changes(folder, stored, identity)
            elif stored["data"] != identity["data"] and not _make_way(folder, data_name):
                _refuse_changes(folder, stored, {"data": identity["data"]})
        files.write_json(folder / runs.EXPERIMENT, identity)
        yield


def _make_way(folder: Path, data_name: str) -> bool:
    """Another version may split or tokenise the same data otherwise. Its run then moves to `earlier/`."""
    if not (folder / RESULTS).exists() or (old := Results.read(folder))["data"]["name"] != data_name:
        return False
    old.set_aside()
    (folder / RESULTS).unlink()
    return True


def _refuse_changes(folder: Path, stored: dict[str, Any], identity: dict[str, Any]) -> None:
    changed = [
        f"its {name} differs" if name == "data" else f"its {name} is {stored.get(name)}, not {value}"
        for name, value in identity.items()
        if stored.get(name) != value
    ]
    if changed:
        raise UsageError(
            f"{folder} holds another experiment: {'; '.join(changed)}. Choose another --out, "
            "or compare settings as rows, as in --variants baseline,hidden=512."
        )
