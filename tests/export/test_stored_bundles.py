"""What users exported must open in every later release. Never replace these archives: add new ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from stereonav import Action, Policy
from stereonav.bundle import FORMAT, Bundle

pytestmark = pytest.mark.filterwarnings("ignore:Python 3.14 will:DeprecationWarning")


def stored(version, folder):
    """A later archive holds only the files that its format changed."""
    for each in range(1, version + 1):
        shutil.unpack_archive(Path(__file__).with_name(f"bundle_format_{each}.tar.xz"), folder)
    return folder / "bundle"


def test_format_1_loses_nothing_when_its_manifest_is_written_again(tmp_path):
    """As calibration does."""
    old = Bundle(stored(1, tmp_path))
    old.manifest.save(old.root)
    new = Bundle(old.root).manifest
    assert new.format == FORMAT and new.model_copy(update={"format": 1, "sha256": None}) == old.manifest


@pytest.mark.parametrize("version", (1, 2))
def test_a_stored_bundle_decides_as_it_did(tmp_path, version):
    with Policy(stored(version, tmp_path), "Go to the door.", backend="onnxruntime") as policy:
        for frame in np.arange(3 * 2 * 64 * 64 * 3).reshape(3, 2, 64, 64, 3) % 251:
            policy.add(frame.astype(np.uint8))
        decision = policy.decide(depth=True)
    assert policy.bundle.manifest.format == version
    assert decision.actions == [Action.LEFT, Action.STOP]
    expected = [[0.4658, 0.0504, 0.3621, 0.1217], [0.6357, 0.2468, 0.0774, 0.0401]]
    np.testing.assert_allclose(decision.probabilities, expected, atol=5e-3)
    assert decision.disparity.mean() == pytest.approx(27.9, rel=5e-3)
