"""The prompt as token ids. An instruction is always plain text, whatever it looks like."""

import json
from collections.abc import Callable

from tokenizers import Tokenizer

from stereonav.bundle import PromptIds
from stereonav.config import ModelConfig
from stereonav.errors import InputError
from stereonav.policy.tree import WORDS

# Stands for a position that a frame's token fills.
FRAME = -1
# No token is longer, so a text with more characters per token of room cannot fit and need not be read.
_LONGEST_TOKEN = 256


def _encoder(tokenizer_json: str) -> Callable[[str], list[int]]:
    tokenizer = Tokenizer.from_str(tokenizer_json)
    return lambda text: list(tokenizer.encode(text, add_special_tokens=False).ids)


def split_tokenizer(tokenizer_json: str, config: ModelConfig) -> tuple[str, PromptIds]:
    """A tokenizer that knows no control tokens, and the ids of the prompt's parts that contain them."""
    whole = json.loads(tokenizer_json) | {"truncation": None, "padding": None}
    encode, prompt = _encoder(json.dumps(whole)), config.prompt
    for word in WORDS:
        if len(encode(word)) != 1:
            raise ValueError(f"{word!r} is not a single token")
    if len(encode(prompt.frame_open)) != 1:
        raise ValueError(f"it has no {prompt.frame_open} token")
    ids = PromptIds(
        opening=encode(prompt.opening),
        no_history=encode(prompt.no_history),
        frame_open=encode(prompt.frame_open),
        frame_close=encode(prompt.frame_close),
        ending=encode(prompt.ending),
        answer={word: encode(word)[0] for word in WORDS},
    )
    return json.dumps(whole | {"added_tokens": []}, ensure_ascii=False), ids


class Prompt:
    """opening + (a frame for each of the history, or no_history) + a frame + closing."""

    def __init__(self, config: ModelConfig, plain_tokenizer_json: str, ids: PromptIds) -> None:
        self._text, self._encode, self.ids = config.prompt, _encoder(plain_tokenizer_json), ids
        self.frame = [*ids.frame_open, *[FRAME] * config.frame_tokens, *ids.frame_close]
        self.frame_rows = range(len(ids.frame_open), len(ids.frame_open) + config.frame_tokens)
        self.longest_past = len(ids.opening) + max(config.history * len(self.frame), len(ids.no_history))
        answer = 3 * config.plan
        self.longest_closing = config.language.max_tokens - self.longest_past - len(self.frame) - answer

    def past(self, slots: int) -> int:
        """The tokens before the current frame, after a history of so many frames."""
        return len(self.ids.opening) + (slots * len(self.frame) or len(self.ids.no_history))

    def text_length(self, instruction_tokens: int) -> int:
        """The current frame and the closing, with an instruction of that length or the longest that fits."""
        return len(self.frame) + min(len(self._close("go")) - 1 + instruction_tokens, self.longest_closing)

    def _close(self, instruction: str) -> list[int]:
        text = self._text.before_instruction + instruction + self._text.after_instruction
        return self._encode(text) + self.ids.ending

    def closing(self, instruction: str) -> list[int]:
        """Refuses an instruction that would not fit beside a full history, so no episode fails midway."""
        if not isinstance(instruction, str):
            raise InputError(f"the instruction is a {type(instruction).__name__}; pass its text as a str")
        if not instruction.strip():
            raise InputError("the instruction is empty; say where to go")
        try:
            instruction.encode()
        except UnicodeEncodeError:
            raise InputError("the instruction is not valid Unicode; check the terminal's encoding") from None
        readable = len(instruction) <= self.longest_closing * _LONGEST_TOKEN
        if readable and len(closing := self._close(instruction)) <= self.longest_closing:
            return closing
        room = self.longest_closing - len(self._close(""))
        raise InputError(
            f"the instruction is too long: the model has room for about {room} tokens; shorten it"
        )

    def whole(self, instruction: str, history: int) -> list[int]:
        past = self.frame * history or self.ids.no_history
        return self.ids.opening + past + self.frame + self.closing(instruction)
