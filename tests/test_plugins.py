import json
import shutil

import pytest

import s2sbench
from s2sbench import UsageError
from s2sbench.checks.parts import check_plugin
from s2sbench.plugins.parsing import parse_plugin
from s2sbench.plugins.variant import Variant, combinations
from s2sbench.store.models import save_model
from tests.support import (
    ATTENTION,
    BUILT_IN,
    DECODERS,
    EXTRAS,
    cli,
    install,
    random_member,
    run,
    stored_weights,
)


def problems(name):
    return {finding.check: finding.problem for finding in check_plugin(parse_plugin(name)) if finding.problem}


@pytest.mark.parametrize(
    "name",
    [*BUILT_IN, "forward", "reverse", ATTENTION, f"{ATTENTION}(score=dot)", f"{EXTRAS}:repeat(times=3)"]
    + [f"{DECODERS}:{name}" for name in ("Minimal", "Tied", "OwnDistribution")],
)
def test_sound_plugins_pass_their_check(name):
    assert problems(name).keys() <= ({"dropout"} if str(DECODERS) in name else set())


@pytest.mark.parametrize(
    ("name", "check", "explanation"),
    [
        ("ForgetsState", "step against teacher forcing", "belongs in the state"),
        ("PeeksAtItsOwnState", "step against teacher forcing", "step 2"),
        ("ReadsPadding", "padding", "encoded.mask"),
        ("MixesTheBatch", "batch independence", "others in its batch"),
        ("Squeezes", "sizes of 1", "squeeze"),
        ("SeesTheFuture", "no sight of future tokens", "later token"),
        ("LosesItsMatrix", "saves and reloads", "register_buffer"),
        ("Minimal", "dropout", "ignores sizes.dropout"),
        ("AlwaysDrops", "repeatable", "dropout"),
        ("WrongWidth", "shapes", "`fc` reads"),
        ("Unscriptable", "scriptable", 'decoders.py", line'),
        ("shuffles", "deterministic ids", "two results"),
        ("invents", "deterministic ids", "may not exist"),
    ],
)
def test_each_kind_of_fault_is_caught_and_explained(name, check, explanation):
    assert explanation in problems(f"{DECODERS}:{name}")[check]


def test_dropout_is_found_in_a_module_or_a_function():
    assert problems(f"{DECODERS}:DropsByFunction") == problems(ATTENTION) == {}


def test_rounding_at_large_sizes_is_not_taken_for_a_fault():
    findings = check_plugin(parse_plugin(ATTENTION), s2sbench.Sizes(500, 512, 1024, 2), quick=True)
    assert [finding.problem for finding in findings] == [""] * 9


def test_the_check_command_fails_only_for_what_is_required():
    assert "FAIL padding" in cli("plugins", "check", f"{DECODERS}:ReadsPadding", status=1)[0]
    assert "note scriptable" in cli("plugins", "check", f"{DECODERS}:Unscriptable")[0]


def test_a_plugin_that_only_extends_a_built_in_trains_to_the_same_weights(tmp_path, pairs_file):
    (tmp_path / "idea.py").write_text("from s2sbench import Standard\nclass Same(Standard): pass\n")
    results = run(pairs_file, tmp_path / "run", plugins=[f"{tmp_path}/idea.py:Same"], dropout=0.5, seeds=2)
    weights = stored_weights(results.folder)
    assert weights["Same/seed-1"][0] == weights["baseline/seed-1"][0]
    (found,) = results["comparisons"]
    assert (found["p"], found["learning"]["p"], results["cautions"]) == (1, 1, [])


def test_an_unknown_kind_of_part_is_refused_and_never_dropped():
    stored = Variant.parse("reverse").to_json()
    stored[0]["kind"] = "gadget"
    with pytest.raises(UsageError, match="unknown kind of plugin 'gadget'"):
        Variant.from_json(stored)


def test_transforms_compose_in_order_and_decoders_are_alternatives():
    rotate = f"{DECODERS}:rotate"
    assert [v.name for v in combinations(["reverse", "peeky"])] == [
        "baseline",
        "reverse",
        "peeky",
        "reverse+peeky",
    ]
    assert [v.name for v in combinations(["peeky", "forward", "peeky-output"])] == [
        "baseline",
        "peeky",
        "peeky-output",
    ]
    assert [v.name for v in combinations([f"{rotate}(k=2)", "reverse"])][-1] == "rotate(k=2)+reverse"
    assert Variant.parse(f"{rotate}+reverse").transform()([4, 5, 6]) == [4, 6, 5]
    assert Variant.parse(f"reverse+{rotate}").transform()([4, 5, 6]) == [5, 4, 6]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("peeki", "Did you mean 'peeky'.*Known: .*forward, .*peeky"),
        ("peeky+peeky-output", "one decoder"),
        (f"{EXTRAS}:repeat(time=2)", "Did you mean 'times='"),
        (f"{EXTRAS}:repeat(times=many)", "must be of type int"),
        (f"{ATTENTION}(score=cosine)", "Known: dot, general"),
        (f"{DECODERS}:FailsInTraining", "needs an option"),
        (f"{EXTRAS}:Atention", "Did you mean 'Attention'"),
        ("./absent.py:Thing", "cannot read the plugin file"),
        ("./idea.py", "FILE.py:name"),
    ],
)
def test_bad_names_and_options_are_explained(text, message):
    with pytest.raises(UsageError, match=message):
        Variant.parse(text)


def test_a_broken_or_clashing_package_stops_only_itself(tmp_path, trained):
    install(tmp_path, "shaky", "[s2sbench.decoders]\nbroken = shaky:Broken\npeeky-output = shaky:Other\n")
    (tmp_path / "shaky.py").write_text("raise RuntimeError('no good')")
    env = {"PYTHONPATH": str(tmp_path)}
    assert "shaky 1.0" in cli("plugins", env=env)[0]
    assert cli("translate", trained.model("reverse+peeky"), stdin=b"ab\n", env=env)[0] == "AB\n"
    assert "package shaky 1.0 does not load" in cli("run", "--plugins", "broken", status=2, env=env)[1]
    assert "each have a plugin called" in cli("run", "--plugins", "peeky-output", status=2, env=env)[1]


def test_a_stored_model_never_names_code_to_run(tmp_path):
    plugin = shutil.copy(EXTRAS, tmp_path / "idea.py")
    member = random_member(f"{plugin}:Attention")
    save_model(tmp_path / "model", member.config, member.weights)
    assert "idea.py" not in (tmp_path / "model/config.json").read_text()
    with pytest.raises(UsageError, match="Name the same file again"):
        s2sbench.load(tmp_path / "model")
    assert s2sbench.load(tmp_path / "model", plugins=[f"{plugin}:Attention"]).backend == "native"
    plugin.write_text(plugin.read_text() + "# changed\n")
    with pytest.raises(UsageError, match="has changed"):
        s2sbench.load(tmp_path / "model", plugins=[f"{plugin}:Attention"])

    config = json.loads((tmp_path / "model/config.json").read_text())
    config["variant"][0] |= {"name": f"{plugin}:Attention", "file_hash": ""}
    (tmp_path / "model/config.json").write_text(json.dumps(config))
    with pytest.raises(UsageError, match="unknown plugin"):
        s2sbench.load(tmp_path / "model")
