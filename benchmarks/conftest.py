from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

ATTENTION = f"{Path(__file__).parents[1]}/examples/s2sbench-extras/s2sbench_extras.py:Attention"
MODELS = {
    "addition": ("reverse+peeky", {"task": "addition"}),
    "tatoeba": ("baseline", {"task": "tatoeba-fra"}),
    "tatoeba-peeky": ("peeky", {"task": "tatoeba-fra"}),
    "tatoeba-attention": (ATTENTION, {"task": "tatoeba-fra"}),
    "tatoeba-bahdanau": ("bidirectional+bahdanau", {"task": "tatoeba-fra"}),
    "tatoeba-transformer": ("transformer", {"task": "tatoeba-fra"}),
    "cmudict": ("reverse", {"task": "cmudict"}),
}
_LINES: list[str] = []


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--model", action="append", help="A model directory inside a run, instead of the usual ones."
    )
    parser.addoption("--peer", action="append", help="Race only this peer of decoding, such as onnx.")
    parser.addoption("--sentences", type=int, help="How many to decode, instead of the usual number.")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "subject" in metafunc.fixturenames:
        metafunc.parametrize(
            "subject", metafunc.config.getoption("--model") or MODELS, indirect=True, scope="session"
        )


@pytest.fixture(scope="session")
def subject(request: pytest.FixtureRequest, s2s_model: Any, s2s_open: Any) -> Any:
    if request.param not in MODELS:
        return s2s_open(request.param, plugins=[ATTENTION])
    variant, settings = MODELS[request.param]
    return s2s_model(variant, **settings, no_tune=True, device="cpu")


@pytest.fixture
def say(request: pytest.FixtureRequest) -> Callable[[str], None]:
    """Adds a line to the closing summary."""
    return lambda text: _LINES.append(f"{request.node.name}: {text}")


def pytest_terminal_summary(terminalreporter: Any) -> None:
    terminalreporter.section("ratios, from contenders that took turns")
    for line in _LINES:
        terminalreporter.line(line)
