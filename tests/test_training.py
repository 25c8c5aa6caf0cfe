import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from s2sbench import UsageError
from s2sbench.data.batches import Sentences, pieces
from s2sbench.executors.base import Hardware, ignore
from s2sbench.experiment.planning import make_plan
from s2sbench.models.seq2seq import build_model, count_parameters, weights_of
from s2sbench.settings import RECIPES, ModelSettings, TrainSettings, build
from s2sbench.settings import given as checked
from s2sbench.store.models import ModelConfig
from s2sbench.training import trainer as trainers
from s2sbench.training.averaging import Average
from s2sbench.training.divergence import DivergedError
from s2sbench.training.gradients import Gradients
from s2sbench.training.schedule import Schedule
from s2sbench.training.step import TrainingStep
from tests.support import DECODERS, SMALL, job_for, plan_for, random_member, random_sources, words


def test_the_papers_recipe():
    recipe = RECIPES["sutskever"]
    train, model = build(TrainSettings, recipe), build(ModelSettings, recipe)
    rates = [Schedule(train, 100 * 128).rate(step) for step in (0, 499, 500, 549, 550, 749)]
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
        seen[epoch] = {name: array.copy() for name, array in weights_of(step.model).items()}
        return {"merit": merits[epoch], "loss": 1.0, "exact_match": 0.0}

    step, seen = job.training_step("cpu", Interruptible), {}
    trainer = job.trainer(step, folder, ignore)
    trainer.validate, trainer.points = validate, 1
    return trainer.train(), seen, weights_of(step.model)


def test_the_best_epoch_is_kept_and_patience_stops_early(tmp_path, pairs_file):
    history, seen, final = train(job_for(pairs_file, epochs=9, patience=2), tmp_path, [1, 3, 2, 3, 9])
    assert (history.curve[history.best]["epoch"], len(history.curve)) == (2, 4)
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
    assert (resumed.curve, resumed.tokens, resumed.best) == (
        whole.curve,
        whole.tokens,
        whole.best,
    )
    assert stop_at < 75 or 0 not in seen_again
    np.testing.assert_equal((seen_again[3], final_again), (seen[3], final))


def test_half_epochs_and_the_tokens_that_are_counted(tmp_path, pairs_file):
    job = job_for(pairs_file, epochs=1.5, init_range=0.08, batch_size=1, max_pairs=60)
    assert max(parameter.abs().max() for parameter in job.training_step("cpu").parameters) <= 0.08
    job.run(tmp_path, "cpu", ignore)
    record = json.loads((tmp_path / "training.json").read_text())["train"]
    assert [point["epoch"] for point in record["curve"]][-1:] == pytest.approx([1.5], abs=0.02)
    assert len(record["curve"]) >= 20
    assert record["best_epoch"] in (1, record["curve"][-1]["epoch"])
    whole = job_for(pairs_file, epochs=2)
    assert train(whole, tmp_path, [1, 2])[0].tokens == 2 * sum(len(target) + 1 for target in whole.targets)


def test_variants_meet_the_same_batches_in_the_same_order(pairs_file, tmp_path):
    def batches_of(job):
        class Watched(Gradients):
            def __call__(self, rows):
                met.append(rows.tolist())
                return super().__call__(rows)

        met = []
        job.trainer(job.training_step("cpu", Watched), tmp_path / job.key, ignore).train()
        return met

    shortens = tmp_path / "idea.py"
    shortens.write_text("def first(ids): return ids[:1]")
    plan = plan_for(pairs_file, variants=f"baseline,{shortens}:first+peeky+hidden=20", max_pairs=100)
    baseline, other = (planned.job for planned in plan.rows)
    assert batches_of(baseline) == batches_of(other) != batches_of(replace(baseline, seed=1))


def test_a_jobs_threads_follow_its_model_and_ignore_the_plan(pairs_file):
    def threads(**settings):
        hardware = Hardware("cpu", bf16=False, cores=16)
        plan = make_plan(checked(SMALL | {"train": pairs_file} | settings), hardware)
        return {planned.job.threads for planned in plan.rows}

    assert threads() == threads(plugins="reverse,peeky", seeds=9) == {1}
    assert threads(hidden=600) == threads(hidden=600, plugins="reverse,peeky", seeds=9) == {3}


def test_match_parameters(pairs_file):
    rows = plan_for(pairs_file, plugins="peeky", hidden=128, match_parameters=True).rows
    baseline, peeky = (count_parameters(build_model(planned.job.config)) for planned in rows)
    assert rows[1].job.config.settings.hidden < 128
    assert peeky == pytest.approx(baseline, rel=0.01)


