import numpy as np
import pytest
from scipy import stats

from s2sbench.data.tokenizers import Tokenizer
from s2sbench.experiment import verdicts
from s2sbench.experiment.scoring import collapsed
from s2sbench.measure import timing
from s2sbench.measure.accuracy import References
from s2sbench.measure.learning import log_speedup, still_improving
from s2sbench.measure.statistics import Estimate, Uncertain, Variance, holm, metric_interval

PARTS = {"baseline": [], "a": ["a"], "b": ["b"], "a+b": ["a", "b"]}
UNTUNED = {"trials": [], "chosen": {}}


def curve(speed, metric="exact_match", top=1.0):
    return [{"epoch": epoch, metric: top * (1 - np.exp(-speed * epoch / 4))} for epoch in range(1, 21)]


def hits(*seeds):
    return Estimate.of(
        "exact_match", [np.stack([row, np.ones(len(row))], 1) for row in np.array(seeds, float)]
    )


def tuning(rate, losses):
    trials = [{"learning_rate": i, "score": 0, "loss": loss} for i, loss in enumerate(losses)]
    return {"trials": trials, "chosen": {"learning_rate": rate}}


def compare(evidence):
    """Of estimates, or of whole evidence."""
    whole = {
        name: each
        if isinstance(each, verdicts.Evidence)
        else verdicts.Evidence(each, [curve(1)] * len(each.seeds), "exact_match", UNTUNED)
        for name, each in evidence.items()
    }
    return verdicts.compare(
        {name: [each] for name, each in whole.items()}, {name: PARTS[name] for name in whole}, "baseline"
    )


def simulated(rng, difficulty, seed_noise, shift=0.0, quirks=0.0, tuned=False):
    """One variant's three seeds. `quirks` are its own good and bad luck with these sentences.

    If `tuned`, it gets one of two rates, which differ by a seed's noise in score and by 1.6 times in speed.
    """
    rate = int(rng.integers(2)) if tuned else 0
    own = difficulty + quirks * rng.normal(size=len(difficulty))
    rows = [
        own + rng.normal(size=len(own)) * 0.5 < shift + seed_noise * (rate + rng.normal()) for _ in range(3)
    ]
    curves = [curve(1.6**rate * np.exp(0.05 * rng.normal())) for _ in range(3)]
    return verdicts.Evidence(
        hits(*rows), curves, "exact_match", tuning(2**rate, rng.lognormal(0, 0.03, 5 * tuned))
    )


@pytest.mark.parametrize(
    ("seed_noise", "quirks", "tuned"),
    [(0.0, 0.0, False), (0.3, 0.0, False), (0.0, 0.7, False), (0.08, 0.3, False), (0.3, 0.0, True)],
)
def test_equal_variants_are_rarely_called_different(seed_noise, quirks, tuned):
    rng, runs, claims = np.random.default_rng(0), 600, np.zeros(2)
    for _ in range(runs):
        difficulty = rng.normal(size=300)
        found = compare(
            {name: simulated(rng, difficulty, seed_noise, quirks=quirks, tuned=tuned) for name in PARTS}
        )
        claims += np.any(
            [(c["verdict"] != "unclear", c["learning"]["verdict"] != "unclear") for c in found], 0
        )
    print(f"false claims: {claims[0] / runs:.1%} of score, {claims[1] / runs:.1%} of learning speed")
    assert claims.max() / runs <= 0.05


def test_a_gain_of_five_standard_deviations_is_usually_found():
    rng, runs, found = np.random.default_rng(0), 400, 0
    for _ in range(runs):
        difficulty = rng.normal(size=2000)
        evidence = {
            name: simulated(rng, difficulty, 0.1, shift=0.5 * ("a" in parts)) for name, parts in PARTS.items()
        }
        found += compare(evidence)[0]["verdict"] == "gain"
    print(f"found: {found / runs:.1%}")
    assert found / runs > 0.6


