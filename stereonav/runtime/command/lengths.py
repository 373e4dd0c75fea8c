"""Rules that make each length a LENGTH, in metres, and each other number a NUMBER."""

import math
import re

from stereonav.runtime.command.rules import Refusal, Rule, Token, fold

METRES = "m|meter|meters|metre|metres|mtr|mtrs|meteres|metrs"
_CENTIMETRES = "cm|cms|centimeter|centimeters|centimetre|centimetres"
_MILLIMETRES = "mm|millimeter|millimeters|millimetre|millimetres"
_FEET, _INCHES = "ft|foot|feet|'", 'in|inch|inches|"'
_UNITS = {METRES: 1, _CENTIMETRES: 0.01, _MILLIMETRES: 0.001, "km|kilometers|kilometres": 1000}
_UNITS |= {"yd|yds|yard|yards": 0.9144, _FEET: 0.3048, _INCHES: 0.0254}
_UNIT = f"(?! in (front | back | reverse | the | a | your)) ({'|'.join(_UNITS)})"
# "1 m and 50 cm" is one length, except in "forward 1 m and 50 cm left".
_TWO_UNITS = f"""(?! ((?<= forward) | (?<= ahead) | (?<= back)) … (and | ,) … (to …)? (left | right))
    (?! ((?<= left) | (?<= right)) … (and | ,) … (forward | ahead | back…))
    (LENGTH[{METRES}] (and | ,)? LENGTH[{_CENTIMETRES}] | LENGTH[{_FEET}] (and | ,)? LENGTH[{_INCHES}])"""

ONES = "one|two|three|four|five|six|seven|eight|nine"
_SMALL = f"zero|{ONES}|ten|eleven|twelve|thirteen|fourteen|fifteen|sixteen|seventeen|eighteen|nineteen"
TENS = "twenty|thirty|forty|fifty|sixty|seventy|eighty|ninety"
_VALUES: dict[str, float] = {name: value for value, name in enumerate(_SMALL.split("|"))}
_VALUES |= {name: 10 * value for value, name in enumerate(f"{TENS}|hundred".split("|"), 2)}
_VALUES |= {"dozen": 12, "half": 1 / 2, "third": 1 / 3, "thirds": 1 / 3, "quarter": 1 / 4, "quarters": 1 / 4}


def product(*values: complex) -> complex:
    return math.prod(values)


def _decimals(*digits: int) -> float:
    return sum(digit / 10**place for place, digit in enumerate(digits, 1))


def _in_unit(names: str, metres: float) -> Rule:
    return Rule(f"NUMBER ish? (?= {_UNIT}) ({names}) AND_A_SHARE?", "LENGTH", lambda *n: metres * sum(n))


def _in_two_units(large: float, small: float) -> float:
    if small >= large:
        raise Refusal("it may give one length twice")
    return large + small


_RULES = [
    Rule("(a | one)? (half | quarter) | (a | one) third | two thirds | three quarter…", "SHARE", product),
    Rule(f"(?<! the) (?<! a) point (zero|{ONES}){{1,3}}", "DECIMALS", _decimals),
    Rule(f"({TENS}) ({ONES})? | {_SMALL} | a dozen", "DIGITS"),
    Rule("(a | DIGITS) hundred", "DIGITS", product),
    Rule("DIGITS[hundred] and? DIGITS", "DIGITS"),
    Rule(f"and (?! SHARE[^half]) SHARE (?! (of? a)? {_UNIT})", "AND_A_SHARE"),
    Rule(f"DIGITS (DECIMALS | and? SLASHED | and SHARE | AND_A_SHARE | of a (?= {_UNIT}))?", "NUMBER"),
    Rule(f"DECIMALS | (SHARE | SLASHED) (of? (a | an)? (?= {_UNIT}))?", "NUMBER"),
    Rule(f"(a | an) (?! ' | \") (?= {_UNIT})", "NUMBER", lambda: 1),
    *(_in_unit(names, metres) for names, metres in _UNITS.items()),
    Rule(_TWO_UNITS, "LENGTH", _in_two_units),
    Rule(rf"LENGTH[(?!0)\d+\.\d\d\d ({_CENTIMETRES}|{_MILLIMETRES})]", "UNCLEAR"),
    *(Rule(f"(minus | negative) {kind}", kind, lambda value: -value) for kind in ("NUMBER", "LENGTH")),
]


def with_lengths(tokens: list[Token]) -> list[Token]:
    return fold([_valued(token) for token in tokens], _RULES)


def _valued(token: Token) -> Token:
    word = token.symbol
    if re.fullmatch(r"[1-9]\d{0,2},\d{3}", word):
        raise Refusal(f"{word} may have a decimal comma or a thousands separator")
    # Not any fraction: people also write "2/3 m" for "two or three metres".
    if word in ("1/2", "1/3", "1/4", "3/4"):
        return token._replace(symbol="SLASHED", value=int(word[0]) / int(word[2]))
    if re.fullmatch(r"\d{0,6}\.\d+|\d{1,6}(,\d+)?", word):
        return token._replace(symbol="DIGITS", value=float(word.replace(",", ".")))
    return token._replace(symbol="UNCLEAR" if re.match(r"\.?\d", word) else word, value=_VALUES.get(word))
