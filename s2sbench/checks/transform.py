"""A transform against its contract."""

import random
from collections.abc import Iterator

from s2sbench import scripting
from s2sbench.checks.finding import Finding, attempt, expect
from s2sbench.plugins.plugin import Plugin


def _deterministic(plugin: Plugin) -> None:
    rng, transform = random.Random(0), plugin.bound()
    sources = [[rng.randrange(4, 40) for _ in range(length)] for length in (1, 2, 3, 7, 7, 30)]
    first = [transform(list(ids)) for ids in sources]
    for ids, result in zip(sources, first, strict=True):
        expect(
            isinstance(result, list) and all(type(i) is int for i in result), "it must return a list of int"
        )
        expect(all(0 <= i <= max(ids) for i in result), "an id above the source's own may not exist")
    again = [transform(list(ids)) for ids in reversed(sources)]
    expect(first == again[::-1], "it must be deterministic, but the same source gave two results")


def findings(plugin: Plugin, quick: bool) -> Iterator[Finding]:
    yield attempt(plugin, "deterministic ids", lambda: _deterministic(plugin))
    if not quick:
        yield attempt(
            plugin, "scriptable", lambda: scripting.script(plugin.code(), plugin.name), required=False
        )