def test_the_linear_schedule_warms_up_and_falls_to_zero():
    schedule = Schedule(TrainSettings(epochs=10, batch_size=1, learning_rate=2, schedule="linear"), 100)
    assert [schedule.rate(step) for step in (0, 14, 29, 500, 750, 999)] == pytest.approx(
        [2 / 30, 1, 2, 2, 1, 0.004]
    )


@given(st.integers(1, 400), st.floats(0.01, 45))
def test_a_curve_has_twenty_points_and_each_epochs_end(per_epoch, epochs):
    schedule = Schedule(TrainSettings(epochs=epochs, batch_size=1), per_epoch)
    stops = schedule.validations(20)
    assert {*range(per_epoch, schedule.steps, per_epoch), schedule.steps} <= set(stops)
    assert min(20, schedule.steps) <= len(stops) <= max(42, epochs + 1)
    assert (stops[0] > 0, stops[-1]) == (True, schedule.steps)


def test_validating_more_often_changes_no_weight(pairs_file, tmp_path):
    job, found = job_for(pairs_file, dropout=0.3, max_pairs=200), []
    for points in (1, 20):
        trainer = job.trainer(job.training_step("cpu"), tmp_path / str(points), ignore)
        trainer.points = points
        trainer.train()
        found.append(weights_of(trainer.step.model))
    np.testing.assert_equal(*found)


def test_one_long_pair_does_not_widen_its_batch(monkeypatch):
    sources = Sentences([[4] * 2000, *random_sources(127)])
    targets = Sentences([[5] * 2000, *([5, 6, 7][: i % 4] for i in range(127))])
    parts = pieces(np.arange(128), sources, targets)
    assert sorted(np.concatenate(parts)) == list(range(128))
    assert sum(len(rows) * sources.lengths[rows].max() for rows in parts) < 10_000  # Of 256,000.

    grads = []
    for most in (1 << 30, 40):
        monkeypatch.setattr("s2sbench.data.batches._PADDED_TOKENS", most)
        model = random_member("peeky").module.requires_grad_(True)
        loss = Gradients(model, sources, targets, TrainSettings(train_precision="fp32"))(np.arange(1, 30))
        grads.append([loss, *(parameter.grad for parameter in model.parameters())])
    torch.testing.assert_close(*grads)


def test_init_range_leaves_norms_as_they_start(pairs_file):
    decoder = build_model(job_for(pairs_file, variants=f"{DECODERS}:Normed", init_range=0.08).config).decoder
    assert (decoder.norm.weight.unique().tolist(), decoder.norm.bias.unique().tolist()) == ([1], [0])
    assert 0.07 < decoder.embedding.weight.abs().max() <= 0.08


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"variants": f"{DECODERS}:FailsInTraining(how=nan)"},
            r"step 1, .*decoder.fc.bias .*since decoder gives NaN",
        ),
        ({"variants": f"{DECODERS}:FailsInTraining(how=root)"}, r"step 1, .*decoder.fc.bias .*a derivative"),
        (
            {"learning_rate": 1e30, "optimizer": "sgd", "weight_decay": 1},
            r"step \d, where .* lower --learning-rate",
        ),
    ],
)
def test_divergence_names_its_step_and_its_cause(pairs_file, tmp_path, settings, message):
    with pytest.raises(DivergedError, match=message):
        job_for(pairs_file, **settings).run(tmp_path, "cpu", ignore)


def test_a_stored_model_must_get_its_validation_loss_back(pairs_file, tmp_path):
    job = job_for(pairs_file, variants=f"{DECODERS}:LosesWhatItLearnt")
    with pytest.raises(UsageError, match="outside its parameters and buffers"):
        job.run(tmp_path, "cpu", ignore)
    assert not job.is_done(tmp_path)


def test_a_job_refuses_to_run_on_other_toolkit_code(pairs_file, tmp_path):
    with pytest.raises(UsageError, match="own code differs"):
        replace(job_for(pairs_file), toolkit="other").run(tmp_path, "cpu", ignore)


def test_a_large_validation_split_is_thinned_by_source(pairs_file):
    valid = [(f"{i}", target) for target in ("1", "2") for i in range(9000)]
    job = job_for(pairs_file)
    references = replace(job, valid=valid).references()
    assert (len(references.sources), references.sources[0]) == (3000, "0")
    assert int(references.sources[-1]) > 8990
    assert all(list(targets) == ["1", "2"] for targets in references.targets)
    assert len(job.references().sources) == len(dict(job.valid))
