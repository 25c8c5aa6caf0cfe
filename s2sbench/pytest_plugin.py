"""Fixtures for pytest-benchmark. Nothing heavy is imported until a test asks for one."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from s2sbench.testing.fixtures import Benchmark, Measurement
    from s2sbench.testing.subjects import Subject

_MEASURED = pytest.StashKey[list[tuple[str, "Measurement"]]]()


@pytest.fixture(scope="session")
def s2s_model(
    pytestconfig: pytest.Config, tmp_path_factory: pytest.TempPathFactory
) -> Callable[..., "Subject"]:
    """`s2s_model(variant, **settings)` trains a model, or finds it in pytest's cache."""
    from s2sbench.testing.subjects import ModelCache

    cache = getattr(pytestconfig, "cache", None)
    return ModelCache(cache.mkdir("s2sbench") if cache else tmp_path_factory.mktemp("s2sbench"))


@pytest.fixture(scope="session")
def s2s_open() -> Callable[..., "Subject"]:
    """`s2s_open(path, test=FILE)` opens a model directory or an export, with pairs to measure it on."""
    from s2sbench.testing.subjects import open_subject

    return open_subject


@pytest.fixture
def s2s_benchmark(request: pytest.FixtureRequest, benchmark: Any) -> "Benchmark":
    """`.decode(model)` and `.train(model)` time it with pytest-benchmark, and return a Measurement."""
    from s2sbench.testing.fixtures import Benchmark

    measured = request.config.stash.setdefault(_MEASURED, [])
    return Benchmark(benchmark, lambda measurement: measured.append((request.node.name, measurement)))


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if measured := config.stash.get(_MEASURED, None):
        from s2sbench.testing.fixtures import summary

        terminalreporter.section("s2sbench")
        terminalreporter.write(summary(measured))
