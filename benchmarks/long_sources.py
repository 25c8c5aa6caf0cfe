"""Checks the default precision against fp32 on long sources. Exits with 1 if it breaks its promise.

python -m benchmarks.long_sources RUN/baseline/seed-0 [--real FILE]
"""

import argparse
import random
import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np

import s2sbench
from s2sbench.data.lines import read_lines
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.decoding.translator import Translator
from s2sbench.store.held_out import read_held_out
from s2sbench.store.runs import run_of

MOST_CHANGED, TOLERANCE = 0.001, 0.01


def joined(sentences: Sequence[str], tokenizer: Tokenizer, length: int, rng: random.Random) -> str:
    """Random sentences end to end, cut to `length` tokens."""
    tokens: list[str] = []
    while len(tokens) < length:
        tokens += tokenizer.split(rng.choice(sentences))
    return tokenizer.join(tokens[:length])


def agrees(name: str, default: Translator, exact: Translator, sources: list[str], targets: list[str]) -> bool:
    """Compares greedy and beam search, and `score` on both `targets` and fp32's outputs. Prints a row."""
    changed, search_errors, outputs = 0, [0.0], []
    for beam in (1, 5):
        found, expected = (model.search_texts(sources, beam) for model in (default, exact))
        for (ours,), (theirs,) in zip(found, expected, strict=True):
            if ours.ids == theirs.ids:
                search_errors.append(abs(ours.score - theirs.score))
            else:
                changed += 1
        outputs = [exact.target.decode(best.ids) for (best,) in expected]
    score_error = np.abs(
        np.subtract(*(m.score(sources * 2, targets + outputs) for m in (default, exact)))
    ).max()
    print(
        f"{name:>12} {len(sources):8} {changed:8} {max(search_errors):13.5f} {score_error:12.5f}", flush=True
    )
    return changed <= MOST_CHANGED * 2 * len(sources) and max(*search_errors, score_error) <= TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="A model directory.")
    parser.add_argument("--sentences", type=Path, help="Sources to join. Default: its run's test split.")
    parser.add_argument("--lengths", type=int, nargs="+", default=[15, 60, 250, 1000], help="In tokens.")
    parser.add_argument("--count", type=int, default=500, help="Sources of each length.")
    parser.add_argument("--real", type=Path, help="Also take this file's 3,000 longest lines, up to a tab.")
    parser.add_argument("--plugins", nargs="+", default=[], help="Plugins that training was given as files.")
    args = parser.parse_args()

    default, exact = (
        s2sbench.load(args.model, device="cpu", precision=precision, plugins=args.plugins)
        for precision in ("screened", "fp32")
    )
    if args.sentences:
        sentences = [line for line in read_lines(args.sentences, "utf-8") if line.strip()]
        references = exact.translate(sentences[: args.count])
    else:
        sentences, references = map(list, zip(*read_held_out(run_of(args.model), "test"), strict=True))
    tokenizer, rng = exact.configs[0].source.tokenizer, random.Random(0)
    sets = {
        f"{length} tokens": [joined(sentences, tokenizer, length, rng) for _ in range(args.count)]
        for length in args.lengths
    }
    if args.real:
        lines = dict.fromkeys(line.partition("\t")[0] for line in read_lines(args.real, "utf-8"))
        sets["real lines"] = sorted(lines, key=len)[-3000:]

    print(f"The default runs as {default.precision}, on {default.backend}.")
    print(f"{'':12}  sources  changed  search error  score error")
    kept = [
        agrees(name, default, exact, sources, rng.choices(references, k=len(sources)))
        for name, sources in sets.items()
    ]
    return 0 if all(kept) else 1


if __name__ == "__main__":
    sys.exit(main())
