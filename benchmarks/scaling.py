"""How time and memory grow with the input, and what the paper's full-size model needs.

usage: python -m benchmarks.scaling [decoding] [corpus] [paper]
Each case runs in a process of its own, so that its peak memory is its own.
"""

import multiprocessing
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

import s2sbench
from s2sbench.data.batches import Sentences, epoch_batches
from s2sbench.data.corpus import load_corpus
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import Vocabulary
from s2sbench.decoding.loading import open_member, store_program
from s2sbench.measure.cold_start import peak_memory
from s2sbench.measure.timing import seconds_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import RECIPES, DataSettings, ModelSettings, TrainSettings, build
from s2sbench.store.models import ModelConfig, save_model


def isolated(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def words(count: int) -> Vocabulary:
    return Vocabulary(Tokenizer(), [f"w{i}" for i in range(count)])


def make_model(folder: Path, vocabulary: int) -> None:
    """Random weights, with logits spread as a trained model's are."""
    import torch

    from s2sbench.models.seq2seq import build_model, weights_of

    torch.manual_seed(0)
    config = ModelConfig(Variant(), ModelSettings(), words(2000), words(vocabulary), 10)
    weights = weights_of(build_model(config))
    weights["decoder.fc.weight"] *= 20
    weights["decoder.fc.bias"] -= 2 * np.log(np.arange(1, vocabulary + 5))
    save_model(folder, config, weights)
    store_program(open_member(folder), folder)


def decode(folder: Path, sentences: int, length: int, beam: int, precision: str) -> tuple[float, int, str]:
    model = s2sbench.load(folder, precision=precision)
    ids = np.random.default_rng(0).integers(4, 2000, (sentences, length)).tolist()
    seconds = min(
        seconds_of(lambda: model.search(ids, beam, min_len=length, max_len=length)) for _ in range(5)
    )
    return seconds, peak_memory(), model.precision


def decoding(scratch: Path) -> None:
    for vocabulary in (5_000, 50_000):
        isolated(make_model, scratch / str(vocabulary), vocabulary)
    cases = {"base": (5_000, 200, 10, 5), "sentences": (5_000, 2000, 10, 5), "length": (5_000, 200, 100, 5)}
    cases |= {"vocabulary": (50_000, 200, 10, 5), "beam": (5_000, 200, 10, 50)}
    for precision in ("screened", "fp32"):
        for name, (vocabulary, *sizes) in cases.items():
            seconds, peak, used = isolated(decode, scratch / str(vocabulary), *sizes, precision)
            if name == "base":
                base = seconds
            print(f"{used:8} {name:10} {seconds:6.3f} s  {seconds / base:4.1f}×  {peak / 1e6:4.0f} MB")


def read_and_batch(path: Path) -> tuple[float, int]:
    def work() -> None:
        _, targets = load_corpus(DataSettings(train=path)).train_ids
        for rows in epoch_batches(targets.lengths, 128, 100, 0, 0):
            targets.padded(rows)

    return seconds_of(work), peak_memory()


def corpus(scratch: Path) -> None:
    rng = np.random.default_rng(0)
    spellings = np.array(["".join(rng.choice(list("abcdefghé"), 5)) for _ in range(5000)])
    for count in (100_000, 1_000_000):
        with (scratch / "pairs.tsv").open("w", encoding="utf-8") as file:
            for row in rng.zipf(1.3, (count, 16)) % 5000:
                file.write("{}.\t{}.\n".format(*map(" ".join, spellings[row].reshape(2, 8).tolist())))
        seconds, peak = isolated(read_and_batch, scratch / "pairs.tsv")
        print(f"{count:9,} pairs  {seconds:5.1f} s  {peak / 1e6:5.0f} MB")


def step_full_size(folder: Path) -> tuple[int, float, int]:
    from s2sbench.models.seq2seq import build_model, count_parameters, weights_of
    from s2sbench.training.gradients import Gradients
    from s2sbench.training.step import TrainingStep

    recipe = RECIPES["sutskever"]
    config = ModelConfig(
        Variant.parse("reverse"), build(ModelSettings, recipe), words(160_000), words(80_000), 30
    )
    ids = Sentences(np.random.default_rng(0).integers(4, 80_000, (128, 30)).tolist())
    stepper = TrainingStep(
        Gradients(build_model(config), ids, ids, build(TrainSettings, recipe, {"train_precision": "bf16"}))
    )
    seconds = seconds_of(lambda: stepper(np.arange(128), 0.7))
    save_model(folder, config, weights_of(stepper.model))
    return count_parameters(stepper.model), seconds, peak_memory()


def paper(scratch: Path) -> None:
    parameters, seconds, peak = isolated(step_full_size, scratch / "paper")
    print(f"{parameters:,} parameters: a step of 128 × 30 tokens in {seconds:.1f} s, {peak / 1e9:.2f} GB")
    seconds, peak, used = isolated(decode, scratch / "paper", 4, 30, 12, "screened")
    print(f"4 sentences of 30 tokens at beam 12 in {seconds:.1f} s ({used}), {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for part in (decoding, corpus, paper):
            if part.__name__ in sys.argv or len(sys.argv) == 1:
                part(Path(temporary))
