"""The task or suite that `--task` names, and its pairs."""

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from s2sbench.data.pairs import Reading
from s2sbench.data.readers import SPLITS, read_pairs
from s2sbench.errors import UsageError, unknown
from s2sbench.plugins.faults import blamed, definition
from s2sbench.plugins.parsing import parse_plugin
from s2sbench.plugins.plugin import Plugin
from s2sbench.plugins.task import Suite, Task
from s2sbench.settings import DataSettings, given

#: They say which data is read and where results go, which is for the user to say.
_NO_DEFAULTS = {"task", "config", "out", "init_from", "recipe"}


def _suite_and_member(text: str) -> tuple[str, str]:
    """Of `SUITE/member`. A slash in the path of a file, or in an option, is not that one."""
    suite, slash, member = text.rpartition("/")
    return (suite, member) if slash and not set(member) & set(":)") and member[-3:] != ".py" else (text, "")


def task_plugin(text: str) -> Plugin:
    return parse_plugin(_suite_and_member(text)[0], ["task"])


def find(text: str) -> Task | Suite:
    """With its name, and its options bound."""
    plugin, member = task_plugin(text), _suite_and_member(text)[1]
    found = plugin.code()
    if member:
        own = found.tasks if isinstance(found, Suite) and isinstance(found.tasks, Mapping) else {}
        if member not in own:
            raise unknown(f"task of {plugin.name}", member, own)
        found = own[member]
    found = Task(found) if callable(found) else found
    if isinstance(found, Suite) and not member:
        return replace(found, name=plugin.name)
    if not isinstance(found, Task):
        raise UsageError(
            f"the task {text} must be a Task, a Suite of tasks, or a function that gives splits."
        )
    return replace(found, name=member or str(plugin), read=partial(found.read, **dict(plugin.options)))


def members(text: str) -> list[str]:
    """What names each task of a suite. A task is its own only member."""
    found = find(text)
    if isinstance(found, Task):
        return [text]
    if not found.tasks:
        raise UsageError(f"the suite {found.name} has no tasks.")
    return [f"{text}/{name}" for name in found.tasks] if isinstance(found.tasks, Mapping) else [*found.tasks]


def find_task(text: str) -> Task:
    first, *others = members(text)
    if others or not isinstance(found := find(first), Task):
        raise UsageError(f"{text} is a suite. Name one of its tasks, such as {first}.")
    return found


def task_defaults(task: Task) -> dict[str, Any]:
    if refused := sorted(_NO_DEFAULTS & task.defaults.keys()):
        raise UsageError(f"the task {task.name} cannot have a default for {refused[0]}.")
    try:
        return given(task.defaults)
    except UsageError as error:
        raise UsageError(f"in the defaults of the task {task.name}: {error}") from error


def _reading(task: Task, split: str, pairs: Any) -> Reading:
    if isinstance(pairs, Reading):
        return pairs
    if isinstance(pairs, str | os.PathLike):
        return read_pairs(Path(pairs), DataSettings())
    reading = Reading(f"{task.name}'s {split} split", unit="pair")
    for number, pair in enumerate(pairs, 1):
        if not isinstance(pair, list | tuple) or [isinstance(text, str) for text in pair] != [True, True]:
            raise UsageError(
                f"{reading.name} must hold pairs of texts, but has {pair!r:.80}{definition(task.read)}."
            )
        reading.add(number, *pair)
    if not reading.pairs:
        raise UsageError(f"{reading.name} has no pairs{definition(task.read)}.")
    return reading


def read_task(task: Task) -> dict[str, Reading]:
    with blamed(f"the task {task.name}"):
        splits = task.read()
        if not isinstance(splits, Mapping) or "train" not in splits or splits.keys() - set(SPLITS):
            raise UsageError(
                f"the task {task.name} must give a dictionary with 'train', and with 'valid' and 'test' "
                f"where it has them{definition(task.read)}."
            )
        return {split: _reading(task, split, pairs) for split, pairs in splits.items()}
