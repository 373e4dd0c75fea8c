import json
import shutil
import subprocess
import sys
from pathlib import Path

import onnx_ir as ir
import pytest
import torch

from stereonav.bundle import Bundle
from stereonav.cli import main
from stereonav.engines.verify import MismatchError
from stereonav.errors import InputError
from stereonav.export import bundle as exporting
from stereonav.export.staging import staging
from stereonav.model.download import WEIGHTS
from tests.conftest import ROOT


def contents(root):
    return {path.relative_to(root): path.read_bytes() for path in root.rglob("*") if path.is_file()}


@pytest.fixture
def old(tiny_bundle, tmp_path):
    root = shutil.copytree(tiny_bundle, tmp_path / "bundle")
    (root / "notes.txt").write_text("mine")
    return root


def fill(draft):
    (draft / "graphs").mkdir()
    (draft / "graphs" / "new").touch()
    (draft / "manifest.json").write_text("new")


def test_a_graph_that_differs_from_pytorch_is_refused_and_the_old_bundle_stays(
    tiny_checkpoint, old, monkeypatch
):
    before = contents(old)
    monkeypatch.setattr(exporting, "fold", lambda module, config: module.projector[3].weight.mul_(1.01))
    with pytest.raises(MismatchError, match="semantic in fp32"):
        exporting.export(tiny_checkpoint, old, ["fp32"])
    assert contents(old) == before


def test_non_finite_weights_are_named_and_leave_nothing(tiny_checkpoint, tmp_path):
    root = shutil.copytree(tiny_checkpoint, tmp_path / "checkpoint")
    state = torch.load(root / WEIGHTS)
    state["VLM.model.mlp1.3.bias"][0] = torch.nan
    torch.save(state, root / WEIGHTS)
    with pytest.raises(InputError, match="semantic gives NaN"):
        exporting.export(root, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_killed_export_does_not_look_whole_and_the_next_clears_it(tmp_path):
    out = tmp_path / "out"
    script = (
        "import os, sys, pathlib; from stereonav.export.staging import staging\n"
        "with staging(pathlib.Path(sys.argv[1])) as draft: (draft / 'half').touch(); os._exit(9)"
    )
    assert subprocess.run([sys.executable, "-c", script, out]).returncode == 9
    with pytest.raises(InputError, match="not a bundle"):
        Bundle(out)
    with staging(out) as draft:
        fill(draft)
    assert set(contents(out)) == {Path("graphs/new"), Path("manifest.json")}


@pytest.mark.parametrize("moves", range(4))
def test_an_interruption_of_the_swap_puts_everything_back(old, monkeypatch, moves):
    before, rename, countdown = contents(old), Path.rename, iter(range(moves, -99, -1))

    def interrupted(source, target):
        rename(source, target)
        if next(countdown) == 0:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "rename", interrupted)
    with pytest.raises(KeyboardInterrupt), staging(old) as draft:
        fill(draft)
    assert contents(old) == before


def test_a_new_export_keeps_the_users_files(old):
    with staging(old) as draft:
        fill(draft)
        with pytest.raises(InputError, match="another export"), staging(old):
            pass
    assert (old / "notes.txt").read_text() == "mine"
    assert [path.name for path in (old / "graphs").iterdir()] == ["new"]


def test_a_folder_that_is_not_a_bundle_is_left_alone(tiny_checkpoint, tmp_path, capsys):
    (tmp_path / "manifest.json").write_text("mine")
    assert main(["export", str(tiny_checkpoint), "-o", str(tmp_path)]) == 1
    assert "not a bundle" in capsys.readouterr().err
    assert contents(tmp_path) == {Path("manifest.json"): b"mine"}


def test_graphs_hold_no_paths_of_the_exporting_machine(tiny_bundle):
    for graph in Bundle(tiny_bundle).manifest.graphs:
        assert str(ROOT).encode() not in (tiny_bundle / graph.file).read_bytes()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
def test_attention_never_scales_its_keys(tiny_bundle, precision):
    """TensorRT 10.7 miscompiles that form (NVIDIA/TensorRT 4333)."""
    graphs = Bundle(tiny_bundle).graphs(precision)
    for name in ("semantic", "structure", "features"):
        nodes = ir.load(tiny_bundle / graphs[name].file).graph
        # The scale is in the queries' weights.
        scores = next(node for node in nodes if node.op_type == "Softmax").inputs[0].producer()
        assert [node.op_type for node in (scores, *scores.predecessors())] == ["MatMul", *["Transpose"] * 2]
    # The decoder's keys reach their product straight from the cache.
    keys = {value.name: value for value in ir.load(tiny_bundle / graphs["decoder1"].file).graph.inputs}[
        "keys"
    ]
    (transposed,) = (node for node in keys.consumers() if node.op_type != "Shape")
    assert [node.op_type for node in (transposed, *transposed.successors())] == ["Transpose", "MatMul"]


def test_a_damaged_or_newer_bundle_is_named(old):
    (old / "graphs/fp16/volume.onnx.data").write_bytes(b"short")
    with pytest.raises(InputError, match=r"damaged: graphs/fp16/volume\.onnx\.data"):
        Bundle(old)
    (old / "manifest.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="format 99; upgrade"):
        Bundle(old)
