"""Typed text as lower-case words, digits and marks."""

import re
import unicodedata

from stereonav.runtime.command.rules import Refusal, Token

MAX_CHARACTERS = 2000

_PLAIN = {
    **dict.fromkeys("\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", ""),
    **dict.fromkeys("‘’′´`ʼ", "'"),
    **dict.fromkeys("“”″„", '"'),
    **dict.fromkeys("‐‑‒–", "-"),
    **dict.fromkeys("°º˚", " degrees "),
    **dict.fromkeys("~≈∼", " about "),
    **dict(zip("⁄。[]", "/.()", strict=True)),
    **dict(zip("—−&@<>", (" - ", " minus ", " and ", " at ", " less ", " more "), strict=True)),
}
_TOKEN = re.compile(
    r"""
      (?P<oclock> o\ ?'?[ -]?clock\b )
    | (?P<minus> (?<![\d-])-(?=\.?\d) )
    | (?P<hyphen> (?<=\w)-(?=[^\W\d]) | (?<=\d)-(?=\d/\d) )
    | (?:(?<=\()|(?<=\(-)) [\d.]+ (?=,[\d.]+\))  # The comma in (4,1) is no decimal comma.
    | \.?\d+ (?:[.,/a-ln-z]\d+)*  # 1e1 and 3x4 stay whole, but not 1m50cm.
    | \b [a-z]+ \.?\d \w*  # One word, as the l in l5m may be a 1.
    | [^\W\d_]+ (?:'[^\W\d_]+)?
    | '' | -- | \.\.+ | \S
    """,
    re.VERBOSE,
)
# A list and not a similarity, which would take "lift" for "left" and "head" for "ahead".
_VARIANTS = (
    "forward forwards fwd foward fowards forwad froward forwrd, backward backwards, ahead ahed ahaed, "
    "straight strait stright straigt, behind behing, left leftward leftwards, right rightward rightwards, "
    "toward towards, forty fourty, degrees degree deg, you u, your ur, the teh, please pls plz, thanks thx, "
    "until till til, and n, through thru, coordinates coordinate coords, - --, \" ''"
)
_SPELLINGS = {variant: words[0] for words in map(str.split, _VARIANTS.split(",")) for variant in words}
_ABBREVIATIONS = ("m", "cm", "mm", "ft", "in", "yd", "yds", "degrees")


def tokenize(text: str) -> list[Token]:
    if len(text) > MAX_CHARACTERS:
        raise Refusal(f"the command is longer than {MAX_CHARACTERS} characters")
    pieces = [_plain(character) for character in text]
    origins = [index for index, piece in enumerate(pieces) for _ in piece]
    tokens: list[Token] = []
    for found in _TOKEN.finditer("".join(pieces)):
        start, end = origins[found.start()], origins[found.end() - 1] + 1
        word = found.lastgroup or re.sub(r"\b'\b", "", found[0])
        word = _SPELLINGS.get(word, word)
        abbreviates = word == "." and tokens and tokens[-1].words in _ABBREVIATIONS
        if word != "hyphen" and not (abbreviates and text[end : end + 3].lstrip()[:1].islower()):
            tokens.append(Token(word, word, start, end))
    quoted = len(tokens) > 1 and tokens[0].words == tokens[-1].words in ('"', "'")
    return tokens[1:-1] if quoted else tokens


def _plain(character: str) -> str:
    if character in _PLAIN:
        return _PLAIN[character]
    category = unicodedata.category(character)
    if category == "Nd":
        return str(unicodedata.digit(character))
    folded = unicodedata.normalize("NFKC", character)
    if unicodedata.name(character, "").startswith("VULGAR FRACTION"):
        return " " + folded.replace("⁄", "/")
    # Folding would turn 3² into 32, and the rest can hide or reorder what the user sees.
    if category in ("No", "Nl", "Cc", "Cf", "Cs") and not character.isspace():
        raise Refusal(f"the character {character!a} is not understood")
    return "".join(_PLAIN.get(part, part) for part in folded.lower())
