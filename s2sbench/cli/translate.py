import gc
import sys
from typing import Annotated, Any

import typer

from s2sbench.cli import common
from s2sbench.settings import DEFAULT_BATCH, DEFAULT_BEAM


def command(
    models: common.Models,
    beam: Annotated[int, typer.Option(help="1 is greedy.")] = DEFAULT_BEAM,
    n_best: Annotated[
        int | None, typer.Option(help="Write N outputs a source, as a Moses n-best list.")
    ] = None,
    length_penalty: Annotated[float, typer.Option(help="Rank outputs by score / length^X.")] = 0.0,
    min_len: Annotated[int, typer.Option(help="Fewest tokens in an output.")] = 0,
    max_len: Annotated[
        int | None,
        typer.Option(help="Most tokens. Default: from the training pairs and each source's length."),
    ] = None,
    batch_size: Annotated[int, typer.Option(help="Most sentences in a batch.")] = DEFAULT_BATCH,
    backend: common.Backend = "auto",
    device: common.Device = "auto",
    precision: common.Precision = "screened",
    threads: common.Threads = None,
    plugins: common.Plugins = "",
    encoding: common.Encoding = None,
) -> None:
    """Translate stdin to stdout, one line for each line."""
    from s2sbench.data.text import stream_lines
    from s2sbench.decoding import nbest
    from s2sbench.decoding.loading import load

    translator = load(models, backend, device, precision, threads, plugins)
    options: dict[str, Any] = {
        "beam": beam,
        "n_best": 1 if n_best is None else n_best,
        "batch_size": batch_size,
        "min_len": min_len,
        "max_len": max_len,
        "length_penalty": length_penalty,
    }
    translator.search([], **options)  # Refuses bad options before any input.
    gc.set_threshold(200_000)  # Each block makes many small lists, and none is in a cycle.
    done = written = cut = 0
    for lines in stream_lines(sys.stdin.fileno(), encoding):
        found = translator.search_texts(lines, **options)
        if n_best is None:
            common.write_lines(translator.target.decode(best.ids) for (best,) in found)
        else:
            common.write_lines(map(str, nbest.entries_of(found, translator.target, done)))
        done += len(lines)
        written += sum(map(len, found))
        cut += sum([output.truncated for outputs in found for output in outputs])
    if cut:
        message = f"{cut:,} of {written:,} outputs were cut at the length limit, which --max-len sets."
        print(message, file=sys.stderr)
