"""A task or a suite against its contract."""

from collections.abc import Iterator
from functools import partial

from s2sbench.checks.finding import Finding, attempt, expect
from s2sbench.data import named
from s2sbench.measure.accuracy import parse_metric
from s2sbench.plugins.plugin import Plugin


def _has_sound_defaults(text: str) -> None:
    parse_metric(named.task_defaults(named.find_task(text)).get("metric", "bleu"))


def _is_repeatable(text: str) -> None:
    task = named.find_task(text)
    first, second = ({split: each.pairs for split, each in named.read_task(task).items()} for _ in range(2))
    expect(first == second, "it gave other pairs the second time. Give its random generator a seed")


def findings(plugin: Plugin, text: str) -> Iterator[Finding]:
    members = named.members(text)
    for member in members:
        which = f"{member}: " * (len(members) > 1)
        yield attempt(plugin, f"{which}defaults", partial(_has_sound_defaults, member))
        yield attempt(plugin, f"{which}the same pairs each time", partial(_is_repeatable, member))
