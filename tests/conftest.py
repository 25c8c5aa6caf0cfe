import os

import pytest
from hypothesis import settings

import s2sbench
from s2sbench import _core
from s2sbench.measure import timing
from tests import support

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
pytest_plugins = ["pytester"]


@pytest.fixture(params=_core.instruction_sets())
def isa(request, monkeypatch):
    monkeypatch.setenv("S2SBENCH_ISA", request.param)
    return request.param


@pytest.fixture(autouse=True, scope="session")
def hurried_timing():
    """No test asserts on a speed, so timing in this process need not be steady."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(timing, "_SHORTEST_TURN", 1e-9)
        patch.setattr(timing, "_SETTLE", 0)
        yield


@pytest.fixture
def public_data():
    if not os.environ.get("S2SBENCH_DATA"):
        pytest.skip("needs the public data sets in $S2SBENCH_DATA")


@pytest.fixture(scope="session")
def pairs_file(tmp_path_factory):
    return support.write_pairs(tmp_path_factory.mktemp("data") / "copy.tsv")


@pytest.fixture(scope="session")
def trained(tmp_path_factory, pairs_file):
    """A small run that tests read, and never change."""
    return s2sbench.run(
        **support.SMALL | {"epochs": 12, "seeds": 2, "executor": "local"},
        train=pairs_file,
        plugins=["reverse", "peeky"],
        beam=[3, 1],
        ensemble=True,
        out=tmp_path_factory.mktemp("runs") / "run",
        quiet=True,
    )