@pytest.mark.parametrize("seeds", [1, 3])
def test_identical_outputs_give_a_p_of_one(seeds):
    references = References([(str(i), f"a b c d {i}") for i in range(30)], Tokenizer())
    rows = references.statistics([f"a b c d {i % 7}" for i in range(30)])["bleu"]
    difference = Estimate.of("bleu", [rows] * seeds) - Estimate.of("bleu", [rows] * seeds)
    assert (difference.p(), difference.value) == (1, 0)


def test_without_sentence_noise_the_test_is_welchs():
    a, b = np.array([3.0, 4.5, 4.0]), np.array([1.0, 1.2, 2.9])
    difference = Estimate("bleu", a, np.zeros(9), 10**9) - Estimate("bleu", b, np.zeros(9), 10**9)
    expected, interval = stats.ttest_ind(a, b, equal_var=False), difference.interval()
    assert (interval["low"], interval["high"], difference.p()) == pytest.approx(
        (*expected.confidence_interval(), expected.pvalue)
    )
    assert difference.largest_source() == "seeds"


def test_without_seed_noise_the_test_is_the_paired_t_test():
    a, b = np.random.default_rng(0).integers(2, size=(2, 60)).astype(float)
    assert (hits(a) - hits(b)).p() == pytest.approx(stats.ttest_rel(a, b).pvalue)
    assert (hits(a) - hits(b)).largest_source() == "sentences"


@pytest.mark.parametrize(
    ("sentences", "verdict"), [(1, "unclear"), (5, "unclear"), (6, "gain"), (200, "gain")]
)
def test_a_few_sentences_prove_nothing_and_intervals_stay_in_range(sentences, verdict):
    right, wrong = (hits(*[[value] * sentences] * 3) for value in (1, 0))
    (found,) = compare({"baseline": wrong, "a": right})
    assert (found["verdict"], found["difference"]["high"]) == (verdict, 1)
    assert -1 <= found["difference"]["low"] <= 1 - min(2, 3 / sentences)
    assert (metric_interval([wrong])["low"], metric_interval([right])["high"]) == (0, 1)
    assert metric_interval([right])["low"] < 1


def test_an_average_over_data_sets_has_their_variances_combined():
    values = np.random.default_rng(0).normal(size=(2, 5))
    both = Uncertain.average([Uncertain.mean_of(values[0]), Uncertain.mean_of(-values[1])])
    assert both.p() == pytest.approx(stats.ttest_ind(*values, equal_var=False).pvalue)


def test_holm():
    assert holm([0.04, 0.01, 0.03, 0.5]) == pytest.approx([0.09, 0.04, 0.09, 0.5])


def test_who_is_compared_and_what_one_seed_may_claim():
    found = compare({name: hits(np.arange(50) < 10 * i) for i, name in enumerate(PARTS)})
    assert [(c["variant"], c["against"], c["added"]) for c in found] == [
        *(("a", "baseline", ""), ("b", "baseline", ""), ("a+b", "baseline", "")),
        *(("a+b", "a", "b"), ("a+b", "b", "a")),
    ]
    assert {verdict for c in found for verdict in (c["verdict"], c["learning"]["verdict"])} == {"unknown"}


def test_a_lower_error_rate_is_a_gain():
    estimates = {
        name: Estimate("word_error", level + np.array([0, 0.001, 0.002]), np.zeros(5), 1000)
        for name, level in [("baseline", 0.3), ("a", 0.2)]
    }
    assert compare(estimates)[0]["verdict"] == "gain"


@pytest.mark.parametrize("metric", ["bleu", "word_error"])
def test_learning_speed_is_the_ratio_of_steps_to_a_level_that_both_reach(metric):
    def curves(speed, top):
        found = curve(speed, metric, top)
        return [[point | {metric: 1 - point[metric]} for point in found] if metric == "word_error" else found]

    assert log_speedup(curves(2, 0.8), curves(1, 0.8), metric).ratio()["mean"] == pytest.approx(2, rel=0.02)
    level = 0.9 * 0.4 * (1 - np.exp(-5))
    expected = np.log(1 - level / 0.4) / np.log(1 - level / 0.8)
    assert log_speedup(curves(1, 0.8), curves(1, 0.4), metric).ratio()["mean"] == pytest.approx(
        expected, rel=0.02
    )
    assert log_speedup(curves(1, 0.8), curves(1, 0), metric) is None


