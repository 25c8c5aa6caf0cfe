"""`--init-from`."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest

import s2sbench
from s2sbench import UsageError
from s2sbench.models.seq2seq import weights_of
from s2sbench.store.models import read_config, read_weights, save_model
from tests.support import job_for, names, plan_for, run


@pytest.fixture(scope="module")
def first(pairs_file, tmp_path_factory):
    return run(pairs_file, tmp_path_factory.mktemp("first"), variants="reverse", epochs=4)


def test_it_continues_with_the_models_own_parts_sizes_and_data(first, tmp_path):
    settings = {"epochs": 0.2, "seeds": 1, "learning_rate": 1e-7, "executor": "inline", "quiet": True}
    again = s2sbench.run(init_from=first.model("reverse"), out=tmp_path, **settings)
    assert (names(again), again["data"]["hashes"]) == (["reverse"], first["data"]["hashes"])
    before, after = (results.variants[0]["seeds"][0]["train"]["curve"] for results in (first, again))
    assert [after[0]["loss"], after[-1]["loss"]] == pytest.approx([before[-1]["loss"]] * 2, rel=1e-2)


def test_new_tokens_are_added_and_the_rates_are_a_fresh_models(first, pairs_file, tmp_path):
    (tmp_path / "more.tsv").write_text(
        pairs_file.read_text("utf-8").replace("ab", "zz").replace("AB", "ZZ"), "utf-8"
    )
    model = first.model("reverse")
    job, stored = job_for(tmp_path / "more.tsv", init_from=model), read_config(model)
    assert job.config.target.tokens == [*stored.target.tokens, "ZZ"]
    step = job.training_step("cpu")
    weights = weights_of(step.model)
    assert all(
        np.array_equal(weights[name][: len(old)], old) for name, old in read_weights(model, stored).items()
    )
    steps = step, replace(job, initial=None).training_step("cpu")
    loaded, fresh = ([g["multiple"] for o in each.optimizers for g in o.param_groups] for each in steps)
    assert loaded == fresh


def test_the_overlap_counts_what_the_stored_model_was_trained_on(first, pairs_file, tmp_path):
    (tmp_path / "other.tsv").write_text("".join(f"ab x{n}\tAB\n" for n in range(40)))
    results = run(tmp_path / "other.tsv", tmp_path / "run", test=pairs_file, init_from=first.model("reverse"))
    assert results["evaluation"]["overlap"] > 0.5


def test_other_weights_are_another_job_and_a_model_outside_its_run_is_flagged(first, pairs_file, tmp_path):
    model = shutil.copytree(first.model("reverse"), tmp_path / "model")
    plan, config = plan_for(pairs_file, init_from=model), read_config(model)
    assert "may have seen the test pairs" in plan.cautions[-1]
    save_model(model, config, {name: 2 * array for name, array in read_weights(model, config).items()})
    assert job_for(pairs_file, init_from=model).key != plan.rows[0].job.key


def test_what_does_not_fit_is_reported_or_refused(first, pairs_file):
    model = first.model("reverse")
    (caution,) = plan_for(pairs_file, init_from=model, variants="reverse,reverse+peeky").cautions
    assert re.match(r"reverse\+peeky takes \d\d% of its weights", caution)
    with pytest.raises(UsageError, match="has hidden 32, not 8"):
        plan_for(pairs_file, init_from=model, hidden=8)
    with pytest.raises(UsageError, match="changes the tokens"):
        plan_for(pairs_file, init_from=model, variants="target_tokenizer=chars")
