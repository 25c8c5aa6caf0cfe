import shutil
import subprocess
import sys

import pytest
import torch

import s2sbench
from s2sbench import UsageError
from s2sbench.decoding.export import export
from s2sbench.decoding.loading import program_of
from tests.reference import assert_same
from tests.support import ATTENTION, BUILT_IN, DECODERS, EXTRAS, blocks, cli, random_member, translator

TEXTS = ["w4 w5 w6", "w7", "w9 w8 unseen w4 w4 w12 w13 w14 w15 w16 w17"]


def assert_decodes_alike(found, expected):
    assert found.source_ids(TEXTS) == expected.source_ids(TEXTS)
    for ours, theirs in zip(
        *(m.search(m.source_ids(TEXTS), beam=3, n_best=2) for m in (found, expected)), strict=True
    ):
        assert_same(ours, theirs)


@pytest.mark.parametrize("decoder", BUILT_IN)
@pytest.mark.parametrize(("transform", "cell"), [("forward", "gru"), ("reverse", "lstm")])
def test_an_exported_built_in_runs_on_every_backend(tmp_path, decoder, transform, cell):
    member = random_member(f"{transform}+{decoder}", layers=2, cell=cell)
    export(member, tmp_path / "model.pt")
    assert s2sbench.load(tmp_path / "model.pt").backend == "native"
    for backend in ("native", "torchscript", "eager"):
        assert_decodes_alike(s2sbench.load(tmp_path / "model.pt", backend, "cpu"), translator(member))


@pytest.mark.parametrize("decoder", [ATTENTION, f"{DECODERS}:Tied", f"{DECODERS}:OwnDistribution"])
@pytest.mark.parametrize("backend", ["native", "torchscript"])
def test_an_export_needs_its_plugins_no_longer(tmp_path, decoder, backend):
    """Without a program, it is like an export of an earlier version."""
    plugin = shutil.copy(EXTRAS, tmp_path / "gone.py")
    member = random_member(f"{plugin}:repeat(times=3)+{DECODERS}:rotate+{decoder}", gain=2)
    if backend == "native":
        program_of(member)
    export(member, tmp_path / "model.pt")
    plugin.unlink()
    loaded = s2sbench.load(tmp_path / "model.pt", device="cpu")
    assert loaded.backend == backend
    assert_decodes_alike(loaded, translator(member, backend="eager"))


@pytest.mark.filterwarnings("ignore:.*torch.jit.load")
@pytest.mark.parametrize(("decoder", "cell"), [("standard", "lstm"), ("peeky", "gru"), (ATTENTION, "lstm")])
def test_an_export_is_tied_to_no_device(tmp_path, decoder, cell):
    """Like a GPU, the meta device refuses to mix its tensors with the CPU's."""
    export(random_member(decoder, layers=2, cell=cell), tmp_path / "model.pt")
    model = torch.jit.load(tmp_path / "model.pt", map_location="meta")
    ids = torch.ones(3, 5, dtype=torch.int64, device="meta")
    logp, _ = model(ids[:, :2], *model.start(ids, ids[:, 0]))
    assert (logp.device.type, logp.shape) == ("meta", (3, 2, 12))


def test_the_documented_lines_decode_with_torch_alone(tmp_path, trained):
    cli("export", trained.model("reverse+peeky"), "-o", tmp_path / "model.pt")
    (code,) = blocks("docs/export.md", "python")
    code = "import sys; sys.modules['s2sbench'] = None\n" + code.replace("he blew the deal .", "ab cd ef")
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == "AB CD EF\n"
    assert cli("translate", tmp_path / "model.pt", "--backend", "torchscript", stdin=b"ab cd ef\n") == (
        "AB CD EF\n",
        "",
    )


def test_an_unscriptable_plugin_gets_its_line_and_still_runs(tmp_path):
    member = random_member(f"{DECODERS}:Unscriptable")
    line = next(i for i, text in enumerate(DECODERS.read_text().splitlines(), 1) if "lambda" in text)
    with pytest.raises(UsageError, match=rf'(?s)--backend eager.*decoders\.py", line {line}'):
        export(member, tmp_path / "model.pt")
    assert len(translator(member, backend="eager").translate(TEXTS)) == 3


def test_an_export_that_computes_something_else_is_not_written(tmp_path):
    (tmp_path / "sly.py").write_text(
        "import torch\ndef sly(ids: list[int]) -> list[int]:\n"
        "    return ids[::-1] if torch.jit.is_scripting() else ids\n"
    )
    with pytest.raises(UsageError, match="computes something else"):
        export(random_member(f"{tmp_path}/sly.py:sly"), tmp_path / "model.pt")
    assert not list(tmp_path.glob("*model.pt*"))


def test_torchscript_is_opened_only_when_named_and_whole(tmp_path):
    export(random_member(), tmp_path / "model.pt")
    with pytest.raises(UsageError, match="not a model directory"):
        s2sbench.load(tmp_path)
    (tmp_path / "cut.pt").write_bytes((tmp_path / "model.pt").read_bytes()[:5000])
    with pytest.raises(UsageError, match="nor a whole export"):
        s2sbench.load(tmp_path / "cut.pt")