def test_a_faster_learner_is_called_so_unless_its_rate_could_explain_it_or_its_curve_is_short():
    def evidence(speed, rate, trials, points):
        curves = [curve(speed * noise)[:points] for noise in (0.95, 1, 1.05)]
        return verdicts.Evidence(hits(*[[1] * 9] * 3), curves, "exact_match", tuning(rate, trials))

    def verdict(speed, rate, trials=(0.5,) * 5, points=20):
        rows = {"baseline": evidence(1, 1, [0.5] * 5, points), "a": evidence(speed, rate, trials, points)}
        return compare(rows)[0]["learning"]["verdict"]

    assert [verdict(1.25, 1), verdict(0.8, 1), verdict(2.5, 2)] == ["gain", "loss", "gain"]
    assert [verdict(1.6, 2), verdict(2.5, 4), verdict(1.6, 2, [0.6] * 5)] == ["unclear"] * 3
    assert [verdict(1.6, 2, [0.4] * 4 + [last]) for last in (0.49, 0.51)] == ["gain", "unclear"]
    assert verdict(2, 1, points=10) == "unknown"


def test_unfinished_and_collapsed_variants_are_noticed():
    assert still_improving([curve(0.3, "bleu", 40)], "bleu")
    assert not still_improving([curve(2, "bleu", 40)], "bleu")
    varied, binary = (References([(str(i), str(i % n)) for i in range(50)], Tokenizer()) for n in (50, 2))
    assert collapsed(["x", "y"] * 25, varied)
    assert not collapsed(["x", "y"] * 25, binary)
    assert not collapsed(varied.sources, varied)


def test_contenders_warm_up_take_turns_and_are_synchronised(monkeypatch):
    events, clock = [], [0.0]

    def contender(name, seconds):
        def work():
            clock[0] += seconds * (9 if events.count(name) < 2 else 1)  # Its first calls compile.
            events.append(name)

        return work

    monkeypatch.setattr(timing.time, "perf_counter", lambda: clock[0])
    monkeypatch.setattr(timing, "_SHORTEST_TURN", 0.04)
    monkeypatch.setattr(timing, "synchronise", lambda: events.append("."))
    seconds = timing.race({"a": contender("a", 0.125), "b": contender("b", 0.0625)}, rounds=3)
    assert seconds == {"a": [0.125] * 3, "b": [0.0625] * 3}
    assert "".join(events) == "".join(f".{name}." for name in "aaabbb" + "ab" + "ba" + "ab")


def test_a_variance_that_is_known_gives_a_normal_interval():
    """As where two rows of one seed were tuned to different rates."""
    found = Uncertain(0.6, (Variance(0.09, np.inf, "tuning"),))
    assert found.interval()["high"] == pytest.approx(0.6 + 1.959964 * 0.3)
    assert found.p() == pytest.approx(0.0455, abs=1e-4)


def test_a_lead_that_equal_variants_have_shown_excuses_no_difference_in_rate():
    def tuned(*losses):
        return {
            "trials": [{"learning_rate": 2**k, "score": 0, "loss": loss} for k, loss in enumerate(losses)]
        }

    behind = tuned(0.393, 0.257, 0.18, 0.184, 0.59)  # This and the next are one model, under two seeds.
    assert not verdicts._ahead_at_every_rate(tuned(0.38, 0.256, 0.167, 0.156, 0.481), behind)
    assert verdicts._ahead_at_every_rate(tuned(0.38, 0.22, 0.12, 0.1, 0.2), behind)
