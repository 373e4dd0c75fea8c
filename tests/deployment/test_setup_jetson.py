"""The real script, venv and Python, on a stand-in system: apt, sudo, pip and the doctor only take notes."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.conftest import ROOT

# Lets the script's checks run on a real interpreter, which sees only the stand-in system's packages.
PYTHON = """
import os, shutil, sys, sysconfig, venv
from pathlib import Path

system = Path(os.environ["STEREONAV_SYSTEM_ROOT"])
assert sys.argv[1] == "-I" and "PYTHONPATH" not in os.environ
if sys.argv[2:4] == ["-m", "venv"]:
    assert not (system / "no-venv").exists()
    [folder] = sys.argv[4:]
    venv.create(folder, symlinks=True)
    shutil.copy(system / "pip.py", sysconfig.get_path("purelib", vars={"base": folder}))
else:
    sys.path.append(str(system / "dist-packages"))
    if (system / "no-venv").exists():
        sys.modules["ensurepip"] = None
    if (system / "old").exists():
        sys.version_info = (3, 8, 10)
    exec(sys.argv[3])
"""
PIP = """
import os, shutil, sys

system = os.environ["STEREONAV_SYSTEM_ROOT"]
print("pip", *sys.argv[1:], file=open(f"{system}/calls", "a"))
if os.path.exists(f"{system}/offline"):
    sys.exit(1)
if os.path.exists(f"{sys.argv[-1]}/pyproject.toml"):
    shutil.copy(f"{system}/stereonav", f"{sys.prefix}/bin")
