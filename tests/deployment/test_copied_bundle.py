"""A bundle is all that the robot needs. scripts/test-robot-side.sh also runs these without torch."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from stereonav import Policy, StereoNavError, files
from stereonav.bundle import Bundle
from stereonav.cli import main

FRAMES = np.random.default_rng(0).integers(0, 256, (5, 2, 48, 80, 3), np.uint8)
ENGINES = {"backend": "onnxruntime", "precision": "fp32"}


@pytest.fixture
def replay(tmp_path):
    episode = tmp_path / "episode"
    for eye, side in enumerate(("rgb_left", "rgb_right")):
        (episode / side).mkdir(parents=True)
        for step, frame in enumerate(FRAMES):
            Image.fromarray(frame[eye]).save(episode / side / f"{step:03d}.png")
    options = ["--instruction", "Go.", "--json", *(f"--{key}={value}" for key, value in ENGINES.items())]
    return lambda bundle: main(["replay", str(bundle), str(episode), *options])


def test_a_copy_decides_as_the_original_did_once_that_is_gone(tiny_bundle, tmp_path, replay, capsys):
    original = shutil.copytree(tiny_bundle, tmp_path / "original")
    expected = []
    with Policy(original, "Go.", **ENGINES) as policy:
        for frame in FRAMES:
            if policy.observe(*frame) % 4 == 0:
                expected.append(policy.decide().as_json())
    # As `scp -r` copies: with the receipts, but not the files' dates.
    copy = shutil.copytree(original, tmp_path / "the robot's" / "bündel", copy_function=shutil.copyfile)
    shutil.rmtree(original)
    assert replay(copy) == 0
    assert [json.loads(line) for line in capsys.readouterr().out.splitlines()] == expected
    assert [decision["history"] for decision in expected] == [[], [0, 1, 2, 3]]


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-1000])


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [cut_short, flip_a_bit, lambda path: path.unlink()])
@pytest.mark.parametrize("name", ["embeddings.npy", "graphs/fp32/semantic.*"])
def test_a_damaged_copy_is_named(tiny_bundle, tmp_path, replay, capsys, name, damage):
    copy = shutil.copytree(tiny_bundle, tmp_path / "copy", copy_function=shutil.copyfile)
    damaged = max(copy.glob(name), key=lambda path: path.stat().st_size)
    damage(damaged)
    assert replay(copy) == 1
    said = capsys.readouterr()
    line = said.err.splitlines()[-1]
    assert not said.out and damaged.name in line and "again" in line


def swap_the_sides(manifest):
    words = manifest["prompt"]["answer"]
    words[" left"], words[" right"] = words[" right"], words[" left"]


@pytest.mark.parametrize(
    "edit",
    [swap_the_sides, lambda manifest: manifest.pop("sha256"), lambda manifest: manifest.update(format=1)],
)
def test_a_manifest_may_be_saved_anew_but_not_changed(tiny_bundle, tmp_path, edit):
    path = shutil.copytree(tiny_bundle, tmp_path / "copy") / "manifest.json"
    manifest = json.loads(path.read_bytes())
    path.write_text(json.dumps(manifest, indent=4, sort_keys=True), encoding="utf-8-sig", newline="\r\n")
    assert Bundle(path.parent).manifest == Bundle(tiny_bundle).manifest
    edit(manifest)
    path.write_text(json.dumps(manifest))
    with pytest.raises(StereoNavError, match=r"is damaged: manifest.json has changed"):
        Bundle(path.parent)


def test_a_copy_that_ended_before_the_manifest_is_named(tiny_bundle, tmp_path):
    copy = tmp_path / "copy"
    with pytest.raises(StereoNavError, match="does not exist"):
        Policy(copy)
    shutil.copytree(tiny_bundle / "checks", copy / "checks")
    with pytest.raises(StereoNavError, match=r"is damaged: manifest.json is missing; copy the bundle again"):
        Policy(copy)


def test_only_the_first_start_of_a_copy_hashes_its_files(tiny_bundle, tmp_path, monkeypatch):
    copy, hashed, sha256 = shutil.copytree(tiny_bundle, tmp_path / "copy"), [], files.sha256
    monkeypatch.setattr(files, "sha256", lambda path: hashed.append(path.name) or sha256(path))
    Policy(copy, **ENGINES).close()
    assert {"embeddings.npy", "tokenizer.json", "opening.npz", "semantic.onnx.data"} <= set(hashed)
    hashed.clear()
    Policy(copy, **ENGINES).close()
    assert not hashed
