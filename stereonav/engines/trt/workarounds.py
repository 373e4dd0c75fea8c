"""Switches for TensorRT's compiler, with which NVIDIA's TensorRT Edge-LLM avoids its known faults.

The versions are those of `applyCompileWorkarounds` in its cpp/builder/builderUtils.cpp.
"""

VARIABLE = "__LUNOWUD"

_BLACKWELL = (10, 0)


def compiler_flags(version: tuple[int, ...], capability: tuple[int, int], given: str = "") -> str:
    """The variable's value for this TensorRT and GPU, after any flags that the user has `given`."""
    needed = {
        # Merging the gate and up projections has given fluent nonsense on a Thor.
        "-peep:fc_h_fusion=off": version >= (10, 13),
        "-peep:match_dual_gemm=off": version in ((10, 13), (10, 14))
        or (version >= (11, 0) and capability >= _BLACKWELL),
        "-mlir:autotune:num_threads=1": version >= (10, 15),
        "-mlir:collective:fp4=off": version >= (10, 15),
        "-cask_fusion:async_policy=1": version >= (10, 15),
        "-kgen:codegen:cuda_tile=0": version >= (11, 1),
    }
    return " ".join(dict.fromkeys([*given.split(), *filter(needed.get, needed)]))
