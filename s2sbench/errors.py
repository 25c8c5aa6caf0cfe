"""The one exception that the command line shows without a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """Bad usage or input. The message says what to change."""


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UsageError(f"unknown {what} '{name}'.{hint} Known: {', '.join(names) or 'none'}.")
