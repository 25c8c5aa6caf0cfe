"""Small models, small data, and a way to call the command line."""

import os
import random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch

import s2sbench
from s2sbench.data.tokenizers import Tokenizer
from s2sbench.data.vocabulary import EOS, Vocabulary
from s2sbench.decoding.loading import make_translator
from s2sbench.decoding.members import Member
from s2sbench.executors.base import Hardware
from s2sbench.experiment.planning import make_plan
from s2sbench.models.seq2seq import build_model, weights_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings, given
from s2sbench.store.models import ModelConfig

ROOT = Path(__file__).parents[1]
EXTRAS = ROOT / "examples/s2sbench-extras/s2sbench_extras.py"
ATTENTION = f"{EXTRAS}:Attention"
DECODERS = ROOT / "tests/decoders.py"
PARTS = ROOT / "tests/parts.py"
BUILT_IN = ["standard", "peeky", "peeky-output"]
SMALL = {
    "embed": 12,
    "hidden": 32,
    "epochs": 2,
    "seeds": 1,
    "batch_size": 16,
    "learning_rate": 0.01,
    "device": "cpu",
    "executor": "inline",  # Workers take seconds to start.
}
COMMAND = [sys.executable, "-m", "s2sbench"]


def words(count):
    return Vocabulary(Tokenizer(), [f"w{i}" for i in range(4, count)])


def random_member(
    variant="standard", vocabulary=12, embed=7, hidden=9, layers=1, cell="lstm", seed=0, gain=8.0
):
    """`gain` sharpens the distributions, as training does; EOS is made likely enough to end outputs."""
    settings = ModelSettings(embed=embed, hidden=hidden, layers=layers, cell=cell)
    config = ModelConfig(Variant.parse(variant), settings, words(20), words(vocabulary), max_len=8)
    torch.manual_seed(seed)
    model = build_model(config).eval().requires_grad_(False)
    if isinstance(model.decoder.fc, torch.nn.Linear):
        model.decoder.fc.weight *= gain
        if model.decoder.fc.bias is not None:
            model.decoder.fc.bias -= 1.5 * torch.arange(1, vocabulary + 1).log() * (vocabulary > 100)
            model.decoder.fc.bias[EOS] += 0.5
    return Member(config, weights_of(model), config.variant.transform(), model)


def harden(weights, kind):
    """Makes weights hard to screen. Some kinds assume 2,000 words and 96 cells."""
    rng, fc = np.random.default_rng(0), weights["decoder.fc.weight"]
    if kind == "untrained":
        weights["decoder.fc.bias"][:] = 0
        fc /= 14
    if kind == "outlier weights":
        fc[rng.integers(len(fc), size=30), rng.integers(fc.shape[1], size=30)] *= 300
    if kind == "extreme signs":  # Every rounded weight is ±127, and every feature near ±1.
        fc[:] = np.sign(fc) * 0.2
        weights["decoder.lstm.bias_ih_l0"][:] = (
            np.repeat([30, 30, 30, 30], 96) * np.r_[[1] * 192, [1, -1] * 48, [1] * 96]
        )
    if kind == "twins":
        fc[1000:] = fc[:1000] * (1 + 1e-3)
        weights["decoder.fc.bias"][1000:] = weights["decoder.fc.bias"][:1000]
    if kind == "alike rare words":  # As after little training. Their rounding errors are alike too.
        fc[200:1000] = fc[200] + fc[200:1000] / 20
        fc[1000:] = fc[1000] + fc[1000:] / 20
    if kind == "chaotic":
        weights["decoder.lstm.weight_hh_l0"] *= 40


def translator(*members, backend="auto", precision="fp32", threads=1, device="cpu"):
    """At exactly this precision, whatever screening would make of the model."""
    result = make_translator(members, backend, device, precision, threads)
    if device == "cpu":
        result.precision = precision
    return result


def random_sources(count, seed=0, longest=7):
    rng = random.Random(seed)
    return [[rng.randrange(4, 20) for _ in range(rng.randint(0, longest))] for _ in range(count)]


def write_pairs(path, count=600, seed=0):
    """A task that a tiny model learns in seconds: the same words in capitals."""
    rng = random.Random(seed)
    sources = [
        " ".join(rng.choices(["ab", "cd", "ef", "gh", "ij", "kl", "mé"], k=rng.randint(1, 4)))
        for _ in range(count)
    ]
    path.write_text("".join(f"{source}\t{source.upper()}\n" for source in sources), encoding="utf-8")
    return path


def plan_for(pairs_file, **settings):
    return make_plan(given(SMALL | {"train": pairs_file} | settings), Hardware.here("cpu", None))


def job_for(pairs_file, **settings):
    return plan_for(pairs_file, **settings).rows[0].job


def run(pairs_file, out, **settings):
    return s2sbench.run(**SMALL | {"train": pairs_file, "out": out, "quiet": True} | settings)


def names(results):
    return [variant["name"] for variant in results["variants"]]


def stored_weights(folder):
    """Each model's bytes, and when they were written."""
    paths = folder.rglob("model.safetensors")
    return {
        str(path.parent.relative_to(folder)): (path.read_bytes(), path.stat().st_mtime_ns) for path in paths
    }


def outcome(folder):
    """All of a run that does not depend on the clock."""
    return [
        (
            variant["tuning"],
            seed["metrics"],
            seed["train"]["curve"],
            stored_weights(folder / seed["model"])["."][0],
        )
        for variant in s2sbench.Results.read(folder)["variants"]
        for seed in variant["seeds"]
    ]


def install(folder, package, entry_points):
    """What pip would leave, for a process with `folder` on its path."""
    info = folder / f"{package}-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(entry_points)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def flags(settings):
    return [
        str(part)
        for name, value in settings.items()
        if value is not None
        for part in (f"--{name.replace('_', '-')}", value)
    ]


def cli(*arguments, stdin=b"", status=0, env=None, cwd=None):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        env=os.environ | {"COLUMNS": "80", "PYTHONUTF8": "1"} | (env or {}),
        cwd=cwd,
        timeout=600,
    )
    out, err = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, out + err
    assert status != 2 or "Traceback" not in err
    return out, err
