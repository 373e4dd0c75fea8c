#!/bin/sh
# Runs the robot-side tests as a JetPack 6 robot would: on Python 3.10, from the wheel, without torch.
# TINY_BUNDLE names the tests' tiny bundle; by default it is the one that `make test` exported last.
# Arguments go to pytest, in place of the usual selection.
set -eu

fail() {
    echo "test-robot-side: $*" >&2
    exit 1
}

checkout=$(realpath "$(dirname "$0")/..")
if [ -z "${TINY_BUNDLE:-}" ]; then
    # shellcheck disable=SC2012
    manifest=$(ls -t "$checkout"/.pytest_cache/d/tiny_bundle/*/manifest.json 2>/dev/null | head -n 1)
    TINY_BUNDLE=${manifest%/*}
fi
[ -f "$TINY_BUNDLE/manifest.json" ] || fail "there is no tiny bundle; run \`make test\` first, or set TINY_BUNDLE"
TINY_BUNDLE=$(realpath "$TINY_BUNDLE")
export TINY_BUNDLE

# pyenv puts a python3.10 on PATH that fails unless that version is selected.
python=$(python3.10 -c 'import sys; print(sys.executable)' 2>/dev/null) ||
    python=$(pyenv prefix 3.10 2>/dev/null)/bin/python3.10
[ -x "$python" ] || fail "there is no Python 3.10; put python3.10 on PATH, or pyenv install 3.10"

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
unset PYTHONPATH

# From a copy: the build leaves folders behind, and beside the sources the tests would import those.
mkdir "$work/source" "$work/run"
(cd "$checkout" && cp -r pyproject.toml README.md stereonav "$work/source" && cp -r pyproject.toml docs tests "$work/run")
"$python" -m venv "$work/venv"
bin="$work/venv/bin"
"$bin/pip" wheel --quiet --no-deps --wheel-dir "$work" "$work/source"
"$bin/pip" install --quiet --no-compile "$(echo "$work"/*.whl)[cpu]" pytest hypothesis scikit-image

cd "$work/run"
"$bin/python" -c '
import sys
from importlib.util import find_spec
sys.exit(next((f"the base install brought {name}" for name in ("torch", "onnx") if find_spec(name)), None))'
"$bin/stereonav" --help >/dev/null
# Every module must at least compile, also those that the selection below does not reach.
"$bin/python" -m compileall -q "$work"/venv/lib/python3.10/site-packages/stereonav

# Left out: what needs torch, a CUDA toolkit or the Unitree SDK, and the longest simulations.
[ $# -gt 0 ] || set -- \
    tests/deployment/test_copied_bundle.py tests/doctor \
    tests/devices --ignore tests/devices/test_stops.py \
    tests/kernels --ignore tests/kernels/test_gpu.py \
    tests/navigation --ignore tests/navigation/test_faults.py --ignore tests/navigation/test_motion.py \
    tests/runtime tests/policy/test_prompt.py --ignore tests/runtime/test_episodes.py
"$bin/pytest" --quiet "$@"
