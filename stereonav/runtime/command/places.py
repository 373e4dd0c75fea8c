"""Commands that name a marked place and give no distance."""

import unicodedata
from collections.abc import Collection

from stereonav.errors import InputError
from stereonav.runtime.command.forms import CLOSING, LEAD, PASSING
from stereonav.runtime.command.lengths import with_lengths
from stereonav.runtime.command.offsets import THE_START
from stereonav.runtime.command.phrases import PHRASES
from stereonav.runtime.command.rules import Pattern, Refusal, Rule, Token, fold
from stereonav.runtime.command.vocabulary import DOUBTS, NOUN
from stereonav.runtime.command.words import tokenize

START = "start"
_LONGEST_NAME = 60
_USABLE = Pattern(
    f"^ (?! …* ({DOUBTS} | LENGTH) | (back | front | rear | wait | halt) $) …* ({NOUN} | NUMBER)"
)
_TO_THE_START = [Rule(f"({THE_START}) (point | position | from)?", START)]
_GOING = Pattern(f"^ (?! THEN) ({PASSING}* {LEAD} MARKED {CLOSING} | MARKED $)")


def place_name(text: str) -> str:
    """The key for a place: "The Kitchen." is "kitchen"."""
    name = (
        " ".join(unicodedata.normalize("NFKC", text).lower().split())
        .strip(" .,!?\"'“”‘’")
        .removeprefix("the ")
    )
    try:
        if len(name) <= _LONGEST_NAME and _USABLE.find(with_lengths(tokenize(name))):
            return name
    except Refusal as refusal:
        raise InputError(f"cannot use that name for a place: {refusal}") from None
    raise InputError(
        f'a place needs a name such as "kitchen", of up to {_LONGEST_NAME} characters, '
        'and not a length, a direction or a word such as "no"'
    )


def named_place(text: str, names: Collection[str]) -> str | None:
    """The one of `names` that is beyond doubt the command's only destination."""
    try:
        words = fold(tokenize(unicodedata.normalize("NFC", text)), _TO_THE_START)
        found = [name for name in names if _leads_to(words, [token.symbol for token in tokenize(name)])]
    except Refusal:
        return None
    return found[0] if len(found) == 1 else None


def _leads_to(words: list[Token], name: list[str]) -> bool:
    symbols = [token.symbol for token in words]
    for start in [at for at in range(len(words)) if symbols[at : at + len(name)] == name][-1:]:
        end = start + len(name)
        start -= symbols[start - 1 : start] == ["the"]
        marked = [*words[:start], words[start]._replace(symbol="MARKED"), *words[end:]]
        return bool(_GOING.find(fold(with_lengths(marked), PHRASES)))
    return False
