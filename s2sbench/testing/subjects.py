"""The models that the pytest fixtures hand out: trained and cached, or opened."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from s2sbench import settings as options
from s2sbench.data import corpus
from s2sbench.data.pairs import Pair, Reading
from s2sbench.decoding.loading import Location, open_member
from s2sbench.decoding.members import Member
from s2sbench.errors import UsageError
from s2sbench.experiment.evaluate import read_test_pairs
from s2sbench.experiment.job import Job
from s2sbench.experiment.planning import make_plan
from s2sbench.experiment.progress import Display
from s2sbench.experiment.run import make_executor
from s2sbench.experiment.training import tune_and_train
from s2sbench.models.seq2seq import restore_model
from s2sbench.plugins.parsing import parse_plugins
from s2sbench.store import runs
from s2sbench.store.claims import claimed
from s2sbench.store.held_out import read_held_out
from s2sbench.store.results import RESULTS, Results

_CACHE_PATIENCE = 24 * 3600  # Another pytest process may be training the same model.


@dataclass
class Subject:
    """A model, and the pairs that it is measured on."""

    path: Path
    pairs: list[Pair]
    member: Member = field(repr=False)
    job: Job | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        if self.member.module is None:
            self.member.module = restore_model(self.member.config, self.member.weights)


@dataclass
class ModelCache:
    """Trains into run folders, which know by their hashes what is still good."""

    folder: Path
    _known: dict[str, Subject] = field(default_factory=dict)

    def __call__(self, variant: Any = "baseline", **settings: Any) -> Subject:
        """`variant` is a name, a class or function, or a list of them."""
        given = options.given(settings | {"variants": [variant], "seeds": 1})
        if (key := repr(sorted(given.items()))) not in self._known:
            self._known[key] = self._train(given["variants"][0], given)
        return self._known[key]

    def _train(self, variant: str, given: dict[str, Any]) -> Subject:
        with closing(make_executor(options.build(options.RunSettings, given))) as executor:
            plan = make_plan(given, executor.hardware)
            plan.run = replace(plan.run, out=self.folder / plan.folder.name)
            with claimed(plan.folder, plan.identity, plan.corpus.name, _CACHE_PATIENCE):
                trained = tune_and_train(plan, executor, Display(quiet=True))
        if trained.failures:
            raise UsageError(f"{variant} failed: {trained.failures[0]['error']}")
        job = trained.jobs[trained.rows[-1].name]
        member = open_member(plan.folder / job.path, job.config.variant.plugins)
        return Subject(plan.folder / job.path, plan.corpus.splits[plan.run.evaluate_on], member, job)


def open_subject(
    path: Location, pairs: Sequence[Pair] = (), plugins: Sequence[Any] = (), **data: Any
) -> Subject:
    """Measured on `pairs`, or on the file that `test=` names, or else on the test split of its run."""
    member, run = open_member(path, parse_plugins(plugins)), runs.run_of(Path(path))
    if pairs:
        sides = member.config.source.tokenizer, member.config.target.tokenizer
        return Subject(Path(path), corpus.clean(Reading("pairs", list(pairs)), *sides, []), member)
    results = Results.read(run) if (run / RESULTS).exists() and (run / runs.EXPERIMENT).exists() else None
    if found := read_test_pairs(options.given(data), results, member.config, []):
        return Subject(Path(path), found[1], member)
    if not (run / runs.EXPERIMENT).exists():
        raise UsageError(f"{path} is not inside a run, so give test=FILE or pairs=[…] to measure it on.")
    return Subject(Path(path), read_held_out(run, "test"), member)
