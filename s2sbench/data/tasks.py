"""Named tasks: where their pairs come from, and the settings that suit them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from s2sbench.data import generated
from s2sbench.data.downloads import fetch
from s2sbench.data.pairs import Pair, Reading
from s2sbench.data.readers import read_pairs, read_parallel
from s2sbench.data.text import read_lines
from s2sbench.settings import RECIPES, DataSettings


@dataclass(frozen=True)
class Task:
    summary: str
    credit: str
    read: Callable[[], dict[str, Reading]]
    defaults: dict[str, Any]


def _generate(make: Callable[[], list[Pair]]) -> dict[str, Reading]:
    return {"train": Reading(make.__name__, make())}


def _tatoeba() -> dict[str, Reading]:
    layout = DataSettings(separator="\t", quoting=False, header=False, encoding="utf-8")
    return {"train": Reading("fra.txt", read_pairs(fetch("tatoeba/fra-eng.zip"), layout).pairs[:33_000])}


def _multi30k(source: str, target: str) -> dict[str, Reading]:
    return {
        split: read_parallel(
            fetch(f"multi30k/{stem}.lc.norm.tok.{source}"),
            fetch(f"multi30k/{stem}.lc.norm.tok.{target}"),
            "utf-8",
        )
        for split, stem in {"train": "train", "valid": "val", "test": "test_2016_flickr"}.items()
    }


def _marked(pattern: str, prefix: str, separator: str) -> dict[str, Reading]:
    """Files whose lines are `prefix source separator target`."""
    readings = {}
    for split in ("train", "test"):
        path = fetch(pattern.format(split))
        readings[split] = Reading(path.name)
        for number, line in enumerate(read_lines(path, "utf-8"), 1):
            readings[split].add(number, *line.removeprefix(prefix).split(separator, 1))
    return readings


def _tokenizers(source: str, target: str) -> dict[str, Any]:
    return {"source_tokenizer": source, "target_tokenizer": target}


def _multi30k_task(summary: str, source: str, target: str) -> Task:
    sizes = {"embed": 256, "hidden": 512, "layers": 2, "dropout": 0.5, "epochs": 15}
    defaults = _tokenizers("spaces", "spaces") | sizes | {"min_count": 2, "metric": "bleu"}
    return Task(summary, "Elliott et al. 2016, 2017", partial(_multi30k, source, target), defaults)


def _scan_task(summary: str, stem: str) -> Task:
    sizes = {"embed": 200, "hidden": 200, "layers": 2, "dropout": 0.1, "epochs": 30}
    defaults = _tokenizers("spaces", "spaces") | sizes | {"metric": "exact_match", "bucket": 4}
    read = partial(_marked, f"scan/tasks_{{}}_{stem}.txt", "IN:", "OUT:")
    return Task(f"Commands to actions; {summary}", "Lake and Baroni 2018; BSD", read, defaults)


_SPELLING = _tokenizers("chars", "chars") | {"embed": 16, "hidden": 128, "metric": "exact_match", "bucket": 1}

TASKS = {
    "addition": Task(
        "50,000 sums of numbers up to 999",
        "generated",
        partial(_generate, generated.addition),
        _SPELLING | {"epochs": 10, "layers": 1, "dropout": 0.0},
    ),
    "dates": Task(
        "50,000 dates, from many spellings to ISO",
        "generated",
        partial(_generate, generated.dates),
        _SPELLING | {"epochs": 4, "layers": 1, "dropout": 0.0},
    ),
    "tatoeba-fra": Task(
        "33,000 short sentences, English to French",
        "tatoeba.org's contributors and manythings.org; CC BY 2.0",
        _tatoeba,
        RECIPES["tutorial"] | {"split": "source", "metric": "bleu"},
    ),
    "multi30k-de-en": _multi30k_task("29,000 image captions, German to English", "de", "en"),
    "multi30k-en-fr": _multi30k_task("29,000 image captions, English to French", "en", "fr"),
    "cmudict": Task(
        "114,000 English words to phonemes",
        "Carnegie Mellon University; BSD",
        partial(_marked, "cmudict/cmudict-0.7b.{}", "", "  "),
        _tokenizers("chars", "spaces")
        | {"embed": 128, "hidden": 512, "layers": 2, "dropout": 0.3, "epochs": 10, "metric": "word_error"},
    ),
    "scan-simple": _scan_task("a random split", "simple"),
    "scan-length": _scan_task("tested on longer ones", "length"),
    "scan-jump": _scan_task("'jump' is trained only alone", "addprim_jump"),
}
