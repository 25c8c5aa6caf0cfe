"""Training on a GPU, or on a stand-in for one."""

import gc

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from s2sbench.data.batches import Sentences
from s2sbench.decoding.loading import make_translator
from s2sbench.decoding.members import Member
from s2sbench.graphs.capture import capture
from s2sbench.models.seq2seq import build_model, weights_of
from s2sbench.plugins.variant import Variant
from s2sbench.settings import ModelSettings, TrainSettings
from s2sbench.store.models import ModelConfig
from s2sbench.training.captured import CapturedGradients
from s2sbench.training.gradients import Gradients
from tests import gpu
from tests.gpu import GRAPH_DECODERS
from tests.support import ATTENTION, DECODERS, job_for, random_sources, words, write_pairs

card, device = gpu.card, gpu.device  # Fixtures.
PLAIN = f"{GRAPH_DECODERS}:Plain"
SOURCES = [[4, *ids] for ids in random_sources(40, longest=8)]
TARGETS = [[i % 8 + 4 for i in ids] for ids in random_sources(40, 1)]
BATCHES = np.split(np.arange(40), [16, 29]) * 5
SELDOM = ["random", "numpy", "own_random", "own_numpy", "iterator", "closure", "nested", "class", "global"]


def config_of(variant, vocabulary=12, **sizes):
    settings = ModelSettings(**{"embed": 7, "hidden": 9, "layers": 1, "cell": "lstm", "dropout": 0.0} | sizes)
    return ModelConfig(Variant.parse(variant), settings, words(20), words(vocabulary), max_len=8)


def start(kind, config, device="cpu", sources=SOURCES, precision="fp32"):
    torch.manual_seed(0)
    settings = TrainSettings(batch_size=16, train_precision=precision, loss_per="token")
    return kind(build_model(config).to(device), Sentences(sources), Sentences(TARGETS), settings)


def descend(gradients, batches=BATCHES, between=lambda gradients, step: None):
    """Each step's loss and gradients, then the last weights. It changes `grad` in place, as clipping does."""
    history = []
    for step, rows in enumerate(batches):
        between(gradients, step)
        loss = gradients(rows)
        history.append(
            [loss, *(p.grad.clone() if p.grad is not None else None for p in gradients.parameters)]
        )
        for parameter in gradients.parameters:
            if parameter.grad is not None:
                parameter.data -= parameter.grad.mul_(0.3)
    return history, gradients.model.state_dict()


def assert_learns_plainly(config, device="cpu", sources=SOURCES, **course):
    """Returns the note."""
    expected = descend(start(Gradients, config, device, sources), **course)
    found = descend(gradients := start(CapturedGradients, config, device, sources), **course)
    tolerance = 1e-6 if device == "cpu" else 1e-3  # cuDNN trains in TF32.
    torch.testing.assert_close(found, expected, rtol=10 * tolerance, atol=tolerance)
    return gradients.note


def validate(gradients, step):
    if step % 6 == 5:
        gradients.model.eval()
        gradients.model.train()
        gradients.recheck()


@pytest.mark.parametrize(
    "config",
    [
        config_of("standard", cell="gru", layers=2),
        config_of("peeky", 1200),
        config_of(ATTENTION, 2000),
        config_of(f"{DECODERS}:Tied"),
        config_of(f"{DECODERS}:Spare"),
        config_of(f"{GRAPH_DECODERS}:MasksWithInfinity"),
        config_of(f"{GRAPH_DECODERS}:NinePositions"),
    ],
    ids=lambda config: config.variant.name,
)
def test_steps_of_fixed_shapes_learn_as_plain_ones_do(device, config):
    assert assert_learns_plainly(config, device, between=validate) == ""


@pytest.mark.parametrize(
    ("plugin", "reason"),
    [
        ("Counts", "model.decoder.calls changes"),
        *((f"Seldom(by={by})", "changes between steps") for by in SELDOM),
        ("AnnealsByEpoch", "model.decoder.gain changes"),
        ("KeepsAMean", "model.decoder.mean changes"),
        ("ShrinksItsWeights", "model.decoder.fc.weight's value changes"),
        ("CentresInTraining", "padded batch"),
        ("ReadsBack", "synchronizing"),
    ],
)
def test_a_plugin_that_a_graph_would_change_trains_plainly_and_says_so(device, plugin, reason):
    note = assert_learns_plainly(config_of(f"{GRAPH_DECODERS}:{plugin}"), device, between=validate)
    assert "trained without CUDA graphs" in note
    assert reason in note


