"""Settings that name several data sets, parted into those of one run for each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from s2sbench.data import named
from s2sbench.errors import UsageError
from s2sbench.settings import FILE_SETTINGS, flag
from s2sbench.store.runs import directory_name
from s2sbench.values import split_list


def split_by_data_set(given: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """The settings of each data set's run, by the name of its directory. Empty if there is just one."""
    tasks = [task for name in split_list(given.get("task", "")) for task in named.members(name)]
    lists = {name: given[name] for name in FILE_SETTINGS if name in given} | (
        {"task": tasks} if tasks else {}
    )
    lists = {name: value if isinstance(value, list) else [value] for name, value in lists.items()}
    if (count := max(map(len, lists.values()), default=1)) == 1:
        return {}
    if unlike := [flag(name) for name, values in lists.items() if len(values) != count]:
        raise UsageError(f"there are {count} data sets, so {' and '.join(unlike)} must name {count} too.")
    each = [dict(given) | {name: values[i] for name, values in lists.items()} for i in range(count)]
    paths = [Path(named.find_task(task).name) for task in tasks]
    naming = next((name for name in ("train", "train_source", "test", "test_target") if name in lists), "")
    paths = paths or [Path(own.get(naming, "")) for own in each]
    if len({path.resolve() for path in paths}) < count and "train_target" not in lists:
        raise UsageError("a data set is named twice.")
    for names in (
        [path.name.partition(".")[0] for path in paths],
        [f"{p.resolve().parent.name}-{p.name}" for p in paths],
    ):
        if len({name.casefold() for name in names}) == count and all(names):
            return dict(zip(map(directory_name, names), each, strict=True))
    return {
        directory_name(f"{i}-{path.name}"): own
        for i, (path, own) in enumerate(zip(paths, each, strict=True), 1)
    }