"""
NOTE = 'cd "$STEREONAV_SYSTEM_ROOT"; echo "${0##*/} $*" >> calls\n'
APT = """
case "$*" in *python3-venv*) rm no-venv ;; esac
case "$*" in *nvidia-jetpack*) cp -r apt/* . ;; esac
case "$*" in *nvidia-l4t-dla-compiler*) touch unlisted ;; esac
"""
# A new library is found only after ldconfig.
LDCONFIG = '[ -n "$ELEVATED" ] && cd "$STEREONAV_SYSTEM_ROOT" && { [ ! -e unlisted ] || rm lacks; }'
TENSORRT = """
from pathlib import Path

__version__ = "10.3.0"
if (lacks := Path(__file__).resolve().parents[2] / "lacks").exists():
    raise ImportError(f"{lacks.read_text()}: cannot open shared object file: No such file or directory")
"""


class Jetson:
    def __init__(self, folder):
        self.root, self.venv = folder / "system", folder / "my home" / "stereonav-venv"
        self.write("etc/nv_tegra_release", "# R36 (release), REVISION: 4.3, GCID: 38968081, BOARD: generic")
        self.write("python.py", PYTHON)
        self.write("pip.py", PIP)
        self.write("calls", "")
        self.write("dist-packages/scipy/__init__.py", "")
        self.write("apt/dist-packages/tensorrt/__init__.py", TENSORRT)
        self.write("apt/usr/local/cuda/nvvm/libdevice", "")
        self.command("usr/bin/python3", f'exec "{sys.executable}" -S "{self.root}/python.py" "$@"')
        self.command("bin/id", "echo 1000")
        self.command("bin/sudo", 'ELEVATED=1 exec "$@"')
        self.command("bin/apt-get", NOTE + '[ -n "$ELEVATED" ] && [ ! -e offline ] || exit 100' + APT)
        self.command("bin/ldconfig", LDCONFIG)
        self.command("bin/dpkg-query", "printf 36.4.3-20250107174145")
        self.command("stereonav", NOTE + "[ ! -e no-camera ]")

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def command(self, name, text):
        self.write(name, f"#!/bin/sh\n{text}\n")
        (self.root / name).chmod(0o755)

    def with_jetpack(self):
        subprocess.run(["cp", "-r", f"{self.root}/apt/.", self.root], check=True)

    def set_up(self, *arguments, **variables):
        variables |= {"PATH": f"{self.root}/bin:{os.defpath}", "HOME": self.venv.parent}
        variables |= {"STEREONAV_SYSTEM_ROOT": self.root, "PYTHONPATH": "/opt/ros/humble/lib"}
        self.write("calls", "")
        script = ROOT / "scripts" / "setup-jetson.sh"
        done = subprocess.run(
            [script, *arguments], env=variables, cwd=self.root, capture_output=True, text=True
        )
        self.calls, self.said = (self.root / "calls").read_text().splitlines(), done.stderr
        return done.returncode

    def inside(self, code):
        return subprocess.run(
            [self.venv / "bin" / "python", "-I", "-c", code], capture_output=True, text=True
        )


@pytest.fixture
def jetson(tmp_path):
    return Jetson(tmp_path)


INSTALL = ["pip install --upgrade pip", f"pip install {ROOT.resolve()}", "stereonav doctor"]


def test_the_systems_tensorrt_is_lent_and_nothing_else(jetson):
    jetson.with_jetpack()
    assert (jetson.set_up(), jetson.calls) == (0, INSTALL)
    assert jetson.inside("import tensorrt; print(tensorrt.__version__)").stdout == "10.3.0\n"
    assert "No module named 'scipy'" in jetson.inside("import scipy").stderr
    assert f'. "{jetson.venv}/bin/activate"' in jetson.said


def test_a_fresh_flash_gets_what_it_lacks_and_a_second_run_needs_no_apt(jetson):
    jetson.write("no-venv", "")
    assert jetson.set_up() == 0
    apt = ["apt-get update", "apt-get install --yes --no-remove python3-venv nvidia-jetpack"]
    assert jetson.calls == apt + INSTALL
    assert (jetson.set_up(), jetson.calls) == (0, INSTALL)
    assert not (jetson.root / "dist-packages/tensorrt/tensorrt").exists()


def test_the_missing_dla_compiler_is_installed_in_the_systems_version(jetson):
    jetson.with_jetpack()
    jetson.write("lacks", "libnvdla_compiler.so")
    apt = "apt-get install --yes --no-remove nvidia-l4t-dla-compiler=36.4.3-20250107174145"
    assert (jetson.set_up(), jetson.calls) == (0, ["apt-get update", apt, *INSTALL])
    assert not jetson.inside("import tensorrt").returncode


def test_a_tensorrt_that_does_not_import_for_another_reason_is_named(jetson):
    jetson.with_jetpack()
    jetson.write("lacks", "libnvinfer.so.10")
    assert_refused(jetson, "TensorRT does not import (ImportError: libnvinfer.so.10: cannot open")
    assert not jetson.calls


def test_the_status_is_the_doctors(jetson):
    jetson.with_jetpack()
    jetson.write("no-camera", "")
    assert (jetson.set_up("relative"), jetson.calls) == (1, INSTALL)
    assert (jetson.root / "relative/bin/stereonav").exists() and "docs/robot.md" in jetson.said


def assert_refused(jetson, cause, *arguments, **variables):
    assert jetson.set_up(*arguments, **variables) == 1
    assert cause in jetson.said.splitlines()[-1] and "stereonav doctor" not in jetson.calls


def test_what_cannot_work_is_refused_before_anything_is_changed(jetson):
    for cause, arguments, variables in [
        ("usage", ["--help"], {}),
        ("without sudo", [], {"SUDO_USER": "unitree"}),
        ("name a new folder", ["etc"], {}),
    ]:
        assert_refused(jetson, cause, *arguments, **variables)
        assert not jetson.calls
    jetson.write("old", "")
    assert_refused(jetson, "reflash to JetPack 6.2")
    assert not jetson.calls
    (jetson.root / "etc/nv_tegra_release").unlink()
    assert_refused(jetson, "not a Jetson")
    assert not jetson.calls and not jetson.venv.exists()


def test_without_a_network_it_says_so_and_can_be_repeated(jetson):
    jetson.write("offline", "")
    assert_refused(jetson, "apt could not install nvidia-jetpack")
    jetson.with_jetpack()
    assert_refused(jetson, "pip could not install")
    (jetson.root / "offline").unlink()
    assert (jetson.set_up(), jetson.calls) == (0, INSTALL)


def test_a_tensorrt_from_pip_is_not_overwritten(jetson):
    jetson.with_jetpack()
    jetson.set_up()
    own = Path(sysconfig.get_path("platlib", vars={"platbase": jetson.venv}), "tensorrt")
    own.unlink()
    own.mkdir()
    assert_refused(jetson, "TensorRT of its own")
    assert not any(own.iterdir())
