"""The accuracy budget, and what calibration reports."""

from pydantic import BaseModel

from stereonav.bundle import DEMO_NOTICE
from stereonav.tables import aligned

FILE = "report.json"


class Accuracy(BaseModel):
    """Against FP32. docs/quantisation.md defines each."""

    agreement: float
    divergence: float
    depth_error: float
    graph_error: float

    def misses(self, budget: "Accuracy") -> list[str]:
        return [
            name
            for name, value in self
            if not (value >= budget.agreement if name == "agreement" else value <= getattr(budget, name))
        ]


BUDGET = Accuracy(agreement=0.95, divergence=0.005, depth_error=0.02, graph_error=0.1)
_LINES = {
    "agreement": ("Actions that agree", ".1%", "at least"),
    "divergence": ("Divergence of their probabilities (KL)", ".3g", "at most"),
    "depth_error": ("Depth error", ".2%", "at most"),
    "graph_error": ("Largest error of a graph", ".2%", "at most"),
}


class LayerReport(BaseModel):
    shape: tuple[int, ...]
    int8: bool
    per_token: bool
    error: float


class GraphReport(BaseModel):
    """`bytes` holds the size of the weights in each precision; INT8's is that of the graph for TensorRT."""

    error: float
    int8_share: float
    bytes: dict[str, int]
    layers: list[LayerReport]


class Report(BaseModel):
    demo: bool
    within_budget: bool
    installed: bool = True
    accuracy: Accuracy
    budget: Accuracy
    calibration_decisions: int
    held_out_decisions: int
    rounds: int
    int8_share: float
    bytes: dict[str, int]
    graphs: dict[str, GraphReport]

    def _table(self) -> str:
        def sizes(by_precision: dict[str, int]) -> list[str]:
            return [f"{size / 1e6:.1f}" for size in by_precision.values()]

        rows = [["Graph", "Error", "INT8 layers", "INT8 work", *(f"{name} MB" for name in self.bytes)]]
        for name, graph in self.graphs.items():
            layers = f"{sum(layer.int8 for layer in graph.layers)}/{len(graph.layers)}"
            rows.append([name, f"{graph.error:.2%}", layers, f"{graph.int8_share:.0%}", *sizes(graph.bytes)])
        rows.append(["all", "", "", f"{self.int8_share:.0%}", *sizes(self.bytes)])
        return aligned(rows)

    def _verdict(self) -> str:
        if self.within_budget:
            return "Within the budget: `build` now picks INT8 where it has integer kernels."
        if self.installed:
            return "Outside the budget: INT8 is not the default."
        return "Outside the budget: the bundle keeps its former INT8 graphs, which held it on their own data."

    def __str__(self) -> str:
        misses = self.accuracy.misses(self.budget)
        lines = [self._table(), "", f"Against FP32, on {self.held_out_decisions} held-out decisions:"]
        for name, (title, style, bound) in _LINES.items():
            value, limit = (format(getattr(each, name), style) for each in (self.accuracy, self.budget))
            lines.append(f"  {title}: {value} ({'MISSED: ' if name in misses else ''}{bound} {limit})")
        lines.append(self._verdict())
        return "\n".join([*lines, DEMO_NOTICE] if self.demo else lines)
