"""Fair timing: contenders are warmed up, and then take turns."""

import gc
import math
import sys
import time
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)

WARM_UP_CALLS = 3  # TorchScript profiles, then compiles, in its first calls.
_WARM_UP_SECONDS = 2.0  # A call this long has compiled whatever it runs.
_SHORTEST_TURN = 0.04
_SETTLE = 0.02  # Lets the last contender's threads stop spinning.


def synchronise() -> None:
    """Waits for a GPU, if one is in use."""
    torch = sys.modules.get("torch")
    if torch is not None and torch.cuda.is_initialized():
        torch.cuda.synchronize()


def seconds_of(work: Callable[[], object], repeats: int = 1) -> float:
    synchronise()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    synchronise()
    return (time.perf_counter() - start) / repeats


def warm_up(work: Callable[[], object]) -> float:
    """Returns the seconds of the last call."""
    for _ in range(WARM_UP_CALLS):
        seconds = seconds_of(work)
        if seconds > _WARM_UP_SECONDS:
            break
    return seconds


@contextmanager
def steady() -> Iterator[None]:
    """A full garbage collection, with torch loaded, takes longer than many calls and lands on one."""
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def race(contenders: Mapping[Name, Callable[[], object]], rounds: int) -> dict[Name, list[float]]:
    """Each contender's seconds per call, in each round. The order rotates from round to round."""
    repeats = {
        name: math.ceil(_SHORTEST_TURN / max(warm_up(work), 1e-6)) for name, work in contenders.items()
    }
    names = list(contenders)
    seconds: dict[Name, list[float]] = {name: [] for name in names}
    with steady():
        for _ in range(rounds):
            for name in names:
                time.sleep(_SETTLE)
                seconds[name].append(seconds_of(contenders[name], repeats[name]))
            names = names[1:] + names[:1]
    return seconds
