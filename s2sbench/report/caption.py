"""What a paper must say beneath its table: seeds, tuning budget, test and metric signature."""

from collections.abc import Iterator, Sequence

from s2sbench.report.wording import counted, held_out, ignored
from s2sbench.store.metrics import METRICS, PHONE_ERROR, code_of
from s2sbench.store.records import VariantRecord
from s2sbench.store.results import Results

GAIN, LOSS = "*", "†"
_DEFINITIONS = {
    "exact_match": "the share of outputs that equal a reference",
    "word_error": "the share of outputs that equal no reference",
    "token_error": "edits to the nearest reference over its length, in tokens",
    PHONE_ERROR: "edits to the nearest reference over its length, in phones",
    "token_accuracy": "teacher-forced",
    "perplexity": "teacher-forced",
}


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:-1]) + " and " * (len(names) > 1) + names[-1]


def _budget(records: Sequence[VariantRecord]) -> str:
    """One row's, over its data sets. It leaves open how many trials there were."""
    if "outputs" in records[0]:
        return "outputs made elsewhere, with a tuning budget that is not known here"
    trials = [trial for record in records for trial in record["tuning"]["trials"]]
    if not trials:
        rates = {record["tuning"]["chosen"].get("learning_rate") for record in records}
        return "no tuning" + (f" (learning rate {rates.pop():g})" if len(rates) == 1 else "")
    searched = {key for record in records for key in record["tuning"]["chosen"]}
    searched = {key for key in searched if len({trial.get(key) for trial in trials}) > 1} or searched
    return f"tuning of {_listed(sorted(key.replace('_', ' ') for key in searched))} on validation data"


def _tuning(runs: Sequence[Results], labels: dict[str, str]) -> str:
    groups: dict[str, list[str]] = {}
    for name in labels:
        groups.setdefault(_budget([run.variant(name) for run in runs]), []).append(name)
    sentences, largest = [], max(groups.values(), key=len)
    for budget, names in sorted(groups.items(), key=lambda item: len(item[1])):
        trials = [run.variant(name)["tuning"]["trials"] for run in runs for name in names]
        if all(trials):
            epochs = [round(sum(trial["epochs"] for trial in each), 1) for each in trials]
            total = " to ".join(dict.fromkeys(f"{count:g}" for count in (min(epochs), max(epochs))))
            budget += f", in {counted(list(map(len, trials)), 'trial')} ({total} epochs in all)"
            budget += " for each row" + " and data set" * (len(runs) > 1)
        who = _listed([labels[name] for name in names])
        if names is largest and len(names) > 2:
            who = "The other rows"
        sentences.append(f"{who}: {budget}." if len(groups) > 1 else f"{budget[0].upper()}{budget[1:]}.")
    return " ".join(sentences)


def _seeds(results: Results, labels: dict[str, str], intervals: bool) -> str:
    counts = [len(results.variant(name)["seeds"]) for name in labels]
    if max(counts) == 1:
        return "1 seed" + ("; ± is a 95% interval over test sentences." if intervals else ".")
    text = f"Means of {counted(counts, 'seed')}"
    if min(counts) < max(counts):
        fewer = [f"{labels[name]}: {n}" for name, n in zip(labels, counts, strict=True) if n < max(counts)]
        text = f"Means of {max(counts)} seeds ({'; '.join(fewer)})"
    return text + ("; ± is a 95% interval over seeds and test sentences." if intervals else ".")


def _test(results: Results, labels: dict[str, str], baseline: str) -> str:
    shown = [comparison for name, comparison in results.against_baseline().items() if name in labels]
    if not shown:
        return ""
    if all(comparison["verdict"] == "unknown" for comparison in shown):
        return "No significance test, since one seed shows nothing of seed noise."
    holm = f"Holm's correction for {counted([len(results.comparisons)], 'comparison')}"
    untested = any(comparison["verdict"] == "unknown" for comparison in shown)
    return (
        f"{GAIN} better and {LOSS} worse than {baseline} in {METRICS[results['metric']].label}, at p < 0.05: "
        "Welch's two-sided t-test over seeds, with a paired jackknife over test sentences and "
        f"{holm}{' in each column' * bool(results['runs'])}." + " Rows of one seed are not tested." * untested
    )


def _signatures(results: Results, runs: Sequence[Results], metrics: Sequence[str]) -> Iterator[str]:
    for metric in metrics:
        found = dict.fromkeys(run["signatures"][metric] for run in runs if metric in run["signatures"])
        if found:
            yield f"{METRICS[metric].label}: sacreBLEU {' or '.join(found)}."
        elif metric in _DEFINITIONS:
            yield f"{METRICS[metric].label.capitalize()}: {_DEFINITIONS[metric]}."
        else:
            yield f"{METRICS[metric].label}: a plugin, with code {code_of(metric)[:8]}."
    yield f"Scored by s2sbench {results['environment']['versions']['s2sbench']}.{ignored(results)}"


def caption(
    results: Results,
    runs: Sequence[Results],
    labels: dict[str, str],
    baseline: str,
    data: str,
    metrics: Sequence[str],
    intervals: bool,
) -> str:
    """`runs` are those of a suite, or the results themselves. `labels` are of the variants that are shown."""
    subject = f"Results on {data}"
    if results["runs"]:
        subject = f"Results in {METRICS[results['metric']].heading} on {len(runs)} data sets"
    sentences = [
        f"{subject} ({held_out(results)}).",
        _seeds(results, labels, intervals),
        _tuning(runs, labels),
        "The best is in bold." * (len(labels) > 1),
        _test(results, labels, baseline) * (results["metric"] in metrics),
        "Data sets with another main metric have no marks."
        * any(r["metric"] != results["metric"] for r in runs),
        *_signatures(results, runs, metrics),
    ]
    return " ".join(filter(None, sentences))
