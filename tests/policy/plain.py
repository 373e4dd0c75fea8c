"""A decision by the plain recipe, token by token, against which the policy is checked."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stereonav.actions import Action
from stereonav.benchmarks.reference import prefill
from stereonav.model.network import Network
from stereonav.policy.prompt import FRAME, Prompt
from stereonav.policy.tree import choose


@dataclass(frozen=True)
class PlainDecision:
    actions: list[Action]
    probabilities: np.ndarray
    disparity: np.ndarray | None


def next_action(generator):
    """Says the action's verb. The odds of the sides need `turn` too, which is unsaid if it lost."""
    at_verb, cache = generator.choices(), generator.cache
    generator.say("turn")
    action, probabilities = choose(at_verb, generator.choices())
    if action in (Action.STOP, Action.FORWARD):
        generator.cache = cache
        generator.say(action.text.split()[0])
    return action, probabilities


@torch.inference_mode()
def decide_plainly(
    network: Network, prompt: Prompt, instruction: str, frames: Sequence[np.ndarray], depth: bool = False
) -> PlainDecision:
    """`frames` is the history, then the current frame."""
    device = network.language.embed_tokens.weight.device
    ids = torch.tensor(prompt.whole(instruction, len(frames) - 1), device=device)
    pixels = [torch.tensor(frame, device=device) for frame in frames]
    generator, encoded = prefill(network, ids, prompt.ids.answer, pixels)
    actions: list[Action] = []
    probabilities = []
    while len(actions) < network.config.plan and Action.STOP not in actions:
        if actions:
            generator.say(",")
        action, shares = next_action(generator)
        generator.say(" " + action.text.split()[1])
        actions.append(action)
        probabilities.append(shares)
    disparity = None
    if depth:
        hidden = generator.hidden[:, ids == FRAME][:, -network.config.frame_tokens :]
        disparity = network.disparity(pixels[-1], hidden, encoded)[0].cpu().numpy()
    return PlainDecision(actions, np.array(probabilities), disparity)
