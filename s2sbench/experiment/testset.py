"""What the rows of a comparison are judged on: a run's test set, a task's, or the user's files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from s2sbench import limits
from s2sbench import settings as options
from s2sbench.data import corpus, splits
from s2sbench.data.lines import read_lines
from s2sbench.data.outputs import Alignment, Form
from s2sbench.data.pairs import Pair, Reading
from s2sbench.data.parallel import aligned_lines
from s2sbench.data.readers import read_files
from s2sbench.data.suggest import choose_tokenizer
from s2sbench.data.tokenizers import SentencePiece, Tokenizer, Tutorial, make_tokenizer
from s2sbench.errors import UsageError
from s2sbench.settings import DataSettings
from s2sbench.store.models import read_config
from s2sbench.store.references import read_references, scored_pairs
from s2sbench.store.results import Results
from s2sbench.text import kinds


@dataclass(frozen=True)
class TestSet:
    data: dict[str, Any]  # These two are as in results.json.
    evaluation: dict[str, Any]
    pairs: list[Pair]
    listings: list[list[str]]  # The sources, in each order that a file of outputs may follow.
    where: str  # For messages.
    metric: str
    tokenizer: Tokenizer  # For metrics that count tokens.
    target_tokens: str

    @property
    def form(self) -> Form:
        return Form(_cleaner(self.data["tokenizers"][1]), self.evaluation.get("ignored", ()))

    def alignment(self) -> Alignment:
        return Alignment(list(splits.references(self.pairs)), self.listings, self.where)

    def ignoring(self, ignored: Collection[str]) -> "TestSet":
        before = self.evaluation.get("ignored", [])
        if (after := sorted({*before, *ignored})) == before:
            return self
        sources, targets = zip(*self.pairs, strict=True)
        return replace(
            self,
            pairs=list(zip(sources, replace(self.form, ignored=after).of(targets), strict=True)),
            evaluation=self.evaluation
            | {"ignored": after, "hash": corpus.digest([self.evaluation["hash"], after])},
        )


def _cleaner(tokenizer: str) -> Tokenizer:
    return Tutorial() if tokenizer == Tutorial.name else Tokenizer()


def suited_tokenizer(name: str, texts: Sequence[str]) -> Tokenizer:
    """No model limits the vocabulary here, so `auto` never needs subwords."""
    if name != "auto":
        return choose_tokenizer(name, texts, texts, None)[0]
    return choose_tokenizer(name, kinds.sample(texts), kinds.sample(texts), limits.VOCABULARY)[0]


def _by_line(source: Path | None, references: Sequence[Path], encoding: str | None) -> Reading:
    """Files with a line for each sentence. Without sources, a line's number stands for its source."""
    reading = Reading(references[0].name)
    columns = [read_lines(references[0], encoding)] + [
        [text for _, text in aligned_lines(references[0], path, encoding)] for path in references[1:]
    ]
    sources = [f"line {number}" for number in range(1, len(columns[0]) + 1)]
    if source:
        sources = [text for text, _ in aligned_lines(source, references[0], encoding)]
    for i, text in enumerate(sources):
        own = [column[i] for column in columns if i < len(column) and column[i].strip()]
        for reference in own or [""]:
            reading.add(i + 1, text, reference)
    return reading


def _listings(reading: Reading, cleaner: Tokenizer) -> list[list[str]]:
    """A toolkit decodes each line of the file: perhaps also those that gave no pair, and the empty ones."""
    sources = {n: cleaner.clean(pair[0]) for n, pair in zip(reading.numbers, reading.pairs, strict=True)}
    every = {*sources, *chain(*reading.skipped.values())}
    lines = sources.keys(), every - set(reading.skipped.get("empty", ())), every
    return [[sources.get(number, "") for number in sorted(numbers)] for numbers in lines]


def _evaluation(pairs: list[Pair], overlap: float | None) -> dict[str, Any]:
    return {"split": "test", "pairs": len(pairs), "hash": corpus.digest(pairs), "overlap": overlap}


