"""Times every command, and the Python and pytest interfaces, at the usual size and at ten times that.

usage: python -m benchmarks.commands FOLDER [usual] [large] [rows]

The pairs are made up: word-for-word translations, with words as unevenly common as real ones. The models are
small and briefly trained, so that what surrounds training and decoding shows.
"""

import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

SIZES = {"usual": (30_000, 5_000, 2), "large": (300_000, 50_000, 2), "rows": (30_000, 5_000, 30)}
MODEL, SOURCES, TARGETS = "run/baseline/seed-0", "run/test.source.txt", "run/test.reference.txt"
TRAINING = "--train pairs.tsv --embed 64 --hidden 64 --layers 1 --epochs 0.2 --seeds 1 --no-tune --out run"
OF_A_RUN = {
    "run": f"s2sbench run {TRAINING} --variants baseline,ROWS",
    "run, again": f"s2sbench run {TRAINING} --variants baseline,ROWS",
    "evaluate": "s2sbench evaluate run",
    "report": "s2sbench report run",
    "report --format latex": "s2sbench report run --format latex",
    "compare --outputs": f"s2sbench compare run --outputs other={MODEL}/hypotheses.txt --out compared",
}
PYTHON = f"import s2sbench; s2sbench.load('{MODEL}').translate(open('{SOURCES}').read().splitlines())"
OF_A_MODEL = {
    "data": "s2sbench data --train pairs.tsv",
    "translate, one line": f"head -1 {SOURCES} | s2sbench translate {MODEL}",
    "translate": f"s2sbench translate {MODEL} --n-best 5 < {SOURCES} > n-best.txt",
    "translate --sample": f"s2sbench translate {MODEL} --sample < {SOURCES}",
    "score": f"s2sbench score {MODEL} --source {SOURCES} --target {TARGETS}",
    "rescore": f"s2sbench rescore {MODEL} --source {SOURCES} --n-best n-best.txt",
    "pca": f"head -20 {SOURCES} > few.txt; s2sbench pca {MODEL} few.txt -o pca.svg",
    "export": f"s2sbench export {MODEL} -o model.pt",
    "bench": f"s2sbench bench {MODEL}",
    "plugins check": "s2sbench plugins check transformer",
    "Python: load and translate": f"python -c {shlex.quote(PYTHON)}",
    "pytest: decode": "pytest test_decode.py",
}
TEST = f"def test_decode(s2s_open, s2s_benchmark):\n    s2s_benchmark.decode(s2s_open('{MODEL}'))\n"


def write_pairs(path: Path, count: int, words: int) -> None:
    rng = np.random.default_rng(0)
    sides = [
        ["".join(rng.choice(list(letters), 6)) for _ in range(words)] for letters in ("abcdefgh", "klmnopqr")
    ]
    weights = 1 / np.arange(3, words + 3)
    drawn = rng.choice(words, (count, 12), p=weights / weights.sum())
    with path.open("w", encoding="utf-8") as file:
        for row, length in zip(drawn.tolist(), rng.integers(3, 13, count), strict=True):
            print(*(" ".join(side[i] for i in row[:length]) for side in sides), sep="\t", file=file)


def time_commands(folder: Path, size: str) -> None:
    pairs, words, rows = SIZES[size]
    folder.mkdir(parents=True)
    write_pairs(folder / "pairs.tsv", pairs, words)
    (folder / "test_decode.py").write_text(TEST)
    others = ",".join(f"dropout={row / 1000}" for row in range(1, rows))
    print(f"{pairs:,} pairs, {words:,} words, {rows} rows", flush=True)
    for name, command in (OF_A_RUN if size == "rows" else OF_A_RUN | OF_A_MODEL).items():
        start = time.perf_counter()
        done = subprocess.run(command.replace("ROWS", others), shell=True, cwd=folder, capture_output=True)
        if done.returncode:
            sys.exit(done.stderr.decode())
        print(f"  {name:28} {time.perf_counter() - start:6.1f} s", flush=True)


if __name__ == "__main__":
    if not sys.argv[1:]:
        sys.exit(__doc__)
    for size in sys.argv[2:] or SIZES:
        time_commands(Path(sys.argv[1], size), size)
