"""The runs by which an engine is accepted, all made from its graph's one stored check."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from stereonav.bundle import Check, Graph

# For each output, the elements to compare and what they should be.
Pairs = dict[str, tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Case:
    """`label` ends the sentence "it is wrong …". `pairs` takes the whole outputs of a run on `inputs`."""

    label: str
    inputs: dict[str, np.ndarray]
    pairs: Callable[[Mapping[str, np.ndarray]], Pairs]


def cases(graph: Graph, check: Check, every_shape: bool) -> Iterator[Case]:
    """A back end that compiles or captures for each shape asks for `every_shape` that the policy runs."""

    def pairs(outputs: Mapping[str, np.ndarray]) -> Pairs:
        return {name: (Check.sample(values), check.expected[name]) for name, values in outputs.items()}

    yield Case("on the stored input", check.inputs, pairs)
