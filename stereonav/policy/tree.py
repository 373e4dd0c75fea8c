"""Answers that the model can give, laid out as one tree, so that one pass scores them all."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from stereonav.actions import Action

# The columns of the decoder's logits.
CHOICES = ("stop", "move", "turn", " left", " right")
WORDS = (*CHOICES, " forward", " here", ",")
_VERBS, _SIDES = slice(0, 3), slice(3, 5)
_TURN = 2

# The actions said so far. A stop ends the answer, so no prefix holds one.
Prefix = tuple[Action, ...]
MOVES = (Action.FORWARD, Action.LEFT, Action.RIGHT)


def _softmax(logits: np.ndarray) -> np.ndarray:
    weights = np.exp(logits.astype(np.float64) - logits.max())
    return weights / weights.sum()


def choose(at_verb: np.ndarray, after_turn: np.ndarray) -> tuple[Action, np.ndarray]:
    """The greedy action, and the four actions' probabilities, from the logits at its two choice points.

    The verb is chosen first and the side second, so the action is not always the most probable of the four.
    """
    verbs, sides = _softmax(at_verb[_VERBS]), _softmax(after_turn[_SIDES])
    verb = int(verbs.argmax())
    action = Action(verb + int(sides.argmax()) if verb == _TURN else verb)
    return action, np.concatenate([verbs[:_TURN], verbs[_TURN] * sides])


def _text(prefix: Prefix) -> str:
    return "".join(f"{action.text}," for action in prefix)


def read_plan(logits: Mapping[str, np.ndarray], plan: int) -> tuple[Prefix, np.ndarray]:
    """The greedy actions and their probabilities, as far as the `logits` after each text reach."""
    actions: Prefix = ()
    probabilities = []
    while not is_whole(actions, plan) and (text := _text(actions)) in logits:
        action, shares = choose(logits[text], logits[text + "turn"])
        actions += (action,)
        probabilities.append(shares)
    return actions, np.array(probabilities)


def is_whole(actions: Prefix, plan: int) -> bool:
    return len(actions) == plan or Action.STOP in actions


def every_prefix(plan: int) -> list[Prefix]:
    return [prefix for length in range(plan) for prefix in product(MOVES, repeat=length)]


def tokens_for(prefixes: Collection[Prefix]) -> int:
    """Each has a `turn` after it, and adds "move forward," or a side and a comma to its parent's tokens."""
    return sum(1 if not prefix else 4 if prefix[-1] == Action.FORWARD else 3 for prefix in prefixes)


@dataclass
class _Node:
    word: str
    depth: int
    end: int = 0


class AnswerTree:
    """The tokens that score the next action after each of `prefixes`, which hold each other's parents.

    They are in depth-first order: token i continues token j exactly when j < i < ends[j].
    """

    def __init__(self, prefixes: Collection[Prefix]) -> None:
        self._prefixes = prefixes
        self._nodes: list[_Node] = []
        # From the answer so far to the token whose logits choose what follows; −1 is the prompt's last.
        self.points: dict[str, int] = {}
        self._grow((), 0)
        self.words = [node.word for node in self._nodes]
        self.depths = np.array([node.depth for node in self._nodes])
        self.ends = np.array([node.end for node in self._nodes])

    def _grow(self, prefix: Prefix, depth: int) -> None:
        """Adds what may follow `prefix`, whose last token is the newest node."""
        self.points[_text(prefix)] = len(self._nodes) - 1
        self._continue((*prefix, Action.FORWARD), depth, ("move", " forward", ","))
        turn = _Node("turn", depth)
        self.points[_text(prefix) + "turn"] = len(self._nodes)
        self._nodes.append(turn)
        self._continue((*prefix, Action.LEFT), depth + 1, (" left", ","))
        self._continue((*prefix, Action.RIGHT), depth + 1, (" right", ","))
        turn.end = len(self._nodes)

    def _continue(self, prefix: Prefix, depth: int, words: tuple[str, ...]) -> None:
        if prefix not in self._prefixes:
            return
        chain = [_Node(word, depth + offset) for offset, word in enumerate(words)]
        self._nodes += chain
        self._grow(prefix, depth + len(words))
        for node in chain:
            node.end = len(self._nodes)
