"""Tasks made from a seed."""

import datetime
import random

from s2sbench.data.pairs import Pair

_MONTHS = "January February March April May June July August September October November December"
_DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
_SPELLINGS = (
    "{month} {d}, {y}",
    "{mon} {d}, {y}",
    "{d} {month} {y}",
    "{d}{th} of {month} {y}",
    "{weekday}, {month} {d}, {y}",
    "{day} {d} {mon} {y}",
    "{m}/{d}/{y}",
    "{d:02}.{m:02}.{y}",
    "{d:02}-{mon}-{y}",
    "{y}/{m}/{d}",
)


def addition(count: int = 50_000, seed: int = 0) -> list[Pair]:
    """Distinct sums of two numbers, each of one, two or three digits with equal chance."""
    rng = random.Random(seed)
    sums: dict[str, str] = {}
    while len(sums) < count:
        a, b = (rng.randrange(*rng.choice([(0, 10), (10, 100), (100, 1000)])) for _ in range(2))
        sums[f"{a}+{b}"] = str(a + b)
    return list(sums.items())


def dates(count: int = 50_000, seed: int = 0) -> list[Pair]:
    """Distinct spellings of dates from 1950 to 2049, each with its ISO form."""
    rng = random.Random(seed)
    found: dict[str, str] = {}
    while len(found) < count:
        date = datetime.date(1950, 1, 1) + datetime.timedelta(rng.randrange(36_525))
        month, weekday = _MONTHS.split()[date.month - 1], _DAYS.split()[date.weekday()]
        suffix = "th" if 11 <= date.day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(date.day % 10, "th")
        text = rng.choice(_SPELLINGS).format(
            y=date.year, m=date.month, d=date.day, th=suffix,
            month=month, mon=month[:3], weekday=weekday, day=weekday[:3],
        )  # fmt: skip
        found[rng.choice([text, text.lower(), text.upper()])] = date.isoformat()
    return list(found.items())
