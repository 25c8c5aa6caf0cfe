"""A plugin author's suite. Models are trained once, and then come from pytest's cache."""

import pytest

SETTINGS = {"task": "dates", "max_pairs": 8000, "epochs": 5, "learning_rate": 0.005}


@pytest.mark.parametrize("beam", [1, 5])
def test_decoding(s2s_model, s2s_benchmark, beam):
    measured = s2s_benchmark.decode(s2s_model("attention", **SETTINGS), beam=beam)
    assert measured.backend == "native"
    assert measured.metrics["exact_match"] > 0.8
    assert measured.flops["decoder_per_token"] < 400_000


def test_training(s2s_model, s2s_benchmark):
    measured = s2s_benchmark.train(s2s_model("attention", **SETTINGS), steps=5)
    assert measured.metrics["token_accuracy"] > 0.95
