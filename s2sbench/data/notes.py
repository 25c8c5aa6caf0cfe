"""What the user is told about a corpus: the defaults that follow from it, and those that flags changed."""

from collections.abc import Mapping, Sequence
from typing import Any

from s2sbench.data.pairs import Pair
from s2sbench.settings import FIELDS, flag


def changed_defaults(name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """A note on what the setting called `name` changed, if anything."""
    changes = []
    for key in {**before, **after}:
        old, new = (layer.get(key, FIELDS[key].default) for layer in (before, after))
        if old != new:
            changes.append(f"{key} {_shown(old)} → {_shown(new)}")
    return [f"{flag(name)} changed these defaults: {', '.join(changes)}"] if changes else []


def _shown(value: Any) -> str:
    return ",".join(map(str, value)) if isinstance(value, tuple) else "none" if value is None else str(value)


def reused_validation(valid: Sequence[Pair], test: Sequence[Pair]) -> list[str]:
    """A caution, if most test pairs are validation pairs."""
    share = len(set(test) & set(valid)) / len(set(test))
    return [validation_caution(share)] if share > 0.5 else []


def validation_caution(share: float) -> str:
    return (
        f"caution: {share:.0%} of the --test pairs are the same as the --valid pairs. "
        "Models are chosen on those, so the test scores will be too good."
    )
