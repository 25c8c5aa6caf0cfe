import json
import sys
from dataclasses import fields
from typing import Annotated, Any

import typer

from s2sbench import settings as options
from s2sbench.cli.common import Config, with_settings, write_lines


@with_settings(field.name for field in fields(options.DataSettings))
def command(
    dump: Annotated[bool, typer.Option("--dump", help="Write every pair as read, as JSON lines.")] = False,
    config: Config = None,
    **settings: Any,
) -> None:
    """Show how data is read, split and tokenised."""
    from s2sbench.data import corpus
    from s2sbench.report.corpus import show_corpus
    from s2sbench.report.terminal import make_console
    from s2sbench.report.wording import visible

    given = options.given(settings | {"config": config})
    defaults = corpus.defaults(given)
    data = options.build(options.DataSettings, given, defaults)
    if not dump:
        loaded = corpus.load_corpus(data)
        show_corpus(loaded, make_console(), None if data.task else loaded.suggested_settings() | defaults)
        return
    for reading in corpus.read(data).values():
        write_lines(json.dumps({"source": s, "target": t}, ensure_ascii=False) for s, t in reading.pairs)
        for note in reading.notes():
            print(visible(note), file=sys.stderr)
