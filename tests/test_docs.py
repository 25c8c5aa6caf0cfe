import os
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from s2sbench import Results
from tests.support import ROOT, blocks, cli

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_plugin_tutorial_goes_from_an_empty_folder_to_a_result(tmp_path):
    (tmp_path / "idea.py").write_text("\n\n".join(blocks("docs/plugins.md", "python")))
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    script = "".join(blocks("docs/plugins.md", "sh"))
    done = subprocess.run(
        ["sh", "-ec", script], cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.startswith("".join(blocks("docs/plugins.md", "text")))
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
