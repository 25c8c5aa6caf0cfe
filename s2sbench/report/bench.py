"""The figures of `s2sbench bench` in the terminal."""

import itertools
from typing import Any

from rich.console import Console

from s2sbench.report.terminal import plain, table
from s2sbench.report.wording import compact, half_width
from s2sbench.store.records import Interval

_HEADER = (
    "sent.\n/s", "ratio", "tokens\n/s", "ms\nmed.", "ms\np95", "FLOPs\n/sent.", "GFLOP\n/s", "% as\nfp32",
)  # fmt: skip


def _name(setup: dict[str, Any]) -> str:
    return f"{setup['backend']} {setup['precision']} /{setup['threads']}"


def _ratio(ratio: Interval) -> str:
    """Few rounds give an interval of many times the ratio, which ± cannot show."""
    spread = half_width(ratio)
    return f"{ratio['mean']:.2f}" + (f"±{spread:.2f}" if spread < ratio["mean"] else ", noisy")


def _row(row: dict[str, Any], setup: dict[str, Any]) -> list[str]:
    ratio, latency = row["ratio"], row["latency_seconds"]
    return [
        _name(setup),
        compact(row["sentences_per_second"]["mean"]),
        _ratio(ratio) if row["setup"] else f"{ratio['mean']:.2f}",
        compact(row["tokens_per_second"]),
        *(compact(1000 * latency[key]) for key in ("median", "p95")),
        *(compact(row[key]) if row[key] else "" for key in ("flops_per_sentence", "gflops_per_second")),
        f"{100 * row['agreement']:.1f}",
    ]


def show_bench(figures: dict[str, Any], console: Console) -> None:
    setups = figures["setups"]
    console.print(plain(f"On {figures['device']}. Sources: {figures['sources']}"), soft_wrap=True)
    for (beam, size), rows in itertools.groupby(
        figures["rows"], lambda row: (row["beam"], row["batch_size"])
    ):
        console.print(
            "",
            table(
                [f"beam {beam}, batch {size}", *_HEADER], (_row(row, setups[row["setup"]]) for row in rows)
            ),
        )
    starts = [
        [
            _name(s),
            s["precision_used"],
            f"{s['cold_start_seconds']:.2f}",
            f"{s['peak_memory_bytes'] / 1e6:,.0f}",
        ]
        for s in setups
    ]
    console.print(
        "", table(["backend precision /threads", "runs in", "cold start, s", "peak memory, MB"], starts, 2)
    )
    for note in dict.fromkeys(setup["note"] for setup in setups if setup["note"]):
        console.print(plain(note, "yellow"))
