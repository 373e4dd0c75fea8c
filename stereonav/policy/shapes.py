"""The few shapes in which the decoder runs, so that no instruction needs a capture or a warm-up of its own.

The cache holds the opening, a slot for each frame of the history, a decision's bucket, and a second pass.
"""

from dataclasses import dataclass

from stereonav.bundle import Axis, Graph
from stereonav.policy.draft import choose_bucket
from stereonav.policy.prompt import Prompt
from stereonav.policy.tree import every_prefix, tokens_for

# The mask's axis. The others are "new" for a pass's rows, "total" for its keys, and "wanted".
PAIRS = "new*total"
SECOND_PASS = 32
USUAL_INSTRUCTION_TOKENS = 29

_TILE = 128
# Rows beyond the smallest bucket: close together for usual instructions, and then doubling.
_BEYOND = (0, 32, 64, 128, 256, 512, 1024)


def run_lengths(new: int, total: int, wanted: int | None = None) -> dict[str, int]:
    return {"new": new, "total": total, PAIRS: new * total} | ({"wanted": wanted} if wanted else {})


def _ranges(least: dict[str, int], usual: dict[str, int], most: dict[str, int]) -> dict[str, Axis]:
    return {axis: Axis(least=least[axis], usual=usual[axis], most=most[axis]) for axis in usual}


@dataclass(frozen=True)
class Shapes:
    """`buckets` are the lengths to which a decision is padded. The longest always holds the whole tree.

    `last` asks about the last graph, which finishes `wanted` rows and has no part in a prefill.
    """

    prompt: Prompt
    plan: int
    buckets: tuple[int, ...]

    @classmethod
    def for_export(cls, prompt: Prompt, plan: int) -> "Shapes":
        smallest = -(-prompt.text_length(1) // _TILE) * _TILE
        longest = len(prompt.frame) + prompt.longest_closing + tokens_for(every_prefix(plan))
        return cls(
            prompt, plan, (*(smallest + more for more in _BEYOND if smallest + more < longest), longest)
        )

    @classmethod
    def of(cls, graph: Graph, prompt: Prompt, plan: int) -> "Shapes":
        """Those that a decoder graph was exported for."""
        buckets = {run["new"] for run in graph.runs if run["total"] - run["new"] == prompt.longest_past}
        return cls(prompt, plan, tuple(sorted(buckets)))

    @property
    def points(self) -> int:
        """The rows that a decision finishes: enough for the whole tree, whatever its draft."""
        return 2 * len(every_prefix(self.plan))

    def bucket_for(self, instruction_tokens: int) -> tuple[int, float]:
        """A decision's rows, and the prior's chance that it needs a second pass."""
        return choose_bucket(self.plan, self.prompt.text_length(instruction_tokens), self.buckets)

    def prefills(self) -> list[tuple[int, int]]:
        """The first cache row and the length of each: of the sentence for no history, then of the slots."""
        opening, frame = len(self.prompt.ids.opening), len(self.prompt.frame)
        starts = range(opening, self.prompt.longest_past - frame + 1, frame)
        return [(opening, len(self.prompt.ids.no_history)), *((start, frame) for start in starts)]

    def _decision(self, bucket: int, wanted: int | None) -> dict[str, int]:
        return run_lengths(bucket, self.prompt.longest_past + bucket, wanted)

    def _second_pass(self, bucket: int, last: bool) -> dict[str, int]:
        total = self.prompt.longest_past + bucket + SECOND_PASS
        return run_lengths(SECOND_PASS, total, SECOND_PASS if last else None)

    def runs(self, last: bool) -> list[dict[str, int]]:
        prefills = [] if last else [run_lengths(rows, start + rows) for start, rows in self.prefills()]
        wanted = (self.points, len(self.prompt.frame_rows)) if last else (None,)
        decisions = [self._decision(bucket, rows) for bucket in self.buckets for rows in wanted]
        return prefills + decisions + [self._second_pass(bucket, last) for bucket in self.buckets[:-1]]

    def axes(self, last: bool) -> dict[str, Axis]:
        """Any shorter run is allowed too: the benchmark's token-by-token baseline pads nothing."""
        new = max(self.buckets[-1], len(self.prompt.ids.no_history), SECOND_PASS)
        wanted = max(self.points, len(self.prompt.frame_rows), SECOND_PASS)
        usual = self._decision(self.bucket_for(USUAL_INSTRUCTION_TOKENS)[0], self.points if last else None)
        most = run_lengths(new, self.prompt.longest_past + new + SECOND_PASS, wanted)
        return _ranges(run_lengths(1, 1, 1), usual, most)

    def profiles(self, last: bool) -> list[dict[str, Axis]]:
        """For a frame's prefill, and for short passes."""
        slots = [run_lengths(rows, start + rows) for start, rows in self.prefills()[1:]]
        usual = self._second_pass(self.bucket_for(USUAL_INSTRUCTION_TOKENS)[0], last)
        short = _ranges(run_lengths(1, 1, 1), usual, self._second_pass(self.buckets[-1], last))
        return [short] if last else [_ranges(slots[0], slots[len(slots) // 2], slots[-1]), short]
