"""An engine's optimisation profiles, numbered alike for the builder and the runner."""

from collections.abc import Mapping

from stereonav.bundle import Axis, Graph
from stereonav.engines.interface import Buffer


def profiles(graph: Graph) -> list[dict[str, Axis]]:
    """The graph's narrower ranges, and last its whole range. There are none if no axis varies."""
    return [graph.axes | profile for profile in (*graph.profiles, {})] if graph.axes else []


def profile_for(graph: Graph, tensors: Mapping[str, Buffer]) -> int:
    """The first that holds the inputs. The whole range takes the rest, and refuses what is outside it."""
    lengths = [(spec.axis, tensors[name].shape[0]) for name, spec in graph.inputs.items() if spec.axis]
    for index, ranges in enumerate(profiles(graph)):
        if all(ranges[axis].least <= length <= ranges[axis].most for axis, length in lengths):
            return index
    return len(graph.profiles)
