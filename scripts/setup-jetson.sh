#!/bin/sh
# Sets up a Jetson with JetPack 6.2 or 7, and checks it. Safe to repeat. See docs/deployment.md.
set -eu

fail() {
    echo "setup-jetson: $*" >&2
    exit 1
}

case "$#:${1:-}" in
    0: | 1:[!-]*) ;;
    *) fail "usage: $0 [VENV]  (default: ~/stereonav-venv)" ;;
esac

checkout=$(realpath "$(dirname "$0")/..")
venv=$(realpath -m "${1:-$HOME/stereonav-venv}")
# Where the system's files are; the tests put stand-ins elsewhere.
root=${STEREONAV_SYSTEM_ROOT:-}
# JetPack's TensorRT is built for this Python, not for one that conda or pyenv has put first on PATH.
python="$root/usr/bin/python3"
# A sourced ROS environment would lend pip packages that are missing later.
unset PYTHONPATH PYTHONHOME

[ -z "${SUDO_USER:-}" ] || fail "run this without sudo; it asks for the password if it needs it"
[ -f "$root/etc/nv_tegra_release" ] ||
    fail "this is not a Jetson (no /etc/nv_tegra_release); on a workstation, pip install '.[cpu,export]'"
# Before anything is installed: on JetPack 5, not even `stereonav doctor` could be.
"$python" -I -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
    fail "JetPack 5 and earlier are not supported; reflash to JetPack 6.2 (see docs/deployment.md)"
if [ -e "$venv" ] && [ -n "$(ls -A "$venv")" ]; then
    which_python='import os, sys; print(os.path.realpath(sys.executable))'
    base=$("$venv/bin/python" -I -c "$which_python" 2>/dev/null || true)
    if [ ! -f "$venv/pyvenv.cfg" ] || [ "$base" != "$("$python" -I -c "$which_python")" ]; then
        fail "$venv is not an environment of $python; name a new folder"
    fi
fi

find_tensorrt() {
    "$python" -I -c '
from importlib.util import find_spec
spec = find_spec("tensorrt")
print(spec.submodule_search_locations[0] if spec else "")'
}

# Being there is not enough: it can lack one of its libraries.
why_no_import() {
    if said=$("$1" -I -c 'import tensorrt' 2>&1); then
        return
    fi
    printf '%s\n' "${said:-it crashed}" | tail -n 1
}

apt_install() {
    echo "Installing with apt: $*" >&2
    sudo=sudo
    [ "$(id -u)" != 0 ] || sudo=
    { $sudo apt-get update && $sudo apt-get install --yes --no-remove "$@" && $sudo ldconfig; } ||
        fail "apt could not install $*; see its message above, and check the network and the date"
}

missing=
"$python" -I -c 'import ensurepip' 2>/dev/null || missing=python3-venv
# The preprocessing kernel is compiled with the toolkit's NVVM.
[ -n "$(find_tensorrt)" ] && [ -d "$root/usr/local/cuda/nvvm" ] || missing="$missing nvidia-jetpack"
# shellcheck disable=SC2086
[ -z "$missing" ] || apt_install $missing
tensorrt=$(find_tensorrt)
[ -n "$tensorrt" ] || fail "$python has no TensorRT; sudo apt install --reinstall python3-libnvinfer"
case $(why_no_import "$python") in
    *libnvdla_compiler*)
        # Some JetPack 6 images lack it. Another version than the system's could bring other drivers with it.
        l4t=$(dpkg-query --show --showformat '${Version}' nvidia-l4t-core 2>/dev/null || true)
        apt_install "nvidia-l4t-dla-compiler${l4t:+=$l4t}"
        ;;
esac

"$python" -I -m venv "$venv"
# TensorRT alone is lent. Ubuntu's other packages, such as a SciPy built for NumPy 1, would break numba.
packages=$("$venv/bin/python" -c 'import sysconfig; print(sysconfig.get_path("platlib"))')
[ -L "$packages/tensorrt" ] || [ ! -e "$packages/tensorrt" ] ||
    fail "$venv has a TensorRT of its own; uninstall it, or name a new folder"
ln -sfn "$tensorrt" "$packages/tensorrt"
problem=$(why_no_import "$venv/bin/python")
[ -z "$problem" ] || fail "TensorRT does not import ($problem); sudo apt install --reinstall nvidia-jetpack"

{ "$venv/bin/python" -m pip install --upgrade pip && "$venv/bin/python" -m pip install "$checkout"; } ||
    fail "pip could not install stereonav; see its message above, check the network and the date, and repeat"

printf 'Installed. In each new shell: . "%s/bin/activate"\n' "$venv" >&2
echo "The ZED and Unitree SDKs come from their makers: see docs/robot.md if they fail below." >&2
exec "$venv/bin/stereonav" doctor
