import json
import shutil
import signal
import subprocess
import sys

import pytest
import sacrebleu

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.experiment import conclusion
from s2sbench.report.cautions import cautions
from s2sbench.settings import given
from s2sbench.store import runs
from tests.support import ATTENTION, COMMAND, DECODERS, SMALL, cli, flags, outcome, run


def test_the_stored_results_are_those_of_the_stored_models(trained, tmp_path):
    assert json.loads((trained.folder / "results.json").read_text()) == trained
    assert [variant["name"] for variant in trained["variants"]] == [
        "baseline",
        "reverse",
        "peeky",
        "reverse+peeky",
    ]
    sources = (trained.folder / "test.source.txt").read_text("utf-8").splitlines()
    references = [source.upper() for source in sources]
    for variant in trained["variants"]:
        seed = variant["seeds"][1]
        moved = shutil.copytree(trained.folder / seed["model"], tmp_path / variant["name"])
        outputs = (moved / "hypotheses.txt").read_text("utf-8").splitlines()
        assert s2sbench.load(moved).translate(sources, beam=3) == outputs
        assert seed["metrics"]["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [references]).score)
        assert (
            seed["metrics"]["exact_match"] == sum(map(str.__eq__, outputs, references)) / len(sources) > 0.3
        )
        assert variant["ensemble"]["by_beam"].keys() == {"1", "3"}
    assert trained["evaluation"]["overlap"] == 0


def test_its_stored_settings_repeat_a_run_exactly(trained, tmp_path):
    again = s2sbench.run(
        config=trained.folder / "settings.toml",
        plugins=[],
        seeds=1,
        executor="inline",
        out=tmp_path,
        quiet=True,
    )
    assert outcome(again.folder) == outcome(trained.folder)[:1]


def test_a_flag_overrides_what_a_file_says_in_another_way(tmp_path):
    (tmp_path / "a.toml").write_text('task = "dates"\nplugins = ["peeky"]\ntest_source = "s"\nseeds = 2\n')
    found = given({"config": tmp_path / "a.toml", "train": "t", "variants": "reverse", "test_target": "u"})
    assert found.keys() == {"train", "variants", "test_source", "test_target", "seeds"}


def test_failed_variants_are_reported_while_the_others_finish(pairs_file, tmp_path):
    failing = [
        f"{DECODERS}:FailsInTraining(how={how})" for how in ("exit", "raise", "nan", "memory", "debug")
    ]
    plugins = ",".join([*failing, f"{DECODERS}:SeesTheFuture", ATTENTION])
    out, _ = cli(
        "run",
        *flags(SMALL | {"executor": "local"}),
        "--train",
        pairs_file,
        "--plugins",
        plugins,
        "--out",
        tmp_path,
        status=1,
    )
    results = Results.read(tmp_path)
    assert [variant["name"] for variant in results["variants"]] == ["baseline", "Attention"]
    assert [variant["decoding"]["backend"] for variant in results["variants"]] == ["native", "native"]
    errors = " ".join(failure["error"] for failure in results["failures"])
    assert all(
        text in errors
        for text in (
            "status 9",
            "no such luck",
            "diverged",
            "Lower --batch-size",
            "future tokens",
            "--executor inline",
        )
    )
    assert out.count("FAILED") == 6
    assert "seed noise is unknown" in out


def test_breakpoint_works_in_this_process(pairs_file, tmp_path):
    variant = f"{DECODERS}:FailsInTraining(how=debug)"
    arguments = flags(SMALL | {"train": pairs_file, "out": tmp_path, "variants": variant, "epochs": 0.001})
    out, _ = cli("run", *arguments, stdin=b"p y.shape[-1] + 1000\n" + b"c\n" * 200)
    assert "1032" in out


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can signal a child when its parent ends")
def test_a_plugin_stuck_in_c_code_ends_with_the_run(pairs_file, tmp_path):
    settings = SMALL | {"train": pairs_file, "out": tmp_path, "executor": "local"}
    command = [
        *COMMAND,
        "run",
        "--quiet",
        *flags(settings),
        "--variants",
        f"{DECODERS}:FailsInTraining(how=stuck)",
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        assert process.stderr.readline().startswith(b"stuck")
        process.send_signal(signal.SIGTERM)
        process.communicate(timeout=60)  # The worker holds that pipe for as long as it lives.
    with runs.locked(tmp_path):
        pass


def test_scores_outlive_a_failure_of_the_time_phase(pairs_file, tmp_path, monkeypatch):
    def fail(*_):
        raise MemoryError

    monkeypatch.setattr(conclusion.Timing, "run", fail)
    results = run(pairs_file, tmp_path, plugins="reverse", beam="2,1")
    assert results["failures"][0]["error"].startswith("out of memory")
    assert results.variant("reverse")["metrics"]["chrf"]["mean"] > 0
    assert "reverse" in cli("report", tmp_path)[0]
    assert "reverse" in cli("report", tmp_path, "--format", "csv")[0]


def test_speeds_come_from_the_time_phase_and_from_every_seed(pairs_file, tmp_path, monkeypatch):
    run(pairs_file, tmp_path, seeds=3)
    for record in tmp_path.glob("*/*/training.json"):  # As if trained on a very busy machine.
        values = json.loads(record.read_text())
        values["train"]["tokens_per_second"] = 1e-3
        record.write_text(json.dumps(values))
    races = []

    def race(contenders, rounds):
        races.append(list(contenders))
        return {name: [0.5 * len(races)] * rounds for name in contenders}

    monkeypatch.setattr("s2sbench.experiment.timing.race", race)
    baseline, reverse = run(pairs_file, tmp_path, plugins="reverse", seeds=3)["variants"]
    assert [len(each) for each in races] == [3, 3, 3, 2, 2, 2]  # Decoding has the reference too.
    assert baseline["train_tokens_per_second"] == reverse["train_tokens_per_second"]
    speed = baseline["decoding"]["sentences_per_second"]
    assert speed["low"] < speed["mean"] < speed["high"]


def test_outputs_that_are_cut_are_counted(pairs_file, tmp_path):
    results = run(pairs_file, tmp_path, variants="baseline,max_len=2", epochs=6)
    whole, short = results["variants"]
    outputs = (tmp_path / whole["seeds"][0]["hypotheses"]).read_text("utf-8").splitlines()
    assert whole["truncated"] == 0
    assert short["truncated"] == pytest.approx(sum(" " in text for text in outputs) / len(outputs), abs=0.1)
    assert any(text.startswith("Outputs cut at the length limit: max_len=2") for text in cautions(results))


def test_a_runs_models_learn_their_length_limit_from_the_training_pairs(trained):
    config = s2sbench.load(trained.model("baseline")).configs[0]
    assert (config.max_len, config.max_len_ratio) == (11, 2)  # At most four words, each for one.


def test_a_plugin_that_ignores_dropout_is_pointed_out(pairs_file, tmp_path):
    results = run(pairs_file, tmp_path, variants=f"{DECODERS}:Minimal", dropout=0.5, epochs=0.1)
    assert any("Minimal: it ignores sizes.dropout" in text for text in cautions(results))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"epoch": 3}, "Did you mean 'epochs'"),
        ({"task": "adition"}, "Did you mean 'addition'"),
        ({"hidden": 0}, "--hidden must be between 1"),
        ({"hidden": "big"}, "--hidden must be of type int"),
        ({"hidden": 16_000, "layers": 8}, "over the limit"),
        ({"cell": "transformer"}, "Known: gru, lstm, rnn"),
        ({"beam": "5,2000"}, "--beam must be between 1 and 1024"),
        ({"plugins": "peeky", "variants": "reverse"}, "not both"),
        ({"task": "addition", "train": "absent.tsv"}, "cannot read absent.tsv"),
        ({"variants": "hiden=3"}, "Did you mean 'hidden'"),
        ({"variants": "seeds=3"}, "--seeds cannot be varied"),
        ({"variants": "hidden=3+hidden=4"}, "sets hidden twice"),
        ({"variants": "hidden=16000+layers=8"}, "over the limit"),
        ({"variants": "reverse+label=a,peeky+label=A"}, "same name"),
        ({"vary": "0.1,0.2"}, "Write a setting and its values"),
        ({"vary": {"hidden": range(1, 300)}}, "limit of 200"),
        ({"tune": "dropout=2"}, "--dropout must be between"),
        ({"tune": "beam=1,2"}, "--beam cannot be varied"),
        ({"task": "addition,dates", "test": "one.tsv"}, "--test must name 2 too"),
        ({"train_source": "a"}, "both --train-source and --train-target"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        s2sbench.run(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
