import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from s2sbench import Results
from tests.support import ROOT, blocks, cli

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def shell(script, folder):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "COLUMNS": "100", "PYTHONUTF8": "1"}
    done = subprocess.run(["sh", "-ec", script], cwd=folder, env=env, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_plugin_tutorial_goes_from_an_empty_folder_to_a_result(tmp_path):
    (tmp_path / "idea.py").write_text("\n\n".join(blocks("docs/plugins.md", "python")))
    printed = shell("".join(blocks("docs/plugins.md", "sh")), tmp_path)
    assert printed.startswith("".join(blocks("docs/plugins.md", "text")))
    assert [variant["name"] for variant in Results.read(tmp_path / "trial")["variants"]] == [
        "baseline",
        "twice+Mean(weight=0.5)",
        "Window+fading",
    ]

    # What installing its pyproject.toml would leave, without the download of a build backend.
    groups = tomllib.loads(blocks("docs/plugins.md", "toml")[0])["project"]["entry-points"]
    (tmp_path / "idea-0.1.dist-info").mkdir()
    (tmp_path / "idea-0.1.dist-info/METADATA").write_text("Name: idea\nVersion: 0.1\n")
    entries = [
        f"[{group}]\n{name} = {value}\n" for group, points in groups.items() for name, value in points.items()
    ]
    (tmp_path / "idea-0.1.dist-info/entry_points.txt").write_text("".join(entries))
    env = {"PYTHONPATH": str(tmp_path)}
    assert "ok   padding" in cli("plugins", "check", "mean(weight=2)", env=env)[0]
    listed = cli("plugins", env=env)[0]
    assert all(re.search(rf"{part} +idea", listed) for part in ("window +encoder", "fading +loss"))


def test_the_worked_example_goes_from_a_raw_file_to_a_table(tmp_path):
    """With next to no training, so only the `text` blocks, which do not depend on it, are compared."""
    shutil.copytree(ROOT / "examples/inflection", tmp_path, dirs_exist_ok=True)
    assert blocks("docs/example.md", "python") == [(tmp_path / "idea.py").read_text("utf-8")]
    before, after = "".join(blocks("docs/example.md", "sh")).split("--epochs 30")
    brief = "--epochs 1 --max-pairs 32 --seeds 1 --no-tune --beam 1 --max-len 4 --executor inline"
    printed = shell(before + brief + after, tmp_path)
    for block in blocks("docs/example.md", "text"):
        for excerpt in block.split("…\n"):
            assert excerpt in printed

    train, valid, test = (
        {line.split("\t")[0] for line in (tmp_path / f"{split}.tsv").read_text("utf-8").splitlines()}
        for split in ("train", "valid", "test")
    )
    assert len(train | valid | test) == len(train) + len(valid) + len(test)
    assert not set("zš") & set((tmp_path / "nouns.tsv").read_text("utf-8"))

    def labels(table):
        return re.findall(r"^(\S+) & ", table, re.MULTILINE)

    assert labels((tmp_path / "table.tex").read_text("utf-8")) == labels(*blocks("docs/example.md", "latex"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readmes_plugin_passes_its_check_and_compiles(tmp_path):
    (plugin,) = [block for block in blocks("README.md", "python") if block.startswith("# idea.py")]
    (tmp_path / "idea.py").write_text(plugin)
    assert "ok   compiles" in cli("plugins", "check", f"{tmp_path}/idea.py:Gated")[0]
