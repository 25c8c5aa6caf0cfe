import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

import s2sbench
from s2sbench.experiment.tuning import WORST, Search
from tests.support import DECODERS, outcome, plan_for, run

TUNED = {"learning_rate": None, "max_pairs": 200}


def search_with(search, merit):
    merits = {}
    while missing := [point for point in search.trials(merits) if point not in merits]:
        merits |= {point: merit(dict(point)) for point in missing}
    return [dict(point) for point in merits], dict(search.chosen(merits))


@given(st.floats(-7, 7))
def test_the_range_grows_until_the_best_rate_lies_inside_it(best):
    trials, chosen = search_with(
        Search(1, True, 2), lambda t: (-abs(math.log2(t["learning_rate"]) - best), 0)
    )
    rates = sorted(trial["learning_rate"] for trial in trials)
    assert rates[0] < chosen["learning_rate"] < rates[-1]
    assert abs(math.log2(chosen["learning_rate"]) - best) <= 0.5
    assert len(rates) == 5 or abs(best) >= 1.5


@pytest.mark.parametrize(("best", "count"), [(2, 5), (0.5, 6), (4, 6)])
def test_short_trials_go_by_their_loss_and_choose_half_of_their_best_rate(best, count):
    def merit(trial):
        return trial["learning_rate"] == 1, -abs(math.log(trial["learning_rate"] / best))

    trials, found = search_with(Search(1, True, 2, is_short=True), merit)
    assert (found["learning_rate"], len(trials)) == (best / 2, count)


def test_the_search_ends_even_if_lower_is_always_better_or_all_diverge():
    assert len(search_with(Search(1, True, 2), lambda t: (-t["learning_rate"], 0))[0]) == 12
    assert len(search_with(Search(1, True, 2), lambda t: WORST)[0]) == 12


def test_further_settings_get_whole_trials_at_the_chosen_rate():
    search = Search(1, True, 2, ((("dropout", 0.0),), (("dropout", 0.3),)))
    trials, chosen = search_with(search, lambda t: (t.get("dropout", 0) - abs(t["learning_rate"] - 2), 0))
    assert trials[5:] == [{"learning_rate": 2, "dropout": 0.0}, {"learning_rate": 2, "dropout": 0.3}]
    assert chosen == trials[-1]


@pytest.mark.parametrize(
    ("settings", "tuned", "optimizer", "schedule"),
    [
        ({}, True, "muon", "linear"),
        ({"no_tune": True}, False, "muon", "linear"),
        ({"tune": False}, False, "muon", "linear"),
        ({"learning_rate": 0.3}, False, "muon", "linear"),
        ({"optimizer": "adam"}, True, "adam", "constant"),
        ({"optimizer": "sgd", "schedule": "linear"}, True, "sgd", "linear"),
        ({"recipe": "tutorial"}, False, "adam", "constant"),
        ({"recipe": "sutskever"}, False, "sgd", "constant"),
    ],
)
def test_what_fixes_the_rate_and_what_each_optimizer_brings(pairs_file, settings, tuned, optimizer, schedule):
    (planned,) = plan_for(pairs_file, **TUNED | settings).rows
    train = planned.job.settings
    assert (planned.search.tunes_rate, train.optimizer, train.schedule) == (tuned, optimizer, schedule)
    assert optimizer == "muon" or train.weight_decay == train.label_smoothing == 0


def test_a_tuned_run(pairs_file, tmp_path):
    def trial_records():
        return {path: path.stat().st_mtime_ns for path in tmp_path.glob("a/*/trials/*/training.json")}

    first = run(pairs_file, tmp_path / "a", **TUNED, tune="dropout=0,0.9")
    before, (variant,) = trial_records(), first["variants"]
    *short, plain, dropped = variant["tuning"]["trials"]
    best = max(short, key=lambda trial: (trial["score"], -trial["loss"]))
    assert variant["tuning"]["chosen"] == {"learning_rate": best["learning_rate"], "dropout": 0}
    assert plain["loss"] < dropped["loss"]
    assert not list(tmp_path.glob("a/*/trials/*/model.safetensors"))
    assert (tmp_path / "a/plots/rate.svg").exists()

    fixed = run(pairs_file, tmp_path / "b", **TUNED | {"learning_rate": best["learning_rate"]}, dropout=0)
    assert outcome(fixed.folder)[0][1:] == outcome(first.folder)[0][1:]
    repeated = s2sbench.run(config=first.folder / "settings.toml", out=tmp_path / "c", quiet=True)
    assert outcome(repeated.folder) == outcome(first.folder)

    more = run(
        pairs_file, tmp_path / "a", **TUNED, tune="dropout=0,0.9", seeds=2, plugins="learning_rate=0.003"
    )
    assert before.items() < trial_records().items()
    assert [trial["learning_rate"] for trial in more["variants"][1]["tuning"]["trials"]] == [0.003] * 2


def test_a_trial_that_diverges_only_loses_but_a_broken_plugin_fails(pairs_file, tmp_path):
    variants = f"baseline,{DECODERS}:FailsInTraining(how=nan)"
    results = run(
        pairs_file,
        tmp_path / "a",
        **TUNED,
        variants=variants,
        optimizer="sgd",
        weight_decay=1e-3,
        tune="learning_rate=0.5,1e30",
    )
    (baseline,) = results["variants"]
    assert [trial["score"] is None for trial in baseline["tuning"]["trials"]] == [False, True]
    assert baseline["tuning"]["chosen"] == {"learning_rate": 0.5}
    assert "gives NaN" in results["failures"][0]["error"]
