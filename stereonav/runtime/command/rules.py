"""The one mechanism: patterns over tokens, and rules that fold each match into a single token."""

import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

_Value = Callable[..., complex]
_SYNTAX = re.compile(
    r"\(\?<(?P<sign>[=!]) (?P<behind>\S+?)\)|\(\?[=!]|\{[\d,]+\}|\s+"
    r"|(?P<symbol>(?:\\.|[^\s()|?*+{^$[])+)(?:\[(?P<words>.*?)\])?"
)


class Refusal(Exception):
    """Why a command has no certain target."""


class Token(NamedTuple):
    """A word, or a phrase under a symbol in capitals. `start` and `end` are in what the user typed."""

    symbol: str
    words: str
    start: int
    end: int
    value: complex | None = None


class Pattern:
    """A regular expression whose atoms are tokens, as in `go (to | toward) THING`.

    … is any token, and …ly any word that ends so. THING[left|right] has one of those words, and THING[^the]
    begins with that one.
    """

    def __init__(self, source: str) -> None:
        self._regex = re.compile(_SYNTAX.sub(_translate, source))

    def find(self, tokens: Sequence[Token]) -> list[slice]:
        spelt = [_spell(token) for token in tokens]
        index = {start: at for at, start in enumerate(itertools.accumulate(map(len, spelt), initial=0))}
        return [slice(index[run.start()], index[run.end()]) for run in self._regex.finditer("".join(spelt))]


class Rule(Pattern):
    """Folds each match into `symbol`, or with None drops it. `value` gets its tokens' values."""

    def __init__(self, source: str, symbol: str | None, value: _Value = lambda *values: sum(values)) -> None:
        super().__init__(source)
        self.symbol, self.value = symbol, value


def fold(tokens: Sequence[Token], rules: Iterable[Rule]) -> list[Token]:
    folded = list(tokens)
    for rule in rules:
        for run in reversed(rule.find(folded)):
            phrase = folded[run]
            words = " ".join(token.words for token in phrase)
            value = rule.value(*(token.value for token in phrase if token.value is not None))
            start, end = phrase[0].start, phrase[-1].end
            folded[run] = [Token(rule.symbol, words, start, end, value)] if rule.symbol else []
    return folded


def one_of(phrases: str) -> str:
    """A pattern for any of the comma-separated phrases. The longest wins."""
    return f"({'|'.join(sorted(phrases.split(','), key=lambda phrase: -len(phrase.split())))})"


def _spell(token: Token) -> str:
    words = f"~{token.words.replace(' ', '~')}~" if token.symbol.isupper() else ""
    return f"<{words} {token.symbol}>"


def _translate(found: re.Match[str]) -> str:
    if found["behind"]:
        return f"(?<{found['sign']} {found['behind']}>)"
    if not (symbol := found["symbol"]):
        return found[0].strip()
    words = r"\S*" if symbol.isupper() or symbol == "…" else ""
    if found["words"]:
        wanted = found["words"].replace(" ", "~").replace("^", "(?<=<~)").replace("$", r"(?=~ )")
        words = rf"\S*~(?:{wanted})~\S*"
    return f"(?:<{words} {symbol.replace('…', '[^>]*')}>)"
