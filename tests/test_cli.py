import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

import s2sbench
from s2sbench import UsageError
from s2sbench.decoding.loading import open_member
from tests import reference
from tests.support import COMMAND, ROOT, cli


@pytest.fixture
def model(trained):
    return trained.model("reverse+peeky")


def test_the_quick_commands_never_import_torch(model, pairs_file):
    for arguments in (
        ["--help"],
        ["run", "--help"],
        ["plugins"],
        ["tasks"],
        ["data", "--train", pairs_file],
        ["translate", model],
    ):
        out, imports = cli(*arguments, stdin=b"ab\n", env={"PYTHONPROFILEIMPORTTIME": "1"})
        assert out
        assert " typer\n" in imports
        assert " torch\n" not in imports


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_n_lines_in_n_lines_out(model, encoding):
    text = "ab mé\r\n\n  \ncd\u2028ef\ngh\x85ij\nab\fcd\nef\rgh\nkl"
    assert (
        cli(
            "translate",
            model,
            *["--encoding", encoding] * (encoding == "utf-16"),
            stdin=text.encode(encoding),
        )[0]
        == "AB MÉ\n\n\nCD EF\nGH IJ\nAB CD\nEF GH\nKL\n"
    )


def test_translate_answers_a_line_before_its_input_ends(model):
    with subprocess.Popen(
        [*COMMAND, "translate", model], stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for source in ("ab cd\n", "mé\n"):
            process.stdin.write(source.encode())
            assert process.stdout.readline().decode() == source.upper()
    assert process.returncode == 0


def test_a_long_input_is_streamed_in_order(model):
    text = "ab mé\ncd\n\n" * 60_000
    assert cli("translate", model, "--beam", 1, stdin=text.encode())[0] == text.upper()


def test_bad_usage_exits_with_2_and_no_traceback(model, trained):
    assert "n_best" in cli("translate", model, "--beam", 2, "--n-best", 3, status=2)[1]
    assert "line 2: over the limit" in cli("translate", model, stdin=b"ab\n" + b"x" * 200_000, status=2)[1]
    assert "Name one of its models" in cli("translate", trained.folder, status=2)[1]
    assert "Did you mean 'peeky'" in cli("run", "--plugins", "peaky", status=2)[1]


def independent_score(model, source, target):
    member = open_member(model)
    logp = reference.Equations(member).conditional(member.config.source.encode(source)[::-1])
    return reference.score(logp, [*member.config.target.encode(target), reference.EOS])


def test_score(model, tmp_path):
    pairs = [("ab cd", "AB CD"), ("ab cd", ""), ("ef", "GH GH")]
    for name, side in zip("st", zip(*pairs, strict=True), strict=True):
        (tmp_path / name).write_text("\n".join(side))
    out, _ = cli("score", model, "--source", tmp_path / "s", "--target", tmp_path / "t")
    assert list(map(float, out.split())) == pytest.approx(
        [independent_score(model, *pair) for pair in pairs], abs=1e-4
    )


def test_rescoring_averages_our_scores_with_the_systems(model, tmp_path):
    sources = ["ab cd", "unlisted", "ef"]
    entries = [
        (0, "CD AB", -1.0),
        (0, "AB CD", -2.0),
        (2, "GH", -0.5),
        (2, "EF", -900.0),
        (2, "A ||| B", -950.0),
    ]
    (tmp_path / "source").write_text("\n".join(sources))
    (tmp_path / "list").write_text(
        "".join(f"{i} ||| {text} ||| lm= 1 2 ||| {score}\n" for i, text, score in entries)
    )
    arguments = ["rescore", model, "--source", tmp_path / "source", "--n-best", tmp_path / "list"]
    lines = cli(*arguments)[0].splitlines()
    for line, (i, text, score) in zip(lines, [entries[k] for k in (1, 0, 2, 3, 4)], strict=True):
        assert line.startswith(f"{i} ||| {text} ||| lm= 1 2 s2sbench= ")
        assert float(line.split()[-1]) == pytest.approx(
            (score + independent_score(model, sources[i], text)) / 2, abs=1e-4
        )
    assert cli(*arguments, "--best", "--weight", 1)[0] == "AB CD\n\nEF\n"
    (tmp_path / "list").write_text("7 ||| x |||  ||| 0\n")
    assert "line 1" in cli(*arguments, status=2)[1]


def test_our_n_best_list_can_be_rescored(model, tmp_path):
    (tmp_path / "source").write_text("ab cd\nef\n")
    ours = cli("translate", model, "--n-best", 3, stdin=b"ab cd\nef\n")[0]
    (tmp_path / "list").write_text(ours)
    again = cli("rescore", model, "--source", tmp_path / "source", "--n-best", tmp_path / "list")[0]
    fields = [[line.split(" ||| ") for line in text.splitlines()] for text in (ours, again)]
    assert [row[:2] for row in fields[0]] == [row[:2] for row in fields[1]]
    assert [row[0] for row in fields[0]] == list("000111")
    assert [float(row[3]) for row in fields[0]] == pytest.approx(
        [float(row[3]) for row in fields[1]], abs=1e-4
    )


def test_data(pairs_file):
    dumped = [
        json.loads(line) for line in cli("data", "--train", pairs_file, "--dump", "--swap")[0].splitlines()
    ]
    assert [f"{pair['target']}\t{pair['source']}" for pair in dumped] == pairs_file.read_text(
        "utf-8"
    ).splitlines()
    assert "source vocabulary: 11 ids" in cli("data", "--train", pairs_file)[0]


def test_pca(model, tmp_path):
    (tmp_path / "sentences").write_text("ab cd\tcosts $5 <b> $6\ncd ab\nef\n")
    cli("pca", model, tmp_path / "sentences", "-o", tmp_path / "pca.svg")
    assert all(
        label in (tmp_path / "pca.svg").read_text() for label in (">costs $5 &lt;b&gt; $6<", ">cd ab<")
    )


def test_bench(model):
    figures = json.loads(
        cli("bench", model, "--precision", "fp32", "--beam", 2, "--rounds", 2, "--device", "cpu", "--json")[0]
    )
    assert [setup["backend"] for setup in figures["setups"]] == ["native", "eager"]
    assert figures["setups"][0]["peak_memory_bytes"] < figures["setups"][1]["peak_memory_bytes"]
    assert [(row["setup"], row["batch_size"], row["agreement"]) for row in figures["rows"]] == [
        (0, 1, 1),
        (1, 1, 1),
        (0, 64, 1),
        (1, 64, 1),
    ]
    assert figures["rows"][0]["ratio"]["mean"] == 1
    assert figures["rows"][0]["flops_per_sentence"] > 0


def damage(folder, kind):
    weights, config = open_member(folder).weights, json.loads((folder / "config.json").read_text())
    if kind == "not finite":
        weights["decoder.lstm.weight_hh_l0"][1, 1] = np.inf
    if kind == "vocabulary has":
        weights["decoder.fc.weight"] = weights["decoder.fc.weight"][:-1]
    config |= {
        "do not fit": {"hidden": 33},
        "has format 99": {"format": 99},
        "damaged": {"variant": [{}]},
    }.get(kind, {})
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    if kind == "truncated":
        (folder / "model.safetensors").write_bytes((folder / "model.safetensors").read_bytes()[:-9])


@pytest.mark.parametrize("backend", ["native", "eager"])
@pytest.mark.parametrize(
    "kind", ["truncated", "not finite", "vocabulary has", "do not fit", "has format 99", "damaged"]
)
def test_a_broken_model_is_refused(model, tmp_path, backend, kind):
    damage(shutil.copytree(model, tmp_path / "m"), kind)
    with pytest.raises(UsageError, match=kind):
        s2sbench.load(tmp_path / "m", backend)


def test_the_pytest_plugin_costs_nothing_until_used():
    code = "import sys, s2sbench.pytest_plugin; print([*sys.modules.keys() & {'torch', 's2sbench._core'}])"
    assert (
        subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True).stdout
        == "[]\n"
    )
