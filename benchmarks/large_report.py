"""Times report.html at thirty rows of three seeds: `python -m benchmarks.large_report [SENTENCES]`.

The outputs are Multi30k's English sentences, in which each seed of each row errs on a fifth of the words.
"""

import random
import sys
import tempfile
import time
from pathlib import Path

from s2sbench import settings
from s2sbench.data import corpus
from s2sbench.report.outputs import pack_outputs
from s2sbench.settings import DataSettings
from tests import browser
from tests.pages import page_of, results_with

ROWS, SEEDS = 30, 3


def invented(folder, count):
    given = {"task": "multi30k-de-en"}
    splits = corpus.load_corpus(settings.build(DataSettings, given, corpus.defaults(given))).splits
    sources, references = zip(*[pair for pairs in splits.values() for pair in pairs][:count], strict=True)
    rng, words = random.Random(0), " ".join(references).split()
    forms = [[[word] * 12 + [*rng.choices(words, k=2), ""] for word in text.split()] for text in references]

    def seed():
        return [" ".join(filter(None, map(rng.choice, sentence))) for sentence in forms]

    outputs = {f"hidden={row}": [seed() for _ in range(SEEDS)] for row in range(ROWS)}
    return results_with(folder, sources, references, outputs)


def timed(label, action):
    start = time.perf_counter()
    value = action()
    print(f"{label}: {time.perf_counter() - start:.1f} s")
    return value


def main(count):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        results = invented(Path(folder), count)
        page = timed("writing the page", lambda: page_of(results))
        print(f"{page.stat().st_size / 1e6:.1f} MB.", *pack_outputs(results).notes)
        if browser.PROGRAM:
            with browser.started(Path(folder, "profile")) as chromium:
                timed("opening it", lambda: chromium.open(page))
                timed("another pair", lambda: chromium.choose(first=7))


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 30_000)
