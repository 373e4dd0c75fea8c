#!/usr/bin/env bash
# usage: test-gpu.sh [tests | bundle | bench | int8 | decisions] [OPTIONS OF stereonav bench]
# On a machine with a CUDA GPU, all on the PyTorch back end: the GPU tests, a full-size bundle with seeded weights,
# its benchmark, its calibration, and the reference decisions. Name one step where a command's time is limited.
# Runs from the checkout and installs nothing. The checkpoint and the bundle (32 GB) are kept in $SCRATCH for the
# next run; the results go to $OUT.
set -euo pipefail
cd "$(dirname "$0")/.."
python=${PYTHON:-python3}
scratch=${SCRATCH:-${TMPDIR:-/tmp}/stereonav-full}
out=${OUT:-$scratch}
step=all
case "${1:-}" in tests | bundle | bench | int8 | decisions) step=$1 && shift ;; esac
mkdir -p "$scratch" "$out"

"$python" -c '
import sys
from importlib.util import find_spec

if missing := [name for name in sys.argv[1:] if not find_spec(name)]:
    sys.exit(f"{sys.executable} cannot import {missing}; install them, or put them on PYTHONPATH")
import numpy
import torch

if not hasattr(numpy, "row_stack"):
    sys.exit("numba-cuda needs NumPy below 2.5; install that, or put it on PYTHONPATH")
sys.exit(0 if torch.cuda.is_available() else "PyTorch sees no CUDA GPU")
' PIL hypothesis numba_cuda onnx onnxruntime onnxscript psutil pydantic pytest skimage timm tokenizers tomli torch tqdm

if [[ $step == all || $step == tests ]]; then
    # No other folder has GPU tests, and collecting them would need the server's and the viewer's packages.
    "$python" -m pytest -m gpu tests/engines tests/kernels tests/benchmarks 2>&1 | tee "$out/tests.log"
fi
if [[ $step != tests && ! -f $scratch/bundle/manifest.json ]]; then
    "$python" tests/reference/reference.py "$scratch"
    "$python" -m stereonav export "$scratch/checkpoints" -o "$scratch/bundle"
fi
if [[ $step == all || $step == bench ]]; then
    "$python" -m stereonav build "$scratch/bundle" --backend torch --precision fp16
    "$python" -m stereonav bench "$scratch/bundle" --backend torch --precision fp16 --budget 180 --out "$out" "$@"
fi
if [[ $step == all || $step == int8 ]]; then
    told=(--instruction "Walk past the sofa and stop at the door.")
    "$python" -m stereonav calibrate "$scratch/bundle" "$scratch/episode" --no-search "${told[@]}"
    "$python" -m stereonav replay "$scratch/bundle" "$scratch/episode" --backend torch --precision int8 "${told[@]}"
fi
if [[ $step == all || $step == decisions ]]; then
    STEREONAV_FULL_BUNDLE=$scratch/bundle "$python" -m pytest -m full -s tests/full/test_reference.py -k torch 2>&1 |
        tee "$out/decisions.log"
fi
