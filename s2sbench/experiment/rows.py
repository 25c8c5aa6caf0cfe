"""A row of the table: plugins, and any settings that differ from the run's, as in `reverse+hidden=512`."""

import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from s2sbench.errors import UsageError, unknown
from s2sbench.plugins.variant import BASELINE, Variant, combinations
from s2sbench.settings import FIELDS, ROW_SETTINGS, TUNABLE_SETTINGS, RunSettings, flag, given
from s2sbench.values import literal, split_list

MOST_ROWS = 200
_ASSIGNMENT = re.compile(r"([\w-]+)\s*=\s*(.*)")

Change = tuple[str, Any]


def spell(name: str, value: Any) -> str:
    return f"{name}={value:.12g}" if isinstance(value, float) else f"{name}={value}"


def _change(name: str, text: str, allowed: Collection[str]) -> Change:
    name = name.replace("-", "_")
    if name in FIELDS and name not in allowed:
        raise UsageError(f"{flag(name)} cannot be varied here. These can: {', '.join(allowed)}.")
    if name not in allowed:
        raise unknown("setting", name, allowed)
    value = given({name: literal(text)}).get(name, ())
    if isinstance(value, tuple) and len(value) != 1:
        raise UsageError(f"'{name}={text}' needs one value.")
    return name, value[0] if isinstance(value, tuple) else value


def parse_values(items: Sequence[str], allowed: Collection[str]) -> dict[str, list[Any]]:
    """`dropout=0,0.1,hidden=64,128`, already split at its commas, as each setting's values."""
    found: dict[str, list[Any]] = {}
    name = ""
    for item in split_list(",".join(items)):
        if match := _ASSIGNMENT.fullmatch(item):
            name, item = match.groups()
        elif not name:
            raise UsageError(
                f"cannot read '{item}'. Write a setting and its values, as in dropout=0,0.1,0.3."
            )
        name, value = _change(name, item, allowed)
        found[name] = list(dict.fromkeys([*found.get(name, ()), value]))
    return found


def parse_defaults(items: Sequence[str]) -> dict[str, Any]:
    """Of `--defaults`."""
    return {name: values[-1] for name, values in parse_values(items, TUNABLE_SETTINGS).items()}


def preset_defaults(variant: Variant, fixed: Collection[str] = ()) -> dict[str, Any]:
    """Those of its preset, but for the `fixed` settings, which the user gave."""
    defaults = variant.preset.code().defaults if variant.preset else {}
    try:
        changes = [_change(name, repr(value), TUNABLE_SETTINGS) for name, value in defaults.items()]
    except UsageError as error:
        raise UsageError(f"in the defaults of the preset {variant.preset}: {error}") from error
    return {name: value for name, value in changes if name not in fixed}


def grid(values: Mapping[str, Sequence[Any]]) -> list[tuple[Change, ...]]:
    return list(itertools.product(*([(name, value) for value in values[name]] for name in values)))


@dataclass(frozen=True)
class Row:
    variant: Variant
    changes: tuple[Change, ...] = ()
    label: str = field(default="", compare=False)

    @classmethod
    def parse(cls, text: str) -> "Row":
        plugins, changes, label = [], {}, ""
        for part in split_list(text, "+"):
            match = _ASSIGNMENT.fullmatch(part)
            if not match or ".py:" in part:
                plugins.append(part)
            elif match[1] == "label":
                label = match[2]
            elif (change := _change(match[1], match[2], ROW_SETTINGS))[0] in changes:
                raise UsageError(f"'{text}' sets {change[0]} twice.")
            else:
                changes[change[0]] = change[1]
        return cls(Variant.parse("+".join(plugins)), tuple(changes.items()), label)

    @property
    def parts(self) -> list[str]:
        """All in which it differs from the plain baseline."""
        return [*self.variant.parts, *itertools.starmap(spell, self.changes)]

    @property
    def name(self) -> str:
        return self.label or "+".join(self.parts) or BASELINE

    def adding(self, changes: Sequence[Change]) -> "Row":
        """What the row sets itself stays."""
        new = tuple(change for change in changes if change[0] not in dict(self.changes))
        label = self.label and "+".join([self.label, *itertools.starmap(spell, new)])
        return replace(self, changes=self.changes + new, label=label)


def _from_plugins(names: Sequence[str]) -> list[Row]:
    """Every combination, where a setting among the names is either changed or left."""
    settings = [name for name in names if _ASSIGNMENT.fullmatch(name) and ".py:" not in name]
    variants = combinations([name for name in names if name not in settings])
    values = {name: [None, *values] for name, values in parse_values(settings, ROW_SETTINGS).items()}
    return [
        Row(variant, tuple(change for change in changes if change[1] is not None))
        for changes in grid(values)
        for variant in variants
    ]


def make_rows(run: RunSettings, own: Mapping[str, Any], fixed: Collection[str] = ()) -> list[Row]:
    """The baseline first. A varied value that a row has anyway is no change.

    `own` are the run's settings, and `fixed` the names of those that no preset changes.
    """
    if run.plugins and run.variants:
        raise UsageError("give --plugins or --variants, not both.")
    listed = [Row.parse(text) for text in run.variants] or _from_plugins(run.plugins)
    rows = []
    for row in listed:
        usual = own and dict(own) | preset_defaults(row.variant, fixed)
        for changes in grid(parse_values(run.vary, ROW_SETTINGS)):
            rows.append(row.adding([change for change in changes if change not in usual.items()]))
    baseline = next((row for row in listed if not row.parts), listed[0])
    if run.baseline:
        baseline = next((row for row in rows if row.name == run.baseline), None) or Row.parse(run.baseline)
    distinct: dict[Any, Row] = {}
    for row in [next((row for row in rows if row == baseline), baseline), *rows]:
        distinct.setdefault((row.variant, frozenset(row.changes)), row)
    if len({row.name.casefold() for row in distinct.values()}) < len(distinct):
        raise UsageError(
            "two different rows have the same name. Rename a plugin, or add +label=NAME to a row."
        )
    if len(distinct) > MOST_ROWS:
        raise UsageError(f"{len(distinct):,} rows are over the limit of {MOST_ROWS}.")
    return list(distinct.values())
