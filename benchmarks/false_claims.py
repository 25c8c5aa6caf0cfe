"""How often equal variants are called different, with real training and real tuning.

usage: python -m benchmarks.false_claims FOLDER [addition] [dates] [tatoeba-fra]

Equal variants differ only in their random draws. So the baseline is tuned under several seeds, and trained
with many seeds at each rate that was chosen. A simulated run gives each of its variants one of those
tunings and three of the models at that rate, and asks the product for its verdicts.
"""

import random
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np

import s2sbench
from s2sbench.executors.base import Hardware, ignore
from s2sbench.experiment import tuning, verdicts
from s2sbench.experiment.planning import make_plan
from s2sbench.measure.statistics import Estimate
from s2sbench.settings import given
from s2sbench.store import runs
from s2sbench.store.records import Tuning

TUNINGS, MODELS, SEEDS, RUNS = 10, 16, 3, 2000
SMALL = {"embed": 32, "hidden": 64, "batch_size": 32, "device": "cpu"}
TASKS = {
    "addition": SMALL | {"task": "addition", "max_pairs": 12_000, "epochs": 3},
    "dates": SMALL
    | {"task": "dates", "max_pairs": 8000, "epochs": 4},  # Nearly all is learnt, at many rates.
    "tatoeba-fra": SMALL | {"task": "tatoeba-fra", "max_pairs": 6000, "epochs": 5},
}
PLANS = [{"baseline": [], "a": ["a"]}, {"baseline": [], "a": ["a"], "b": ["b"], "a+b": ["a", "b"]}]


def tune(task: str, seed: int, folder: Path) -> Tuning:
    (planned,) = make_plan(given(TASKS[task]), Hardware.here("cpu", 1)).rows
    metric, trials = planned.job.settings.metric, {}
    merits: dict[tuning.Point, tuple[float, float]] = {}
    while missing := [point for point in planned.search.trials(merits) if point not in merits]:
        for point in missing:
            job = replace(tuning.trial_job(replace(planned.job, path=str(seed)), point), seed=1000 + seed)
            if not job.is_done(folder / job.path):
                job.run(folder / job.path, "cpu", ignore)
            best = runs.best_point(runs.read_training(folder / job.path))
            trials[point] = dict(point) | {"score": best[metric], "loss": best["loss"]}
            merits[point] = tuning.merit(trials[point], metric)
    return Tuning(trials=list(trials.values()), chosen=dict(planned.search.chosen(merits)))


def models_at(rate: float, task: str, folder: Path) -> list[verdicts.Evidence]:
    """Each of one seed."""
    results = s2sbench.run(
        **TASKS[task], learning_rate=rate, seeds=MODELS, out=folder / str(rate), quiet=True
    )
    record, metric = results.variant("baseline"), results["metric"]
    return [
        verdicts.Evidence.read(record | {"seeds": [seed]}, results.folder, metric, metric)
        for seed in record["seeds"]
    ]


def together(models: list[verdicts.Evidence], tuned: Tuning) -> verdicts.Evidence:
    scores = [model.score for model in models]
    seeds, jackknife = np.concatenate([s.seeds for s in scores]), np.mean([s.jackknife for s in scores], 0)
    score = Estimate(scores[0].metric, seeds, jackknife, scores[0].sentences)
    return replace(models[0], score=score, curves=[model.curves[0] for model in models], tuning=tuned)


def simulate(task: str, folder: Path) -> None:
    tunings = [tune(task, seed, folder / "trials") for seed in range(TUNINGS)]
    rates = Counter(tuned["chosen"]["learning_rate"] for tuned in tunings)
    pools = {rate: models_at(rate, task, folder) for rate in rates}
    for rate, pool in pools.items():
        mean = np.mean([model.score.seeds for model in pool])
        print(f"{task}: {rate:g} was chosen {rates[rate]} times, and scores {mean:.3g}")
    rng = random.Random(0)
    for parts in PLANS:
        claims = np.zeros(2)
        for _ in range(RUNS):
            unused = {rate: rng.sample(pool, len(pool)) for rate, pool in pools.items()}
            evidence = {}
            for name, tuned in zip(parts, rng.choices(tunings, k=len(parts)), strict=True):
                models = [unused[tuned["chosen"]["learning_rate"]].pop() for _ in range(SEEDS)]
                evidence[name] = [together(models, tuned)]
            found = verdicts.compare(evidence, parts, "baseline")
            claims += np.isin(
                [(c["verdict"], c["learning"]["verdict"]) for c in found], ["gain", "loss"]
            ).any(0)
        score, learning = claims / RUNS
        print(f"{task}, {len(parts)} variants: {score:.1%} on score, {learning:.1%} on learning speed")


if __name__ == "__main__":
    for chosen in sys.argv[2:] or TASKS:
        simulate(chosen, Path(sys.argv[1], chosen))
