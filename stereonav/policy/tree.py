"""Every answer that the model can give, laid out as one tree, so that one pass scores them all."""

from dataclasses import dataclass

import numpy as np

from stereonav.actions import Action

# The columns of the decoder's logits.
CHOICES = ("stop", "move", "turn", " left", " right")
WORDS = (*CHOICES, " forward", " here", ",")
_VERBS, _SIDES = slice(0, 3), slice(3, 5)
_TURN = 2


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


@dataclass
class _Node:
    word: str
    depth: int
    end: int = 0


class AnswerTree:
    """Tokens in depth-first order: token i continues token j exactly when j < i < ends[j]."""

    def __init__(self, plan: int) -> None:
        self._plan = plan
        self._nodes: list[_Node] = []
        # From the answer so far to the token whose logits choose what follows; −1 is the prompt's last.
        self.points: dict[str, int] = {}
        self._grow("", 0, plan)
        self.words = [node.word for node in self._nodes]
        self.depths = np.array([node.depth for node in self._nodes])
        self.ends = np.array([node.end for node in self._nodes])
        self._rows = {text: row for row, text in enumerate(self.points)}

    def _grow(self, text: str, depth: int, actions: int) -> None:
        """Adds what may follow `text`, whose last token is the newest node."""
        self.points[text] = len(self._nodes) - 1
        if actions > 1:
            self._continue(text, depth, ("move", " forward", ","), actions - 1)
        turn = _Node("turn", depth)
        self.points[text + "turn"] = len(self._nodes)
        self._nodes.append(turn)
        if actions > 1:
            for side in (" left", " right"):
                self._continue(text + "turn", depth + 1, (side, ","), actions - 1)
        turn.end = len(self._nodes)

    def _continue(self, text: str, depth: int, words: tuple[str, ...], actions: int) -> None:
        chain = [_Node(word, depth + offset) for offset, word in enumerate(words)]
        self._nodes += chain
        self._grow(text + "".join(words), depth + len(words), actions)
        for node in chain:
            node.end = len(self._nodes)

    def read(self, logits: np.ndarray) -> tuple[list[Action], np.ndarray]:
        """The greedy plan and its probabilities, from one row of logits for each of `points`."""
        text, probabilities = "", []
        actions: list[Action] = []
        while len(actions) < self._plan and Action.STOP not in actions:
            action, shares = choose(logits[self._rows[text]], logits[self._rows[text + "turn"]])
            actions.append(action)
            probabilities.append(shares)
            text += action.text + ","
        return actions, np.array(probabilities)
