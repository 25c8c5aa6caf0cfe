"""A run that is stopped at any point, tuning included, ends as an uninterrupted one."""

import os
import random
import resource
import signal
import subprocess
import time

import pytest

from tests.support import COMMAND, SMALL, cli, flags, outcome

INTERRUPTIBLE = SMALL | {"epochs": 3, "dropout": 0.2, "layers": 2, "plugins": "reverse"}
INTERRUPTIBLE |= {"learning_rate": None, "executor": "local"}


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
