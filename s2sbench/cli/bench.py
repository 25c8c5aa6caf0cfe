import itertools
from pathlib import Path
from typing import Annotated

import typer

from s2sbench.cli import common
from s2sbench.errors import UsageError
from s2sbench.values import convert, split_list


def command(
    model: Annotated[Path, typer.Argument(help="A model directory or an export.")],
    sources: Annotated[
        Path | None, typer.Option(help="Sentences, one a line. Default: the run's test sources.")
    ] = None,
    backend: Annotated[str, typer.Option(help="Backends. Default: auto, and eager or torchscript.")] = "",
    precision: Annotated[str, typer.Option(help="Precisions.")] = "fp32,screened,int8",
    threads: Annotated[str, typer.Option(help="Thread counts. Default: all cores.")] = "",
    beam: Annotated[str, typer.Option(help="Beam sizes.")] = "1,5",
    batch_size: Annotated[str, typer.Option(help="Sentences in a call.")] = "1,64",
    rounds: Annotated[int, typer.Option(min=2, help="Turns that each contender takes.")] = 5,
    device: common.Device = "auto",
    plugins: common.Plugins = "",
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON instead of tables.")] = False,
) -> None:
    """Time a model across backends, precisions, threads, beams and batch sizes; each takes a list."""
    from s2sbench.measure.bench import bench
    from s2sbench.report.bench import show_bench
    from s2sbench.report.terminal import make_console
    from s2sbench.store.files import to_json

    counts, beams, sizes = (
        convert(flag, text, tuple[int, ...], 1)
        for flag, text in (("--threads", threads), ("--beam", beam), ("--batch-size", batch_size))
    )
    backend = backend or ("auto,torchscript" if model.is_file() else "auto,eager")
    loadings = [
        {"backend": b, "precision": p, "threads": t, "device": device, "plugins": plugins}
        for b, p, t in itertools.product(split_list(backend), split_list(precision), counts or [None])
    ]
    if not (loadings and beams and sizes):
        raise UsageError("--backend, --precision, --beam and --batch-size each need a value.")
    figures = bench(model, sources, loadings, beams, sizes, rounds)
    if as_json:
        common.write_lines([to_json(figures).rstrip()])
    else:
        show_bench(figures, make_console())
