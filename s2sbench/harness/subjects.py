"""The models that the pytest fixtures hand out: trained and cached, or opened."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from s2sbench import settings as options
from s2sbench.data import corpus
from s2sbench.data.pairs import Pair, Reading
from s2sbench.decoding.loading import Location, Member, open_member
from s2sbench.errors import UsageError
from s2sbench.harness.evaluation import read_test_pairs
from s2sbench.harness.experiment import train
from s2sbench.harness.job import Job
from s2sbench.harness.plan import make_plan
from s2sbench.harness.progress import Display
from s2sbench.model.seq2seq import restore_model
from s2sbench.plugins.plugin import parse_plugins
from s2sbench.store import runs
from s2sbench.store.held_out import read_held_out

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
class Nursery:
    """Trains into run folders, which know by their hashes what is still good."""

    folder: Path
    _known: dict[str, Subject] = field(default_factory=dict)

    def __call__(self, variant: str = "baseline", **settings: Any) -> Subject:
        given = options.given(settings | {"variants": [variant], "seeds": 1})
        if (key := repr(sorted(given.items()))) not in self._known:
            plan = make_plan(given)
            plan.run = replace(plan.run, out=self.folder / plan.folder.name)
            with runs.claimed(plan.folder, plan.identity, _CACHE_PATIENCE) as lock:
                _, failures = train(plan, Display(quiet=True), lock)
            if failures:
                raise UsageError(f"{variant} failed: {failures[0]['error']}")
            job = plan.jobs[-1]
            member = open_member(plan.folder / job.path, job.config.variant.plugins)
            self._known[key] = Subject(
                plan.folder / job.path, plan.corpus.splits[plan.run.evaluate_on], member, job
            )
        return self._known[key]


def open_subject(
    path: Location, pairs: Sequence[Pair] = (), plugins: Sequence[str] = (), **data: Any
) -> Subject:
    """Measured on `pairs`, or on the file that `test=` names, or else on the test split of its run."""
    member, run = open_member(path, parse_plugins(plugins)), runs.run_of(Path(path))
    if pairs:
        sides = member.config.source.tokenizer, member.config.target.tokenizer
        return Subject(Path(path), corpus.clean(Reading("pairs", list(pairs)), *sides, []), member)
    if found := read_test_pairs(options.build(options.DataSettings, options.given(data)), member.config, []):
        return Subject(Path(path), found[1], member)
    if not (run / runs.EXPERIMENT).exists():
        raise UsageError(f"{path} is not inside a run, so give test=FILE or pairs=[…] to measure it on.")
    return Subject(Path(path), read_held_out(run, "test"), member)
