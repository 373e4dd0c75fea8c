"""How closely INT8 graphs follow FP32 on the held-out decisions."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import closing
from copy import copy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from stereonav.bundle import Bundle, Check, Graph
from stereonav.calibration.quantiser import Quantiser
from stereonav.calibration.report import Accuracy
from stereonav.calibration.samples import Tour, Visit, count
from stereonav.calibration.workbench import Workbench
from stereonav.config import ModelConfig
from stereonav.engines import backends
from stereonav.engines.cases import make_check
from stereonav.engines.interface import Backend
from stereonav.engines.loading import Unchecked
from stereonav.engines.pytorch import Program
from stereonav.engines.verify import compute, relative_error
from stereonav.policy.decision import Decision
from stereonav.policy.policy import Policy

# Some decisions also give depth, and have each graph's inputs and outputs kept on disk.
_DETAILED_ONE_IN, _LEAST_DETAILED, _MOST_DETAILED = 8, 2, 4
_LEAST_PROBABILITY = 1e-12


def compare_actions(reference: Sequence[Decision], trial: Sequence[Decision]) -> tuple[float, float]:
    """The share that agree, and the mean KL. After a disagreement, two plans answer different questions."""
    agreed, divergences = [], []
    for theirs, ours in zip(reference, trial, strict=True):
        for index, action in enumerate(theirs.actions):
            p, q = (np.maximum(each.probabilities[index], _LEAST_PROBABILITY) for each in (theirs, ours))
            divergences.append(p @ np.log(p / q))
            agreed.append(action == ours.actions[index])
            if not agreed[-1]:
                break
    return float(np.mean(agreed)), float(np.mean(divergences))


def depth_error(reference: np.ndarray, trial: np.ndarray, config: ModelConfig) -> float:
    """The median relative error of disparity, and so of depth, not magnified beyond the trained range."""
    least = config.camera.focal * config.camera.baseline / config.depth.valid_metres
    return float(np.median(np.abs(trial - reference) / np.maximum(reference, least)))


def _for_trials() -> Backend:
    """PyTorch only imitates INT8, which on a CPU takes longer than ONNX Runtime's integer kernels."""
    if torch.cuda.is_available() or backends.why_unavailable("onnxruntime"):
        return Workbench()
    return backends.open_backend("onnxruntime")


class Judge:
    """Call `run_reference` first, which keeps in `scratch` what the graphs of `quantisers` took and gave."""

    def __init__(
        self, bundle: Bundle, visits: Sequence[Visit], quantisers: Mapping[str, Quantiser], scratch: Path
    ) -> None:
        self._bundle, self._visits, self._quantisers = bundle, visits, quantisers
        self._graphs = bundle.graphs("fp32")
        total = count(visits)
        detailed = min(max(total // _DETAILED_ONE_IN, _LEAST_DETAILED), _MOST_DETAILED)
        self._folders = {int(n): scratch / str(n) for n in np.linspace(0, total - 1, detailed)}
        self._errors: dict[str, float] = {}
        self._reference: list[Decision] = []

    def run_reference(self, tour: Tour, bench: Workbench) -> None:
        """With a policy that runs on `bench` in FP32."""
        bench.runner = self._audit
        for number in tour.ready_to_decide(self._visits, "FP32, held out"):
            if folder := self._folders.get(number):
                folder.mkdir(parents=True)
                bench.runner = partial(self._record, folder)
            self._reference.append(tour.policy.decide(depth=folder is not None))
            bench.runner = self._audit

    def _audit(self, graph: Graph, program: Program, inputs: Mapping[str, Tensor]) -> Mapping[str, Tensor]:
        quantiser = self._quantisers.get(graph.name)
        return quantiser.audit(program, inputs) if quantiser else program.run(inputs)

    def _record(
        self, folder: Path, graph: Graph, program: Program, inputs: Mapping[str, Tensor]
    ) -> Mapping[str, Tensor]:
        outputs = self._audit(graph, program, inputs)
        # A decoder graph's first run is the decision's own; a second pass has only a few tokens.
        if graph.name in self._quantisers and not (folder / graph.check_file).exists():
            arrays = ({key: value.cpu().numpy() for key, value in each.items()} for each in (inputs, outputs))
            make_check(*arrays).save(folder, graph)
        return outputs

    def check(self, name: str) -> Check:
        """One real run of a graph in FP32."""
        return Check.load(self._folders[0], self._graphs[name])

    def graph_error(self, graph: Graph) -> float:
        """The worst relative error of an output, when an INT8 graph is given FP32's own inputs."""
        if graph.file not in self._errors:
            errors = []
            with closing(_for_trials()) as backend:
                engine = backend.load(self._bundle.root, graph)
                for folder in self._folders.values():
                    check = Check.load(folder, self._graphs[graph.name])
                    outputs = compute(backend, engine, graph, check.inputs)
                    errors += [
                        relative_error(Check.sample(y), check.expected[key]) for key, y in outputs.items()
                    ]
            self._errors[graph.file] = float(np.max(errors))
        return self._errors[graph.file]

    def accuracy(self, graphs: Collection[Graph]) -> Accuracy:
        """Of the whole policy, its history included, with these graphs in place of FP32's."""
        bundle = copy(self._bundle)
        bundle.manifest = bundle.manifest.model_copy(update={"graphs": [*self._graphs.values(), *graphs]})
        with Policy(bundle, backend=Unchecked(_for_trials()), precision="int8") as policy:
            numbers = Tour(policy).ready_to_decide(self._visits, "INT8, held out")
            trial = [policy.decide(depth=number in self._folders) for number in numbers]
        agreement, divergence = compare_actions(self._reference, trial)
        depth = [
            depth_error(theirs.disparity, ours.disparity, self._bundle.config)
            for theirs, ours in zip(self._reference, trial, strict=True)
            if theirs.disparity is not None and ours.disparity is not None
        ]
        return Accuracy(
            agreement=agreement,
            divergence=divergence,
            depth_error=float(np.mean(depth)),
            graph_error=max(map(self.graph_error, graphs)),
        )
