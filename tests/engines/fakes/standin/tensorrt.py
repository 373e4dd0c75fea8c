"""A strict stand-in for TensorRT's builder; a plan is the ONNX graph in a zip file.

STAND_IN_FAULT=fault:graph makes the build of that graph, or its engine, go wrong in the named way.
fault:graph@fp16 does so in one precision only, and commas join several.
"""

import enum
import io
import json
import os
import resource
import signal
import sys
import time
import weakref
import zipfile
from pathlib import Path

__version__ = os.environ.get("STAND_IN_VERSION", "10.3.0")

BuilderFlag = enum.Enum("BuilderFlag", ["TF32"])
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
MemoryPoolType = enum.Enum("MemoryPoolType", ["WORKSPACE"])
ExecutionContextAllocationStrategy = enum.Enum("Strategy", ["STATIC", "USER_MANAGED"])
DataType = enum.Enum("DataType", {"FLOAT": "float32", "HALF": "float16", "INT32": "int32", "UINT8": "uint8"})


class ILogger:
    Severity = enum.IntEnum("Severity", ["INTERNAL_ERROR", "ERROR", "WARNING", "INFO", "VERBOSE"], start=0)


class IProgressMonitor:
    pass


class IProfiler:
    pass


def Runtime(logger):
    from tests.engines.fakes.runtime import Runtime

    return Runtime(logger)


def _fault(path):
    precision = "int8" if path.parents[1].name.startswith("int8") else path.parent.name
    for entry in os.environ.get("STAND_IN_FAULT", "").split(","):
        fault, _, graph = entry.partition(":")
        if graph in (path.stem, f"{path.stem}@{precision}"):
            return fault
    return None


class _Network:
    def __init__(self, flags):
        self.strongly_typed = flags == 1 << NetworkDefinitionCreationFlag.STRONGLY_TYPED


class OnnxParser:
    num_errors = 0

    def __init__(self, network, logger):
        self._network = network

    def parse_from_file(self, path):
        return self.parse(Path(path).read_bytes(), path)

    def parse(self, model, path):
        assert isinstance(path, str)
        self._network.model, self._network.path, self._network.parser = model, Path(path), weakref.ref(self)
        self.num_errors = int(_fault(Path(path)) == "parse")
        return not self.num_errors

    def get_error(self, index):
        return "In node 0 with operator Col2Im:\nUNSUPPORTED_NODE"


class _TimingCache(list):
    def serialize(self):
        return memoryview(json.dumps(self).encode())


class _Profile(dict):
    def set_shape(self, name, least, usual, most):
        if not all(0 <= a <= b <= c for a, b, c in zip(least, usual, most, strict=True)):
            raise RuntimeError("Shape provided is inconsistent with other shapes.")
        self[name] = least, usual, most


class _Config:
    __slots__ = ("cache", "flags", "max_aux_streams", "pools", "profiles", "progress_monitor")

    def __init__(self):
        self.flags, self.profiles, self.pools = {BuilderFlag.TF32}, [], {}

    def clear_flag(self, flag):
        self.flags.discard(flag)

    def add_optimization_profile(self, profile):
        self.profiles.append(profile)
        return len(self.profiles) - 1

    def set_memory_pool_limit(self, pool, size):
        self.pools[pool] = size

    def create_timing_cache(self, content):
        return _TimingCache(json.loads(content) if content else [])

    def set_timing_cache(self, cache, ignore_mismatch):
        self.cache = cache
        return True


class Builder:
    create_network = staticmethod(_Network)
    create_builder_config = staticmethod(_Config)
    create_optimization_profile = staticmethod(_Profile)

    def __init__(self, logger):
        self._logger, self._switches = logger, os.environ.get("__LUNOWUD")

    def build_serialized_network(self, network, config):
        assert network.strongly_typed and not config.flags, "TensorRT would choose precisions itself"
        assert network.parser() is not None, "the parser took the weights with it"
        name, fault = network.path.stem, _fault(network.path)
        config.progress_monitor.phase_start("Building engine", None, 1)
        if self._goes_wrong(fault):
            return None
        assert config.progress_monitor.step_complete("Building engine", 0) is True
        config.progress_monitor.phase_finish("Building engine")
        facts = {"name": name, "profiles": config.profiles, "timed_before": list(config.cache)}
        facts |= {"process": os.getpid(), "fault": fault, "switches": self._switches}
        facts |= {"workspace": config.pools.get(MemoryPoolType.WORKSPACE)}
        facts |= {"kernels": [] if fault == "unfused" else ["_gemm_mha_v2_myl0_3"]}
        config.cache.append(name)
        plan = io.BytesIO()
        with zipfile.ZipFile(plan, "w") as archive:
            archive.writestr("facts.json", json.dumps(facts))
            archive.writestr(f"{name}.onnx", network.model)
            archive.write(f"{network.path}.data", f"{name}.onnx.data")
        return plan.getbuffer()

    def _goes_wrong(self, fault):
        if fault == "hang":
            print("hanging in process", os.getpid(), file=sys.stderr, flush=True)
            time.sleep(120)
        if fault in ("kill", "crash"):
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.kill(os.getpid(), signal.SIGKILL if fault == "kill" else signal.SIGSEGV)
        if fault == "cramped":
            self._logger.log(
                ILogger.Severity.WARNING,
                "UNSUPPORTED_STATE: Skipping tactic 9 due to insufficient memory on requested size of 1000",
            )
        if fault == "refuse":
            self._logger.log(ILogger.Severity.ERROR, "Error Code 2: OutOfMemory\n(no further information)")
        return fault == "refuse"
