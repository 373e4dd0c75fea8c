"""scripts/test-gpu.sh, which has to work the first time that there is a GPU."""

import os
import re
import shlex
import subprocess
import sys

import pytest

from stereonav.cli import _parse
from tests.conftest import ROOT


def run(tmp_path, body, *arguments):
    """The script, with a Python that is the shell command `body`."""
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{body}\n")
    python.chmod(0o755)
    env = os.environ | {"PYTHON": str(python), "SCRATCH": str(tmp_path), "OUT": str(tmp_path / "out")}
    return subprocess.run([ROOT / "scripts/test-gpu.sh", *arguments], env=env, capture_output=True, text=True)


def commands(tmp_path, *arguments):
    done = run(tmp_path, '[ "$1" = -c ] || { printf "%s\\t" "$@"; echo; }', *arguments)
    assert done.returncode == 0, done.stderr
    return [line.rstrip().split("\t") for line in done.stdout.splitlines()]


def test_missing_packages_are_named_before_anything_runs(tmp_path):
    done = run(tmp_path, f'exec {shlex.quote(sys.executable)} -I -S "$@"')
    assert (done.returncode, done.stdout) == (1, "")
    assert re.fullmatch(r".*cannot import .*pydantic.*tomli.*PYTHONPATH\n", done.stderr)


def test_it_collects_the_folders_that_have_gpu_tests_and_no_others(tmp_path):
    marked = [path for path in ROOT.glob("tests/**/*.py") if re.search(r"mark\.gpu", path.read_text())]
    (command,) = commands(tmp_path, "tests")
    assert {ROOT / folder for folder in command[4:]} == {path.parent for path in marked}


@pytest.mark.parametrize(("step", "last"), [([], "replay"), (["bench"], "bench")])
def test_its_commands_are_valid_and_the_benchmark_takes_further_options(tmp_path, step, last):
    ran = commands(tmp_path, *step, "--budget", "7")
    parsed = {command[2]: _parse(command[2:]) for command in ran if command[1] == "stereonav"}
    export, bench = parsed["export"], parsed["bench"]
    assert list(parsed)[-1] == last
    assert (str(bench.bundle), bench.budget, bench.out) == (str(export.out), 7, tmp_path / "out")
