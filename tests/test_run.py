import json
import os
import random
import resource
import shutil
import signal
import subprocess
import time

import pytest
import sacrebleu

import s2sbench
from s2sbench import Results, UsageError
from s2sbench.settings import given
from s2sbench.store import runs
from tests.support import ATTENTION, COMMAND, DECODERS, SMALL, cli, flags, write_pairs


def run(pairs_file, out, **settings):
    return s2sbench.run(**SMALL | {"train": pairs_file, "out": out, "quiet": True} | settings)


def outcome(folder):
    """All of a run that does not depend on the clock."""
    seeds = [seed for variant in Results.read(folder)["variants"] for seed in variant["seeds"]]
    return [
        (seed["metrics"], seed["train"]["curve"], (folder / seed["model"] / "model.safetensors").read_bytes())
        for seed in seeds
    ]


def trained_at(folder):
    return {
        str(path.parent.relative_to(folder)): path.stat().st_mtime_ns
        for path in folder.glob("*/*/model.safetensors")
    }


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


def test_adding_to_a_run_trains_only_what_is_new(pairs_file, tmp_path):
    plugin = shutil.copy(DECODERS, tmp_path / "idea.py")
    out = run(pairs_file, tmp_path / "run").folder
    first = trained_at(out)
    run(pairs_file, out, plugins=[f"{plugin}:rotate"], seeds=2)
    second = trained_at(out)
    assert len(second) == 4
    assert first.items() < second.items()
    plugin.write_text(plugin.read_text().replace("ids[k:] + ids[:k]", "ids[-k:] + ids[:-k]"))
    with pytest.raises(UsageError, match="has changed"):
        s2sbench.evaluate(out, plugins=[f"{plugin}:rotate"])
    run(pairs_file, out, plugins=[f"{plugin}:rotate"], seeds=2)
    assert {name for name, when in trained_at(out).items() if when != second[name]} == {
        "rotate/seed-0",
        "rotate/seed-1",
    }


def test_its_stored_settings_repeat_a_run_exactly(trained, tmp_path):
    again = s2sbench.run(
        config=trained.folder / "settings.toml", plugins=[], seeds=1, out=tmp_path, quiet=True
    )
    assert outcome(again.folder) == outcome(trained.folder)[:1]


def test_a_flag_overrides_what_a_file_says_in_another_way(tmp_path):
    (tmp_path / "a.toml").write_text('task = "dates"\nplugins = ["peeky"]\ntest_source = "s"\nseeds = 2\n')
    found = given({"config": tmp_path / "a.toml", "train": "t", "variants": "reverse", "test_target": "u"})
    assert found.keys() == {"train", "variants", "test_source", "test_target", "seeds"}


def test_a_folder_in_other_use_is_never_written_to(trained, pairs_file, tmp_path):
    before = trained_at(trained.folder)
    with pytest.raises(UsageError, match=r"another experiment: its epochs is 12\.0, not 2\.0"):
        run(pairs_file, trained.folder)
    with pytest.raises(UsageError, match="its data differs"):
        run(write_pairs(tmp_path / "copy.tsv", seed=1), trained.folder, epochs=12)
    assert trained_at(trained.folder) == before
    with pytest.raises(UsageError, match="holds other files"):
        run(pairs_file, tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["copy.tsv"]
    with runs.locked(tmp_path / "busy"), pytest.raises(UsageError, match="another process"):
        run(pairs_file, tmp_path / "busy")


def test_failed_variants_are_reported_while_the_others_finish(pairs_file, tmp_path):
    failing = [f"{DECODERS}:FailsInTraining(how={how})" for how in ("exit", "raise", "nan", "memory")]
    plugins = ",".join([*failing, f"{DECODERS}:SeesTheFuture", ATTENTION])
    out, _ = cli(
        "run", *flags(SMALL), "--train", pairs_file, "--plugins", plugins, "--out", tmp_path, status=1
    )
    results = Results.read(tmp_path)
    assert [variant["name"] for variant in results["variants"]] == ["baseline", "Attention"]
    assert (results["speed"]["backend"], results["variants"][0]["decoding"]["best"]["backend"]) == (
        "eager",
        "native",
    )
    errors = " ".join(failure["error"] for failure in results["failures"])
    assert all(
        text in errors
        for text in ("status 9", "no such luck", "diverged", "Lower --batch-size", "future tokens")
    )
    assert out.count("FAILED") == 5
    assert "seed noise is unknown" in out


def test_the_test_set_can_stay_unseen_until_evaluate(pairs_file, tmp_path):
    data = shutil.copy(pairs_file, tmp_path / "gone.tsv")
    out = run(data, tmp_path / "run", evaluate_on="valid").folder
    assert Results.read(out)["evaluation"]["hash"] == Results.read(out)["data"]["hashes"]["valid"]
    assert not [*out.glob("test*"), *out.glob("*/*/hypotheses.txt")]
    before = trained_at(out)
    data.unlink()
    tested = s2sbench.evaluate(out)
    assert tested["evaluation"]["hash"] == tested["data"]["hashes"]["test"]

    assert "also occur in training" in cli("evaluate", out, "--test", pairs_file)[0]
    other = Results.read(next(out.glob("evaluations/copy-*")))
    assert other["evaluation"]["pairs"] == 600
    assert other.model("baseline").resolve() == tested.model("baseline").resolve()
    assert (Results.read(out), trained_at(out)) == (tested, before)


INTERRUPTIBLE = SMALL | {"epochs": 8, "dropout": 0.2, "layers": 2, "plugins": "reverse"}


@pytest.fixture(scope="module")
def uninterrupted(pairs_file, tmp_path_factory):
    out, start = tmp_path_factory.mktemp("whole"), time.monotonic()
    cli("run", *flags(INTERRUPTIBLE), "--train", pairs_file, "--out", out)
    return outcome(out), time.monotonic() - start


@pytest.mark.parametrize("trial", range(int(os.environ.get("S2SBENCH_KILLS", 2))))
def test_a_killed_run_ends_as_an_uninterrupted_one(pairs_file, tmp_path, uninterrupted, trial):
    expected, seconds = uninterrupted
    arguments = ["run", *flags(INTERRUPTIBLE), "--train", pairs_file, "--out", tmp_path]
    with subprocess.Popen(
        [*COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE
    ) as process:
        process.stderr.readline()  # It has begun to write.
        time.sleep(random.Random(trial).uniform(0, 0.7 * seconds))
        process.send_signal(signal.SIGINT if trial % 5 == 1 else signal.SIGKILL)
        assert b"Traceback" not in process.stderr.read()  # This ends when its workers have.
    cli(*arguments)
    assert outcome(tmp_path) == expected
    assert not [*tmp_path.rglob("*.partial"), *tmp_path.rglob("checkpoint*")]


def test_a_run_that_ran_out_of_disk_ends_as_an_uninterrupted_one(pairs_file, tmp_path, uninterrupted):
    arguments = ["run", *flags(INTERRUPTIBLE), "--train", pairs_file, "--out", tmp_path]
    full = subprocess.run(
        [*COMMAND, *arguments],
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (99_000,) * 2),
    )
    assert (full.returncode, b"File too large" in full.stderr, b"Traceback" in full.stderr) == (
        1,
        True,
        False,
    )
    cli(*arguments)
    assert outcome(tmp_path) == uninterrupted[0]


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
        ({"train_source": "a"}, "both --train-source and --train-target"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_written(tmp_path, settings, message):
    with pytest.raises(UsageError, match=message):
        s2sbench.run(out=tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()
