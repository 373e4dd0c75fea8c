"""Which precision each graph runs in: the one asked for, unless it failed here or was no faster."""

import logging
from collections.abc import Callable
from typing import NamedTuple

from stereonav.bundle import Bundle, Graph
from stereonav.engines import receipts
from stereonav.engines.interface import Backend
from stereonav.engines.widening import wider
from stereonav.errors import InputError, StereoNavError

log = logging.getLogger(__name__)


class Choice(NamedTuple):
    """`failures` says, in a sentence each, why narrower precisions cannot be used."""

    graph: Graph
    failures: tuple[str, ...] = ()
    int8_was_slower: bool = False


def _sentence(graph: Graph, other: Graph, cause: str) -> str:
    return f"{graph.name} falls back from {graph.precision} to {other.precision}: {cause}"


def recorded(bundle: Bundle, backend: Backend, graph: Graph) -> Choice:
    """What earlier checks on this machine have put in the place of `graph`, if anything."""
    receipt = receipts.current(bundle, backend, graph)
    if receipt and (other := wider(bundle, graph)):
        if receipt.failure:
            choice = recorded(bundle, backend, other)
            return choice._replace(failures=(_sentence(graph, other, receipt.failure), *choice.failures))
        if receipt.autotune and not receipt.autotune.int8_pays:
            return recorded(bundle, backend, other)._replace(int8_was_slower=True)
    return Choice(graph)


class Fallback:
    """`accept` raises one of `failures` for a graph that cannot be used. `record` keeps the cause."""

    def __init__(
        self,
        bundle: Bundle,
        accept: Callable[[Graph], None],
        record: Callable[[Graph, str], None],
        failures: type[StereoNavError],
    ) -> None:
        self._bundle, self._accept, self._record, self._failures = bundle, accept, record, failures

    def first_accepted(self, graph: Graph) -> Graph:
        try:
            self._accept(graph)
        except InputError:
            raise  # A damaged bundle is no fault of the precision.
        except self._failures as error:
            return self.replace(graph, error)
        return graph

    def replace(self, graph: Graph, error: StereoNavError) -> Graph:
        """Records the failure only once there is something to run instead."""
        other = wider(self._bundle, graph)
        if other is None:
            raise error
        # An error's last clause is its next step, which is being taken.
        cause = str(error).rsplit("; ", 1)[0]
        log.warning("%s", _sentence(graph, other, cause))
        accepted = self.first_accepted(other)
        self._record(graph, cause)
        return accepted
