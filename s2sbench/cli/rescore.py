import itertools
from pathlib import Path
from typing import Annotated

import typer

from s2sbench.cli import common


def command(
    models: common.Models,
    source: Annotated[Path, typer.Option(help="Sources, one a line; the list's ids count them from 0.")],
    n_best: Annotated[Path, typer.Option(help="A Moses n-best list.")],
    weight: Annotated[float, typer.Option(help="Our score's share of the new score.")] = 0.5,
    best: Annotated[bool, typer.Option("--best", help="Write only each source's best text.")] = False,
    backend: common.Backend = "auto",
    device: common.Device = "auto",
    precision: common.Precision = "screened",
    threads: common.Threads = None,
    plugins: common.Plugins = "",
    encoding: common.Encoding = None,
) -> None:
    """Rerank another system's n-best list by the average of its scores and ours."""
    from s2sbench.data.lines import read_lines
    from s2sbench.decoding import nbest
    from s2sbench.decoding.loading import load

    sources = read_lines(source, encoding)
    entries = nbest.read(n_best, len(sources), encoding)
    ranked = nbest.rescore(
        load(models, backend, device, precision, threads, plugins), sources, entries, weight
    )
    if best:
        texts = {
            number: next(group).text
            for number, group in itertools.groupby(ranked, lambda entry: entry.source)
        }
        common.write_lines(texts.get(number, "") for number in range(len(sources)))
    else:
        common.write_lines(map(str, ranked))
