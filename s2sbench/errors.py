"""The errors that the command line shows without a traceback."""

import difflib
from collections.abc import Iterable

OUT_OF_MEMORY = "out of memory. Lower --batch-size or --hidden, or use another --device"


class UsageError(ValueError):
    """Bad usage or input. The message says what to change."""


def is_out_of_memory(error: BaseException) -> bool:
    """On the CPU, torch raises a plain RuntimeError."""
    phrases = "out of memory", "can't allocate memory", "not enough memory", "bad_alloc"
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def first_line(error: Exception) -> str:
    """CUDA's errors go on with advice on debugging."""
    return str(error).strip().partition("\n")[0] or type(error).__name__


def unknown(what: str, name: object, known: Iterable[str]) -> UsageError:
    names = sorted(known)
    nearest = difflib.get_close_matches(str(name), names, n=1)
    hint = f" Did you mean '{nearest[0]}'?" if nearest else ""
    return UsageError(f"unknown {what} '{name}'.{hint} Known: {', '.join(names) or 'none'}.")
