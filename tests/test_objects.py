"""Classes and functions as plugins, as a notebook defines them."""

import linecache
import os
import subprocess
import sys

import pytest

import s2sbench
from s2sbench import UsageError
from s2sbench.plugins.fingerprint import Fingerprint
from s2sbench.plugins.parsing import parse_plugins
from s2sbench.testing.subjects import ModelCache
from tests.support import SMALL, names, run, stored_weights

CELLS = [
    "import functools, torch\nfrom s2sbench import Standard",
    "SCALE, NAMES, SHIFT = 0.5, {'a', 'b', 'c'}, torch.ones(1)\nUNUSED = 1",
    "@functools.cache\ndef factor(power=1):\n    return SCALE**power + sum(0 for _ in NAMES)",
    """class Mine(Standard):
    gain = 1.0

    def forward(self, tokens, state, constants):
        features, state = super().forward(tokens, state, constants)
        return torch.mul(features, other=factor() * self.gain) + SHIFT, state
""",
]


def kernel(old="", new=""):
    """Runs the cells as IPython does, and gives their class."""
    namespace = {"__name__": "__main__"}
    for number, cell in enumerate(CELLS):
        name, cell = f"<cell-{number}>", cell.replace(old, new)
        linecache.cache[name] = len(cell), None, cell.splitlines(keepends=True), name
        exec(compile(cell, name, "exec"), namespace)
    return namespace["Mine"]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("UNUSED = 1", "UNUSED = 2", True),
        ("class Mine", "# Moved down.\n\nclass Mine", True),
        ("0.5", "0.6", False),
        ("'c'", "'d'", False),
        ("ones", "zeros", False),
        ("power=1", "power=2", False),
        ("gain = 1.0", "gain = 2.0", False),
        ("+ SHIFT", "- SHIFT", False),
        ("other=", "input=", False),
    ],
)
def test_identity_follows_the_code_and_what_it_uses(old, new, same):
    assert (Fingerprint(kernel(old, new)).digest == Fingerprint(kernel()).digest) == same


def test_identity_is_the_same_in_a_new_process():
    show = "from s2sbench.plugins.fingerprint import Fingerprint\nprint(Fingerprint(Mine).digest)"
    command, env = [sys.executable, "-c", "\n".join([*CELLS, show])], os.environ | {"PYTHONHASHSEED": "7"}
    assert subprocess.check_output(command, env=env, text=True).strip() == Fingerprint(kernel()).digest


@pytest.mark.parametrize(
    "code",
    [
        "import aide\ndef mine(ids): return ids[:: aide.STEP]",
        "def mine(ids):\n    from aide import STEP\n    return ids[::STEP]",
    ],
)
def test_identity_follows_the_users_other_modules(tmp_path, monkeypatch, code):
    (tmp_path / "aide.py").write_text("STEP = 1")
    monkeypatch.syspath_prepend(tmp_path)
    exec(code, namespace := {"__name__": "__main__"})
    before = parse_plugins(namespace["mine"])
    sys.modules["aide"].STEP = -1
    assert parse_plugins(namespace["mine"]) != before
    del sys.modules["aide"]


def test_a_notebooks_class_trains_in_workers_and_is_known_again(pairs_file, tmp_path):
    out, mine = tmp_path / "run", kernel()
    results = run(pairs_file, out, variants=[mine], epochs=0.5, executor="local", threads=1)
    before, model = stored_weights(out), results.model("Mine")
    assert "class Mine(Standard)" in "".join(path.read_text() for path in out.glob("code/*/*"))
    assert names(run(pairs_file, out, variants=[mine], epochs=0.5, threads=1)) == ["Mine"]
    assert stored_weights(out) == before

    (tmp_path / "idea.py").write_text("\n".join(CELLS))
    sources = (out / "test.source.txt").read_text("utf-8").splitlines()
    for plugin in (kernel(), mine, f"{tmp_path}/idea.py:Mine"):
        outputs = s2sbench.load(model, plugins=[plugin]).translate(sources)
        assert outputs == (model / "hypotheses.txt").read_text("utf-8").splitlines()
    assert s2sbench.load(model).translate(sources) == outputs
    with pytest.raises(UsageError, match="as a Python object"):
        s2sbench.load(model, "eager")
    with pytest.raises(UsageError, match=r"has changed.*kept its source"):
        s2sbench.evaluate(out, plugins=[kernel("0.5", "0.6")], executor="inline")
    mine.gain = 2.0
    with pytest.raises(UsageError, match="Give it again"):
        s2sbench.run(config=out / "settings.toml", out=out)


def test_the_fixtures_take_objects_and_a_built_ins_class_is_that_built_in(pairs_file, tmp_path):
    def flip(ids):
        return ids[::-1]

    subject = ModelCache(tmp_path)([flip, s2sbench.Peeky], **SMALL | {"epochs": 0.1}, train=pairs_file)
    variant = subject.member.config.variant
    assert (variant.name, variant.decoder.built_in) == ("flip+peeky", True)
