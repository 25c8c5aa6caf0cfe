import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from s2sbench.cli import common
from s2sbench.errors import UsageError
from s2sbench.settings import DEFAULT_BATCH, DEFAULT_BEAM


def command(
    models: common.Models,
    beam: Annotated[int | None, typer.Option(help=f"1 is greedy. Default: {DEFAULT_BEAM}.")] = None,
    n_best: Annotated[
        int | None, typer.Option(help="Write N outputs a source, as a Moses n-best list.")
    ] = None,
    length_penalty: Annotated[float, typer.Option(help="Rank outputs by score / length^X.")] = 0.0,
    min_len: Annotated[int, typer.Option(help="Fewest tokens in an output.")] = 0,
    max_len: Annotated[
        int | None,
        typer.Option(help="Most tokens. Default: from the training pairs and each source's length."),
    ] = None,
    no_repeat_ngram: Annotated[int, typer.Option(help="Let no run of N tokens come twice in an output.")] = 0,
    prefixes: Annotated[
        Path | None, typer.Option(help="A line for each line of input: the text that its output begins with.")
    ] = None,
    sample: Annotated[
        bool, typer.Option("--sample", help="Draw outputs from the model, with no beam.")
    ] = False,
    temperature: Annotated[float, typer.Option(help="Below 1, samples keep to likelier tokens.")] = 1.0,
    top_k: Annotated[int, typer.Option(help="Sample among the K likeliest tokens; 0 is all.")] = 0,
    top_p: Annotated[float, typer.Option(help="Sample among the likeliest tokens that make up P.")] = 1.0,
    seed: Annotated[int | None, typer.Option(help="Makes samples repeatable. Default: a new one.")] = None,
    token_scores: Annotated[
        bool, typer.Option("--token-scores", help="Add each token's log-probability, then EOS's.")
    ] = False,
    batch_size: Annotated[int, typer.Option(help="Most sentences in a batch.")] = DEFAULT_BATCH,
    backend: common.Backend = "auto",
    device: common.Device = "auto",
    precision: common.Precision = "screened",
    threads: common.Threads = None,
    plugins: common.Plugins = "",
    encoding: common.Encoding = None,
) -> None:
    """Translate stdin to stdout, one line for each line."""
    from s2sbench.data.lines import read_lines, stream_lines
    from s2sbench.decoding import nbest
    from s2sbench.decoding.loading import load
    from s2sbench.decoding.sampling import Seeds

    starts = None if prefixes is None else read_lines(prefixes, encoding)
    translator = load(models, backend, device, precision, threads, plugins)
    options: dict[str, Any] = {
        "beam": beam,
        "n_best": 1 if n_best is None else n_best,
        "batch_size": batch_size,
        "min_len": min_len,
        "max_len": max_len,
        "length_penalty": length_penalty,
        "no_repeat_ngram": no_repeat_ngram,
        "sample": sample,
        "temperature": temperature,
        "top_k": top_k,
        "top_p": top_p,
        "seed": Seeds(seed),  # One for all blocks, so that samples do not depend on where blocks end.
    }
    translator.search([], **options)  # Refuses bad options before any input.
    gc.set_threshold(200_000)  # Each block makes many small lists, and none is in a cycle.
    done = written = cut = 0
    for lines in stream_lines(sys.stdin.fileno(), encoding):
        if starts is not None:
            if done + len(lines) > len(starts):
                raise UsageError(f"{prefixes} has {len(starts):,} lines, but the input has more.")
            options["prefixes"] = starts[done : done + len(lines)]
        found = translator.search_texts(lines, **options)
        if n_best is not None:
            common.write_lines(map(str, nbest.entries_of(found, done, token_scores)))
        elif token_scores:
            common.write_lines(f"{best.text}\t{nbest.spaced(best.token_scores)}" for (best,) in found)
        else:
            common.write_lines(translator.target.decode(best.ids) for (best,) in found)
        done += len(lines)
        written += sum(map(len, found))
        cut += sum([output.truncated for outputs in found for output in outputs])
    if starts is not None and done < len(starts):
        raise UsageError(f"{prefixes} has {len(starts):,} lines, but the input had {done:,}.")
    if cut:
        message = f"{cut:,} of {written:,} outputs were cut at the length limit, which --max-len sets."
        print(message, file=sys.stderr)
