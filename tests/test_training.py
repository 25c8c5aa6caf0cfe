import json

import numpy as np
import pytest
import torch
from torch.nn import functional

from s2sbench.data.batches import Sentences
from s2sbench.harness.plan import make_plan
from s2sbench.model.seq2seq import build_model, count_parameters, weights_of
from s2sbench.settings import RECIPES, ModelSettings, TrainSettings, build, given
from s2sbench.store.models import ModelConfig
from s2sbench.training import trainer as trainers
from s2sbench.training.averaging import Average
from s2sbench.training.gradients import Gradients
from s2sbench.training.step import TrainingStep
from tests.support import SMALL, job_for, random_member, words


def test_the_papers_recipe():
    recipe = RECIPES["sutskever"]
    train, model = build(TrainSettings, recipe), build(ModelSettings, recipe)
    rates = [trainers.learning_rate(train, epochs) for epochs in (0, 4.99, 5, 5.49, 5.5, 7.49)]
    assert rates == pytest.approx([0.7, 0.7, 0.35, 0.35, 0.175, 0.7 / 32])
    config = ModelConfig(random_member().config.variant, model, words(160_004), words(80_004), 50)
    with torch.device("meta"):
        assert round(count_parameters(build_model(config)) / 1e6) == 384


def test_a_step_of_sgd_is_the_clipped_gradient_of_the_loss_per_sentence():
    model = random_member("peeky").module.requires_grad_(True)
    sources, targets = [[4, 5, 6], [7]], [[8], [9, 10, 11]]
    loss = 0
    for source, target in zip(sources, targets, strict=True):
        start = model.start(torch.tensor([source]), torch.tensor([len(source)]))
        loss += functional.nll_loss(
            model(torch.tensor([[2, *target]]), *start)[0][0], torch.tensor([*target, 3]), reduction="sum"
        )
    grads = torch.autograd.grad(loss / 2, list(model.parameters()))
    norm = torch.cat([grad.flatten() for grad in grads]).norm()
    for clip in (1.0, 1000.0):
        fresh = random_member("peeky").module.requires_grad_(True)
        settings = TrainSettings(optimizer="sgd", loss_per="sentence", clip=clip, train_precision="fp32")
        assert TrainingStep(Gradients(fresh, Sentences(sources), Sentences(targets), settings))(
            np.arange(2), 0.7
        ).item() == pytest.approx(loss.item())
        for before, grad, after in zip(model.parameters(), grads, fresh.parameters(), strict=True):
            torch.testing.assert_close(after, before - 0.7 * grad * min(1, clip / norm))
    assert norm > 1


def test_the_average_follows_the_latest_share_of_steps():
    weight = torch.zeros(1)
    average = Average([weight], 0.1)
    for step in range(1, 1001):
        weight.fill_(step)
        average.update(step, last_of_epoch=False)
    with average.swapped_in():
        assert weight.item() == pytest.approx(1000 / 1.1, rel=0.01)
    assert weight.item() == 1000


class Stop(Exception):
    pass


def train(job, folder, merits, stop_at=None):
    """With scripted validation scores. Returns the history, and the weights at each epoch and at the end."""

    class Interruptible(Gradients):
        def __call__(self, rows):
            if trainer.history.step == stop_at:
                raise Stop
            return super().__call__(rows)

    def validate():
        epoch = len(trainer.history.curve)
        seen[epoch] = {name: array.copy() for name, array in weights_of(stepper.model).items()}
        return {"merit": merits[epoch], "loss": 1.0}

    stepper, seen = job.stepper("cpu", Interruptible), {}
    trainer = job.trainer(stepper, folder, lambda *_: None)
    trainer.validate = validate
    return trainer.train(), seen, weights_of(stepper.model)


def test_the_best_epoch_is_kept_and_patience_stops_early(tmp_path, pairs_file):
    history, seen, final = train(job_for(pairs_file, epochs=9, patience=2), tmp_path, [1, 3, 2, 3, 9])
    assert (history.best_epoch, len(history.curve)) == (2, 4)
    np.testing.assert_equal(final, seen[1])


@pytest.mark.parametrize("stop_at", [20, 40, 75, 110])
def test_resuming_equals_not_stopping_with_dropout_and_patience(tmp_path, pairs_file, monkeypatch, stop_at):
    monkeypatch.setattr(trainers, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(trainers, "_REPORT_SECONDS", 0 if stop_at == 40 else 99)  # 0 saves at every step.
    job, merits = job_for(pairs_file, epochs=9, patience=2, dropout=0.3, layers=2), [1, 3, 2, 3, 9]
    whole, seen, final = train(job, tmp_path / "whole", merits)
    with pytest.raises(Stop):
        train(job, tmp_path / "parts", merits, stop_at)
    resumed, seen_again, final_again = train(job, tmp_path / "parts", merits)
    assert (resumed.curve, resumed.tokens, resumed.best_epoch) == (
        whole.curve,
        whole.tokens,
        whole.best_epoch,
    )
    assert stop_at < 75 or 0 not in seen_again
    np.testing.assert_equal((seen_again[3], final_again), (seen[3], final))


def test_half_epochs_and_the_tokens_that_are_counted(tmp_path, pairs_file):
    job = job_for(pairs_file, epochs=1.5, init_range=0.08, batch_size=1, max_pairs=60)
    assert max(parameter.abs().max() for parameter in job.stepper("cpu").parameters) <= 0.08
    job.run(tmp_path, "cpu", lambda *_: None)
    record = json.loads((tmp_path / "training.json").read_text())["train"]
    assert [point["epoch"] for point in record["curve"]] == pytest.approx([1, 1.5], abs=0.02)
    whole = job_for(pairs_file, epochs=2)
    assert train(whole, tmp_path, [1, 2])[0].tokens == 2 * sum(len(target) + 1 for target in whole.targets)


def test_variants_share_their_batches_and_threads_ignore_the_plan(pairs_file):
    jobs = make_plan(given(SMALL | {"train": pairs_file, "plugins": "reverse,peeky", "seeds": 3})).jobs
    assert all((job.sizes() == jobs[0].sizes()).all() for job in jobs)
    assert len({job.key for job in jobs}) == 12
    assert jobs[0].key == job_for(pairs_file).key


def test_match_parameters(pairs_file):
    plan = make_plan(
        given(SMALL | {"train": pairs_file, "plugins": "peeky", "hidden": 128, "match_parameters": True})
    )
    baseline, peeky = (count_parameters(build_model(job.config)) for job in plan.jobs)
    assert plan.jobs[1].config.settings.hidden < 128
    assert peeky == pytest.approx(baseline, rel=0.01)
