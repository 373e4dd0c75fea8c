import fcntl
import hashlib
import logging
import os
import shutil
import signal
from importlib.metadata import version
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
# Everything that an exported bundle depends on.
_EXPORTERS = (
    "stereonav/model/*.py",
    "stereonav/export/*.py",
    "stereonav/bundle.py",
    "stereonav/config.py",
    "stereonav/engines/decoder_checks.py",
    "stereonav/policy/draft.py",
    "stereonav/policy/layout.py",
    "stereonav/policy/prompt.py",
    "stereonav/policy/shapes.py",
    "stereonav/policy/tree.py",
    "tests/tiny.py",
)


def pytest_configure():
    # A background job inherits Ctrl-C ignored, and so would the commands that tests send it to.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def exporter_digest():
    digest = hashlib.sha256(" ".join(map(version, ("torch", "timm", "onnxscript"))).encode())
    for path in sorted(path for pattern in _EXPORTERS for path in ROOT.glob(pattern)):
        digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


@pytest.fixture(autouse=True)
def _restore_logging():
    """The command line's handler would go on writing to the standard error of the test that made it."""
    yield
    logging.getLogger("stereonav").handlers.clear()


@pytest.fixture(scope="session")
def tiny_checkpoint(tmp_path_factory):
    from tests.tiny import write_tiny_checkpoint

    return write_tiny_checkpoint(tmp_path_factory.mktemp("tiny_checkpoint"))


@pytest.fixture(scope="session")
def tiny_bundle(request, tmp_path_factory):
    """In FP32 and FP16. The export is kept in pytest's cache until the code that made it changes."""
    cache = request.config.cache.mkdir("tiny_bundle")
    kept = Path(os.environ.get("TINY_BUNDLE") or cache / exporter_digest())
    with (cache / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (kept / "manifest.json").exists():
            from stereonav.export.bundle import export

            export(request.getfixturevalue("tiny_checkpoint"), kept)
    return shutil.copytree(
        kept, tmp_path_factory.mktemp("tiny") / "bundle", ignore=shutil.ignore_patterns("engines")
    )