def _of_files(settings: DataSettings, references: Sequence[Path], layout: Mapping[str, Any]) -> TestSet:
    if settings.test_target and not settings.test_source:
        references = [settings.test_target, *references]
    elif references and (settings.test or settings.test_target):
        raise UsageError("give the references once: with --test, --test-target or --references.")
    if references:
        reading = _by_line(settings.test_source, references, settings.encoding)
    elif readings := corpus.swapped(read_files(settings, layout.get("heading")), settings.swap):
        reading = readings["test"]
    else:
        raise UsageError("name a run, or say what to score on with --test, --references or --task.")
    if not reading.pairs:
        raise UsageError(f"{reading.name} holds no reference.")
    notes: list[str] = []
    source, target = _cleaner(settings.source_tokenizer), _cleaner(settings.target_tokenizer)
    pairs = corpus.clean(reading, source, target, notes)
    targets = [text for _, text in pairs]
    tokenizer = suited_tokenizer(settings.target_tokenizer, targets)
    data = {
        "name": reading.name,
        "notes": notes,
        "pairs": {"test": len(pairs)},
        "tokenizers": [source.name, tokenizer.name],
        "vocabularies": [],
        "has_sources": bool(settings.test_source or not references),
    }
    metric, listings = kinds.classify(targets).metric, _listings(reading, source)
    return TestSet(
        data, _evaluation(pairs, None), pairs, listings, reading.name, metric, tokenizer, tokenizer.name
    )


def _of_task(given: Mapping[str, Any]) -> TestSet:
    defaults = corpus.defaults(given)
    loaded = corpus.load_corpus(options.build(DataSettings, given, defaults))
    pairs, tokenizer = loaded.splits["test"], loaded.target.tokenizer
    return TestSet(
        loaded.describe(),
        _evaluation(pairs, splits.overlap(pairs, loaded.train_fingerprints())),
        pairs,
        [[source for source, _ in pairs]],
        f"the test split of {loaded.name}",
        defaults.get("metric", loaded.kind.metric),
        tokenizer,
        tokenizer.name,
    )


def _tokenizer_of(run: Results) -> tuple[Tokenizer, str]:
    """The first row's, and what marks figures that count its tokens. The models may have been left behind."""
    first, name = run.variants[0], run["data"]["tokenizers"][1]
    if "model" in first["seeds"][0] and (run.model(first["name"]) / "config.json").exists():
        return read_config(run.model(first["name"])).target.tokenizer, first["target_tokens"] or name
    if name == SentencePiece.name or "target_tokenizer" in first["changes"]:
        return Tokenizer(), Tokenizer.name
    return make_tokenizer(name), first["target_tokens"] or name


def _of_run(run: Results) -> TestSet:
    split, pairs = run["evaluation"]["split"], scored_pairs(run)
    listings = [[source for source, _ in pairs]]
    if not pairs:
        sentences, listings = zip(*read_references(run), strict=True), []
        pairs = [(source, target) for source, targets in sentences for target in targets]
    where = str(run.folder / f"{split}.source.txt")
    return TestSet(run["data"], run["evaluation"], pairs, listings, where, run["metric"], *_tokenizer_of(run))


def find_test_set(run: Results | None, given: Mapping[str, Any], references: Sequence[Path]) -> TestSet:
    """The run's. Files that are given too must hold the same, and then outputs follow their lines."""
    if run is None:
        return (
            _of_task(given)
            if "task" in given
            else _of_files(options.build(DataSettings, given), references, {})
        )
    own = _of_run(run)
    if not (references or given.keys() & options.DATA_SOURCES):
        return own
    layout = run["data"].get("layout", {})
    cleaners = [_cleaner(name).name for name in run["data"]["tokenizers"]]
    as_then = dict(zip(("source_tokenizer", "target_tokenizer"), cleaners, strict=True))
    settings = options.build(DataSettings, as_then, given, layout)
    named = _of_task(given) if "task" in given else _of_files(settings, references, layout)
    if set(named.ignoring(own.form.ignored).pairs) != set(own.pairs):
        raise UsageError(
            f"{run.folder} was scored on other test data than {named.where}. Score it on that with "
            "`s2sbench evaluate RUN --test FILE`, or leave the test data out to use the run's own."
        )
    return replace(own, listings=named.listings, where=named.where)
