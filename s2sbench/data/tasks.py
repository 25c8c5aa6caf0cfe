"""Named tasks: where their pairs come from, and the settings that suit them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from s2sbench.data import generated
from s2sbench.data.defaults import TASK_DEFAULTS
from s2sbench.data.downloads import fetch
from s2sbench.data.lines import read_lines
from s2sbench.data.pairs import Pair, Reading
from s2sbench.data.parallel import read_parallel
from s2sbench.data.readers import read_pairs
from s2sbench.plugins.task import Suite, Task
from s2sbench.settings import DataSettings

_PLAIN_TSV = DataSettings(separator="\t", quoting=False, header=False)


def _generate(make: Callable[[], list[Pair]]) -> dict[str, Reading]:
    return {"train": Reading(make.__name__, make())}


def _tatoeba() -> dict[str, Reading]:
    return {"train": Reading("fra.txt", read_pairs(fetch("tatoeba/fra-eng.zip"), _PLAIN_TSV).pairs[:33_000])}


def _multi30k(source: str, target: str) -> dict[str, Reading]:
    return {
        split: read_parallel(
            fetch(f"multi30k/{stem}.lc.norm.tok.{source}"),
            fetch(f"multi30k/{stem}.lc.norm.tok.{target}"),
        )
        for split, stem in {"train": "train", "valid": "val", "test": "test_2016_flickr"}.items()
    }


def _marked(pattern: str, prefix: str, separator: str) -> dict[str, Reading]:
    """Files whose lines are `prefix source separator target`."""
    readings = {}
    for split in ("train", "test"):
        path = fetch(pattern.format(split))
        readings[split] = Reading(path.name)
        for number, line in enumerate(read_lines(path), 1):
            readings[split].add(number, *line.removeprefix(prefix).split(separator, 1))
    return readings


def _g2p(stem: str) -> dict[str, Reading]:
    files = {"train": "train", "valid": "dev", "test": "test"}
    return {split: read_pairs(fetch(f"{stem}_{name}.tsv"), _PLAIN_TSV) for split, name in files.items()}


def _defaults(family: str, source: str, target: str, metric: str) -> dict[str, Any]:
    return {"source_tokenizer": source, "target_tokenizer": target, "metric": metric} | TASK_DEFAULTS[family]


def _multi30k_task(summary: str, source: str, target: str) -> Task:
    defaults = {"min_count": 2} | _defaults("multi30k", "spaces", "spaces", "bleu")
    return Task(partial(_multi30k, source, target), defaults, summary, "Elliott et al. 2016, 2017")


def _scan_task(summary: str, stem: str) -> Task:
    defaults = _defaults("scan", "spaces", "spaces", "exact_match")
    read = partial(_marked, f"scan/tasks_{{}}_{stem}.txt", "IN:", "OUT:")
    return Task(read, defaults, f"Commands to actions; {summary}", "Lake and Baroni 2018; BSD")


def _g2p_tasks(size: str, words: int, languages: str) -> dict[str, Task]:
    return {
        f"g2p-{size}-{language}": Task(
            partial(_g2p, f"g2p/{size}/{language}"),
            _defaults(f"g2p-{size}", "jamo" if language == "kor" else "chars", "spaces", "word_error"),
            f"{words:,} words to phones",
            "SIGMORPHON 2021, from Wiktionary; CC BY-SA 3.0",
        )
        for language in languages.split()
    }


_G2P = {
    "g2p-low": _g2p_tasks("low", 800, "ady gre ice ita khm lav mlt_latn rum slv wel_sw"),
    "g2p-medium": _g2p_tasks("medium", 8000, "arm_e bul dut fre geo hbs_latn hun jpn_hira kor vie_hanoi"),
}

#: Tasks that are run together, and whose scores are averaged.
SUITES: dict[str, tuple[str, ...]] = {suite: tuple(tasks) for suite, tasks in _G2P.items()}

#: The entry points name this dictionary.
TASKS: dict[str, Task | Suite] = {
    "addition": Task(
        partial(_generate, generated.addition),
        _defaults("addition", "chars", "chars", "exact_match"),
        "50,000 sums of numbers up to 999",
        "generated",
    ),
    "dates": Task(
        partial(_generate, generated.dates),
        _defaults("dates", "chars", "chars", "exact_match"),
        "50,000 dates, from many spellings to ISO",
        "generated",
    ),
    "tatoeba-fra": Task(
        _tatoeba,
        _defaults("tatoeba-fra", "tutorial", "tutorial", "bleu"),
        "33,000 short sentences, English to French",
        "tatoeba.org's contributors and manythings.org; CC BY 2.0",
        parts_near_duplicates=True,
    ),
    "multi30k-de-en": _multi30k_task("29,000 image captions, German to English", "de", "en"),
    "multi30k-en-fr": _multi30k_task("29,000 image captions, English to French", "en", "fr"),
    "cmudict": Task(
        partial(_marked, "cmudict/cmudict-0.7b.{}", "", "  "),
        _defaults("cmudict", "chars", "spaces", "word_error"),
        "114,000 English words to phonemes",
        "Carnegie Mellon University; BSD",
    ),
    "scan-simple": _scan_task("a random split", "simple"),
    "scan-length": _scan_task("tested on longer ones", "length"),
    "scan-jump": _scan_task("'jump' is trained only alone", "addprim_jump"),
    **{suite: Suite(names) for suite, names in SUITES.items()},
    **_G2P["g2p-low"],
    **_G2P["g2p-medium"],
}