@pytest.mark.parametrize(
    ("fault", "when", "reason"),
    [
        ("skip", 0, "differed"),
        ("skip", 11, "differed"),
        ("raise", 0, "launch failure"),
        ("raise", 9, "launch failure"),
        ("spoil", 0, "during capture"),
    ],
)
def test_no_step_is_lost_to_a_graph_that_goes_wrong(card, fault, when, reason):
    def between(gradients, step):
        validate(gradients, step)
        if step == when:
            card.fault = fault

    assert reason in assert_learns_plainly(config_of("peeky"), between=between)


def test_weights_that_move_are_noticed(device):
    def move(gradients, step):
        if step == 9:
            gradients.model.to(device)
            gradients.recheck()

    assert "lstm.weight_ih_l0 changes" in assert_learns_plainly(config_of("peeky"), device, between=move)


@pytest.mark.parametrize("backend", ["auto", "eager", "torchscript"])
def test_decoding_with_a_model_in_training_moves_nothing(device, backend):
    config = config_of(ATTENTION)

    def translate(gradients, step):
        if step == 7:
            model = gradients.model.eval()
            before = [parameter.data_ptr() for parameter in model.parameters()]
            member = Member(config, weights_of(model), config.variant.transform(), model)
            make_translator([member], backend, device, "fp32", 1).search(SOURCES, beam=1)
            assert [parameter.data_ptr() for parameter in model.train().parameters()] == before
            gradients.recheck()

    assert assert_learns_plainly(config, device, between=translate) == ""


@pytest.mark.parametrize("precision", ["fp32", "bf16"])
def test_with_dropout_checks_do_not_change_what_is_learnt(card, precision):
    config = config_of("peeky", 1200, dropout=0.3, layers=2)
    seldom, always = (start(CapturedGradients, config, precision=precision) for _ in range(2))
    expected = descend(seldom)
    torch.manual_seed(0)
    build_model(config)  # Leaves the random state as `start` does.
    found = descend(always, between=lambda gradients, _: gradients.recheck())
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
    assert seldom.note == always.note == ""


def test_each_replay_draws_new_dropout_masks(device):
    gradients = start(CapturedGradients, config_of("peeky", dropout=0.3, layers=2), device)
    assert len({gradients(BATCHES[0]).item() for _ in range(6)}) == 6
    assert gradients.note == ""


def test_after_two_steps_of_a_shape_no_python_of_the_models_runs(device, monkeypatch):
    gradients = start(CapturedGradients, config_of("peeky"), device)
    losses = [gradients(BATCHES[0]).item() for _ in range(2)]
    monkeypatch.setattr(gradients.objective, "forward", None)
    assert gradients(BATCHES[0]).item() == pytest.approx(losses[0], rel=1e-3)


def test_a_batch_that_is_cut_runs_plainly_between_graphs(card):
    sources, batches = [[5] * 1100, *SOURCES[1:]], [BATCHES[1]] * 3 + [BATCHES[0], BATCHES[1]]
    assert assert_learns_plainly(config_of("peeky"), sources=sources, batches=batches) == ""
    assert card.replays == 3


def test_a_job_stores_the_model_that_plain_steps_give(tmp_path, request):
    pairs = write_pairs(tmp_path / "pairs.tsv", 150)
    settings = {"optimizer": "adam", "epochs": 3, "dropout": 0.0, "train_precision": "fp32", "metric": "bleu"}
    job = job_for(pairs, variants=[PLAIN], **settings)
    job.run(tmp_path / "plain", "cpu", lambda *_: None)
    card = request.getfixturevalue("card")
    job.run(tmp_path / "graphs", "cpu", lambda *_: None)
    found, expected = (load_file(tmp_path / name / "model.safetensors") for name in ("graphs", "plain"))
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    assert "without CUDA graphs" not in (tmp_path / "graphs/training.json").read_text()
    assert card.replays > 10


def test_a_devices_graphs_share_a_pool_and_a_stream_of_their_own(card):
    first, second, other = (capture(lambda: None, torch.device("cpu", index)) for index in (0, 0, 1))
    assert (first.pool, first.stream) == (second.pool, second.stream)
    assert other.pool is not first.pool
    assert other.stream is not first.stream


def test_no_garbage_is_collected_during_a_capture(card):
    collecting = []
    capture(lambda: collecting.append(gc.isenabled()), torch.device("cpu"))
    assert collecting == [False]
    assert gc.isenabled()


def test_a_spoilt_capture_leaves_its_pool_behind(card):
    before = capture(lambda: None, torch.device("cpu"))
    card.fault = "spoil"
    with pytest.raises(RuntimeError, match="during capture"):
        capture(lambda: None, torch.device("cpu"))
    assert capture(lambda: None, torch.device("cpu")).pool is not before.pool
