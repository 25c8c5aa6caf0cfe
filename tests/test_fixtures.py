import json

from tests.support import SMALL

SUITE = """
SETTINGS = {settings!r}

def test_decode(s2s_model, s2s_benchmark):
    measured = s2s_benchmark.decode(s2s_model("reverse", **SETTINGS), beam=2, precision="fp32")
    assert measured.metrics["token_accuracy"] > 0.3
    assert measured.backend == "native"

def test_train(s2s_model, s2s_benchmark):
    assert s2s_benchmark.train(s2s_model("reverse", **SETTINGS), steps=2).tokens_per_second > 0

def test_open(s2s_open, s2s_benchmark):
    assert s2s_benchmark.decode(s2s_open({model!r}), beam=3).metrics["chrf"] == {chrf!r}
"""


def test_a_users_suite(pytester, pairs_file, trained):
    seed = trained.variant("peeky")["seeds"][0]
    settings = SMALL | {"train": str(pairs_file)}
    pytester.makepyfile(
        SUITE.format(settings=settings, model=str(trained.model("peeky")), chrf=seed["metrics"]["chrf"])
    )
    result = pytester.runpytest_subprocess(
        "--benchmark-max-time=0.01", "--benchmark-json=out.json", "--benchmark-autosave"
    )
    result.assert_outcomes(passed=3)
    result.stdout.fnmatch_lines(["*= s2sbench =*", "test_decode *native*", "test_train *training*"])
    stored = json.loads((pytester.path / "out.json").read_text())["benchmarks"]
    assert stored[2]["extra_info"]["flops"] == trained.variant("peeky")["flops"]

    (weights,) = pytester.path.glob(".pytest_cache/**/model.safetensors")
    trained_at = weights.stat().st_mtime_ns
    (saved,) = pytester.path.glob(".benchmarks/*/*.json")
    impossibly_fast = json.loads(saved.read_text())
    for benchmark in impossibly_fast["benchmarks"]:
        benchmark["stats"]["min"] = 1e-12
    saved.write_text(json.dumps(impossibly_fast))
    result = pytester.runpytest_subprocess(
        "-k", "decode", "--benchmark-max-time=0.01", "--benchmark-compare", "--benchmark-compare-fail=min:5%"
    )
    assert result.ret != 0
    assert "Performance has regressed" in result.stdout.str() + result.stderr.str()
    assert weights.stat().st_mtime_ns == trained_at
