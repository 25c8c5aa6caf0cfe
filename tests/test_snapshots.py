"""A model is trained, scored and loaded by one version of its plugin's code, helpers included."""

import re
import sys

import pytest

import s2sbench
from s2sbench import UsageError
from s2sbench.experiment import run as running
from s2sbench.plugins import registry
from s2sbench.plugins.parsing import parse_plugin
from tests.support import cli, install, run, stored_weights

KEEP, FLIP = "def change(ids): return ids[::+1]\n", "def change(ids): return ids[::-1]\n"


@pytest.fixture(autouse=True)
def own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    registry.installed.cache_clear()
    for name in [name for name in sys.modules if name.startswith(("helper", "kit"))]:
        del sys.modules[name]


def write(folder, contents):
    for name, text in contents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


WAYS_TO_IMPORT = {
    "a sibling": ("from helper import change as mine", "helper.py"),
    "inside a function": ("def mine(ids):\n    import helper\n    return helper.change(ids)", "helper.py"),
    "a folder": ("from kit.deep.helper import change as mine", "kit/deep/helper.py"),
    "through sys.path": (
        "import sys\nsys.path.insert(0, LIB)\nfrom helper import change as mine",
        "lib/helper.py",
    ),
    "by a computed name": (
        "import importlib, sys\nsys.path.insert(0, LIB)\n"
        "mine = importlib.import_module('help' + 'er').change",
        "lib/helper.py",
    ),
}


@pytest.mark.parametrize("way", WAYS_TO_IMPORT)
def test_an_edit_to_a_helper_makes_another_plugin(tmp_path, way):
    code, helper = WAYS_TO_IMPORT[way]
    write(tmp_path, {"idea.py": code.replace("LIB", repr(str(tmp_path / "lib"))), helper: KEEP})
    old = parse_plugin(f"{tmp_path}/idea.py:mine")
    assert parse_plugin(f"{tmp_path}/idea.py:mine") == old
    write(tmp_path, {helper: FLIP})  # Of the same size, within the same second.
    new = parse_plugin(f"{tmp_path}/idea.py:mine")
    assert new != old
    assert [plugin.code()([4, 5]) for plugin in (new, old, new)] == [[5, 4], [4, 5], [5, 4]]


def test_a_run_keeps_the_code_that_it_used_and_says_how_to_load_with_it(pairs_file, tmp_path):
    write(tmp_path, {"idea.py": "from helper import change as mine", "helper.py": FLIP})
    name, out = f"{tmp_path}/idea.py:mine", tmp_path / "run"
    first = run(pairs_file, out, variants=name, executor="local")
    write(tmp_path, {"helper.py": KEEP})
    for attempt in (
        lambda: s2sbench.evaluate(out, plugins=[name]),
        lambda: s2sbench.load(first.model("mine"), plugins=[name]),
    ):
        with pytest.raises(UsageError, match="has changed") as refusal:
            attempt()
    kept = re.search(r"--plugins (\S+)$", str(refusal.value))[1]
    outputs = cli(
        "translate", first.model("mine"), "--plugins", kept, stdin=(out / "test.source.txt").read_bytes()
    )[0]
    assert outputs == (first.model("mine") / "hypotheses.txt").read_text("utf-8")

    before = stored_weights(out)
    assert run(pairs_file, out, variants=name).model("mine") != first.model("mine")
    assert before.items() < stored_weights(out).items()


def test_an_edit_during_a_run_does_not_reach_it(pairs_file, tmp_path, monkeypatch):
    def edit_and_train(*arguments, train=running.tune_and_train):
        write(tmp_path, {"helper.py": KEEP})
        return train(*arguments)

    write(tmp_path, {"idea.py": WAYS_TO_IMPORT["inside a function"][0], "helper.py": FLIP})
    monkeypatch.setattr(running, "tune_and_train", edit_and_train)
    results = run(pairs_file, tmp_path / "run", variants=f"reverse,{tmp_path}/idea.py:mine", executor="local")
    assert results.variant("mine")["metrics"] == results.variant("reverse")["metrics"]


def test_a_package_edited_between_two_runs_of_one_process(pairs_file, tmp_path):
    site, out = tmp_path / "site-packages", tmp_path / "run"
    write(site, {"kit/__init__.py": "", "kit/api.py": "from .helper import change", "kit/helper.py": KEEP})
    install(site, "kit", "[s2sbench.transforms]\nmine = kit.api:change\n")
    sys.path.insert(0, str(site))
    registry.installed.cache_clear()
    __import__("kit.api")
    first = run(pairs_file, out, variants="baseline,reverse,mine")
    write(site, {"kit/helper.py": FLIP})
    second = run(pairs_file, out, variants="baseline,reverse,mine")
    assert first.variant("mine")["metrics"] == first.variant("baseline")["metrics"]
    assert (
        second.variant("mine")["metrics"]
        == second.variant("reverse")["metrics"]
        != first.variant("mine")["metrics"]
    )

    refusal = cli("translate", first.model("mine"), status=2, env={"PYTHONPATH": str(site)})[1]
    kept = re.search(r"PYTHONPATH=(\S+)", refusal)[1]
    assert cli("translate", first.model("mine"), stdin=b"ab\n", env={"PYTHONPATH": f"{kept}:{site}"})[0]


def test_a_sibling_never_hides_a_library(tmp_path):
    write(tmp_path, {"idea.py": "import random, rich\ndef mine(ids): return [rich.__name__, random.seed]"})
    write(tmp_path, {"random.py": "1 / 0", "rich.py": "1 / 0"})
    assert parse_plugin(f"{tmp_path}/idea.py:mine").code()([])[0] == "rich"
