"""Training time to 10.5% word error on French pronunciation, beside yoyodyne. Exits with 1 below the goal.

python -m benchmarks.attention_training ENV/bin/python [--steps N | --full]

ENV is an environment of its own, with `pip install yoyodyne`. Both sides are timed on their training steps
alone, and scored greedily on the dev file.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import s2sbench
from s2sbench.data.downloads import fetch

VARIANT, WORD_ERROR, GOAL = "bidirectional+bahdanau", 0.105, 15
QUICK = {"layers": 1, "dropout": 0.25, "label_smoothing": 0.1}  # The task's defaults suit a longer run.
PEER_EPOCHS = 6  # What yoyodyne 0.5 needed for that word error.
WARM_UP = 5  # Steps that an estimate leaves out.


def our_run(epochs: float, folder: str) -> tuple[float, float]:
    """Seconds, and the word error of the model that is kept."""
    settings = {"task": "g2p-medium-fre", "variants": VARIANT, "seeds": 1, "no_tune": True, "device": "cpu"}
    results = s2sbench.run(**settings, **QUICK, epochs=epochs, out=Path(folder, "run"), quiet=True)
    train = results.variant(VARIANT)["seeds"][0]["train"]
    kept = next(point for point in train["curve"] if point["epoch"] == train["best_epoch"])
    print(
        f"s2sbench: {train['seconds']:.1f} s for {epochs:g} epochs in {train['precision']}, "
        f"to {kept['word_error']:.1%} word error"
    )
    return train["seconds"], kept["word_error"]


def peer_seconds(python: str, steps: int | None, folder: str) -> float:
    """For all its epochs: measured, or estimated from some steps."""
    files = [fetch(f"g2p/medium/fre_{split}.tsv") for split in ("train", "dev")]
    command = [python, "-P", Path(__file__).with_name("peer_yoyodyne.py"), *files, folder, str(PEER_EPOCHS)]
    subprocess.run([*command, str(-1 if steps is None else WARM_UP + steps)], check=True, stdout=sys.stderr)
    peer = json.loads(Path(folder, "peer.json").read_text())
    if steps is None:
        seconds = sum(peer["seconds"])
        print(f"yoyodyne: {seconds:.0f} s for {PEER_EPOCHS} epochs, to {peer['word_error']:.1%} word error")
        return seconds
    timed, total = peer["seconds"][WARM_UP:], PEER_EPOCHS * peer["steps_per_epoch"]
    seconds = statistics.mean(timed) * total
    print(
        f"yoyodyne: about {seconds:.0f} s, scaled from {len(timed)} steps to the {total:,} of the "
        f"{PEER_EPOCHS} epochs that it once needed for {WORD_ERROR:.1%}; --full measures both"
    )
    return seconds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("python", help="The Python that has yoyodyne.")
    parser.add_argument("--epochs", type=float, default=8, help="Of s2sbench.")
    length = parser.add_mutually_exclusive_group()
    length.add_argument("--steps", type=int, default=100, help="How many of yoyodyne's steps to time.")
    length.add_argument("--full", action="store_true", help="Train yoyodyne to the end: about 10 minutes.")
    args = parser.parse_args()
    if args.steps < 1:
        parser.error("--steps must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        theirs = peer_seconds(args.python, None if args.full else args.steps, folder)
        ours, word_error = our_run(args.epochs, folder)
    if word_error > WORD_ERROR:
        print(f"s2sbench did not reach {WORD_ERROR:.1%}; give it more --epochs")
        return 1
    print(f"{theirs / ours:.1f}× as fast; the goal is {GOAL}×")
    return int(theirs / ours < GOAL)


if __name__ == "__main__":
    sys.exit(main())
