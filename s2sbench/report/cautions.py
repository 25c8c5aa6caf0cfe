"""What a reader should know before believing a table."""

from collections.abc import Callable, Iterator

from s2sbench.report.wording import failed, times
from s2sbench.store.records import DecodingSpeed, VariantRecord
from s2sbench.store.results import Results

_MANY_CUT = 0.001  # An output that loops now and then is the model's own fault.


def _rate_at_edge(variant: VariantRecord) -> bool:
    rates = sorted({trial["learning_rate"] for trial in variant["tuning"]["trials"]})
    return len(rates) > 2 and variant["tuning"]["chosen"]["learning_rate"] in (rates[0], rates[-1])


_ABOUT_ROWS: dict[str, Callable[[VariantRecord], bool]] = {
    "Still improving at the end: {}. More --epochs may change the verdicts.": lambda v: v["still_improving"],
    "Outputs have collapsed to a few: {}. Train longer, or on more data.": lambda v: v["collapsed"],
    "The best learning rate is at the edge of those tried: {}.": _rate_at_edge,
    "Kept from an earlier run, with the speeds measured then: {}.": lambda v: v["kept"],
}


def _about_verdicts(results: Results) -> Iterator[str]:
    if any(len(variant["seeds"]) == 1 for variant in results.variants):
        yield "With one seed, seed noise is unknown: intervals cover only the choice of sentences."
    intervals = [(c["difference"], 0) for c in results.comparisons if c["verdict"] == "unclear"]
    intervals += [
        (ratio, 1)
        for c in results.comparisons
        if c["learning"]["verdict"] == "unclear" and (ratio := c["learning"]["ratio"])
    ]
    if any(not interval["low"] <= none <= interval["high"] for interval, none in intervals):
        unused = 1 + max(seed["seed"] for variant in results.variants for seed in variant["seeds"])
        trained = any("outputs" not in variant for variant in results.variants)
        advice = f"choose --seeds once, and repeat with --first-seed {unused}"
        yield (
            "An interval can leave out “no difference” and still be unclear, since verdicts allow for making "
            f"{len(results.comparisons)} comparisons, and for few sentences. Adding seeds until a verdict "
            f"appears makes false claims: {advice if trained else 'choose their number once'}."
        )


def _about_compiling(speeds: dict[str, DecodingSpeed], baseline: str) -> Iterator[str]:
    """Rows that share a plugin share its refusal."""
    refused: dict[str, list[str]] = {}
    for name, speed in speeds.items():
        if refusal := speed.get("refusal"):
            refused.setdefault(refusal, []).append(name)
    for refusal, names in refused.items():
        yield f"Not compiled, and so timed on eager: {', '.join(names)}. The reason: {refusal}."
    unlike = [
        f"{name} {times(speed['against_baseline']['mean'])}×"
        for name, speed in speeds.items()
        if refused and baseline in speeds and speed["backend"] != speeds[baseline]["backend"]
    ]
    if unlike:
        yield f"Decoding speed against the baseline, with both on eager: {', '.join(unlike)}."


def _about_decoding(results: Results) -> Iterator[str]:
    cut = [
        f"{v['name']} {share:.1%}" for v in results.variants if (share := v["truncated"] or 0) >= _MANY_CUT
    ]
    if cut:
        yield f"Outputs cut at the length limit: {', '.join(cut)}. Unless they loop, raise --max-len."
    speeds = {variant["name"]: variant["decoding"] for variant in results.variants if variant["decoding"]}
    exact = [name for name, speed in speeds.items() if "fp32" in speed["precision"]]
    if exact and any(speed["precision"] != "fp32" for speed in speeds.values()):
        yield f"Timed in fp32, unlike other models, since screening does not suit them: {', '.join(exact)}."
    yield from _about_compiling(speeds, "" if "compared" in results else results["baseline"])
    yield from (f"{name} {speed['note']}" for name, speed in speeds.items() if speed["note"])


def cautions(results: Results) -> list[str]:
    found = list(map(failed, results["failures"]))
    found += [*results["cautions"], *_about_verdicts(results)]
    for text, applies in _ABOUT_ROWS.items():
        if names := [variant["name"] for variant in results.variants if applies(variant)]:
            found.append(text.format(", ".join(names)))
    if overlap := results["evaluation"]["overlap"]:
        split = results["evaluation"]["split"]
        found.append(
            f"{overlap:.1%} of the {split} sources also occur in training, case and punctuation aside."
        )
    found += _about_decoding(results)
    for variant in results.variants:
        found += [
            f"{variant['name']} {seed['train']['note']}"
            for seed in variant["seeds"]
            if "train" in seed and seed["train"]["note"]
        ]
    return list(dict.fromkeys(found))
