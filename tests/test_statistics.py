import numpy as np
import pytest
from scipy import stats

from s2sbench.data.tokenizers import Tokenizer
from s2sbench.harness import verdicts
from s2sbench.measure import timing
from s2sbench.measure.accuracy import References
from s2sbench.measure.statistics import Estimate, difference, holm

A, B = {"name": "a", "kind": "transform"}, {"name": "b", "kind": "decoder"}
PLUGINS = {"baseline": [], "a": [A], "b": [B], "a+b": [A, B]}


def simulated(rng, difficulty, seed_noise, shift=0.0, quirks=0.0, seeds=3):
    """Exact-match statistics of one variant. `quirks` are its own good and bad luck with these sentences."""
    own = difficulty + quirks * rng.normal(size=len(difficulty))
    rows = [own + rng.normal(size=len(own)) * 0.5 < shift + seed_noise * rng.normal() for _ in range(seeds)]
    return Estimate.of("exact_match", [np.stack([hits, np.ones(len(own))], 1) for hits in rows])


@pytest.fixture
def few_groups(monkeypatch):
    monkeypatch.setattr("s2sbench.measure.statistics._GROUPS", 20)


@pytest.mark.parametrize(("seed_noise", "quirks"), [(0.0, 0.0), (0.3, 0.0), (0.0, 0.7), (0.08, 0.3)])
def test_equal_variants_are_rarely_called_different(few_groups, seed_noise, quirks):
    rng, runs, claims = np.random.default_rng(0), 600, 0
    for _ in range(runs):
        difficulty = rng.normal(size=300)
        estimates = {name: simulated(rng, difficulty, seed_noise, quirks=quirks) for name in PLUGINS}
        found = verdicts.compare(estimates, PLUGINS, "baseline", "exact_match")
        claims += any(comparison["verdict"] != "unclear" for comparison in found)
    print(f"false claims: {claims / runs:.1%}")
    assert claims / runs <= 0.06


def test_a_gain_of_five_standard_deviations_is_usually_found(few_groups):
    rng, runs, found = np.random.default_rng(0), 400, 0
    for _ in range(runs):
        difficulty = rng.normal(size=2000)
        estimates = {
            name: simulated(rng, difficulty, 0.1, shift=0.5 * (A in plugins))
            for name, plugins in PLUGINS.items()
        }
        found += verdicts.compare(estimates, PLUGINS, "baseline", "exact_match")[0]["verdict"] == "gain"
    print(f"found: {found / runs:.1%}")
    assert found / runs > 0.6


@pytest.mark.parametrize("seeds", [1, 3])
def test_identical_outputs_give_a_p_of_one(seeds):
    references = References([(str(i), f"a b c d {i}") for i in range(30)], Tokenizer())
    rows = references.statistics([f"a b c d {i % 7}" for i in range(30)])["bleu"]
    interval, p = difference(*(Estimate.of("bleu", [rows] * seeds) for _ in range(2)))
    assert (p, interval["mean"]) == (1, 0)


def test_without_sentence_noise_the_test_is_welchs():
    a, b, flat = np.array([3.0, 4.5, 4.0]), np.array([1.0, 1.2, 2.9]), np.zeros(9)
    interval, p = difference(Estimate(a, flat), Estimate(b, flat))
    expected = stats.ttest_ind(a, b, equal_var=False)
    assert (interval["low"], interval["high"], p) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )


def test_without_seed_noise_the_test_is_the_paired_t_test():
    a, b = np.random.default_rng(0).integers(2, size=(2, 60)).astype(float)
    _, p = difference(*(Estimate.of("exact_match", [np.stack([x, np.ones(60)], 1)]) for x in (a, b)))
    assert p == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_who_is_compared_and_what_one_seed_may_claim():
    estimates = {name: Estimate(np.array([float(i)]), np.zeros(5)) for i, name in enumerate(PLUGINS)}
    found = verdicts.compare(estimates, PLUGINS, "baseline", "bleu")
    assert [(c["variant"], c["against"], c["added"]) for c in found] == [
        *(("a", "baseline", ""), ("b", "baseline", ""), ("a+b", "baseline", "")),
        *(("a+b", "a", "b"), ("a+b", "b", "a")),
    ]
    assert {c["verdict"] for c in found} == {"unknown"}


def test_a_lower_error_rate_is_a_gain():
    estimates = {
        name: Estimate(level + np.array([0, 0.001, 0.002]), np.zeros(5))
        for name, level in [("baseline", 0.3), ("a", 0.2)]
    }
    assert (
        verdicts.compare(estimates, {"baseline": [], "a": [A]}, "baseline", "word_error")[0]["verdict"]
        == "gain"
    )


def test_unfinished_and_collapsed_variants_are_noticed():
    assert verdicts.still_improving([[{"bleu": value} for value in (10, 20, 23)]], "bleu")
    assert not verdicts.still_improving([[{"bleu": value} for value in (10, 23, 23.1)]], "bleu")
    varied, binary = (References([(str(i), str(i % n)) for i in range(50)], Tokenizer()) for n in (50, 2))
    assert verdicts.collapsed(["x", "y"] * 25, varied)
    assert not verdicts.collapsed(["x", "y"] * 25, binary)
    assert not verdicts.collapsed(varied.sources, varied)


def test_contenders_warm_up_take_turns_and_are_synchronised(monkeypatch):
    events, clock = [], [0.0]

    def contender(name, seconds):
        def work():
            clock[0] += seconds * (9 if events.count(name) < 2 else 1)  # Its first calls compile.
            events.append(name)

        return work

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(timing, "synchronise", lambda: events.append("."))
    seconds = timing.race({"a": contender("a", 0.125), "b": contender("b", 0.0625)}, rounds=3)
    assert seconds == {"a": [0.125] * 3, "b": [0.0625] * 3}
    assert "".join(events) == "".join(f".{name}." for name in "aaabbb" + "ab" + "ba" + "ab")
