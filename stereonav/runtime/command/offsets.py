"""Rules for the phrase that places something. Its value is metres forward + metres left * 1j.

AHEAD, BEHIND and SIDE give one axis. A POINT gives both, by two lengths or a bearing, as do COORDINATES. An
ANCHORED offset says that it is from the start, and a MOVE has a verb for its direction.
"""

import cmath
import math

from stereonav.runtime.command.lengths import METRES, ONES, TENS, product
from stereonav.runtime.command.rules import Refusal, Rule
from stereonav.runtime.command.vocabulary import HEDGE, LABELS, MOVE, NOUN

OFFSET = "(AHEAD | BEHIND | SIDE | POINT | COORDINATES | ANCHORED | MOVE)"
THE_START = """(the | your) start | (the | your) (start | starting | initial) (point | position)
    | where you (start | started | began)"""
_ORIGIN = f"""(,? (from | of | relative to) (where you (are standing | are | stand) now? | here | you
    | the robot | your current? position | {THE_START}) (point | position)?)?"""
_DISTANCE = f"{HEDGE}{{0,2}} LENGTH (or so | ish)?"
_OWN, _YOU = "(the | your | the robots)", "(you | the robot)"
_HALL = "((down | along) (the | this) (hall | hallway | corridor | aisle))"
_SIDE = f"""((directly | off | over | sideways)? (to | on | toward) {_OWN}? | directly | sideways
    | (?! right (now | away | there | here | to | into | at | next | by (?! {_DISTANCE}))))
    (left | right) hand? side? (of {_YOU})?"""
_DIRECTION = f"""((straight | directly | dead | right | just)?
    ((up? ahead | forward | in? front | infront) (of {_YOU})? {_HALL}? | behind {_YOU}? | in reverse)
    | (straight | directly)? (back | backward) (?! to) | to {_OWN} (front | rear | back)
    | in the (forward | backward) direction | straight (?! to) (on | {_HALL})? | {_SIDE})"""
_VERBS = "back up|back off|back away|reverse|retreat|advance"
# "The door on the left, 3 m away" names a side of the room and not a bearing; so does "to the front".
_LEADING = f"(?! on | to {_OWN} (front | back | rear) | ^ right ,) (({_VERBS}) backward? | {_DIRECTION})"
# In "forward 3 m left 2 m" each direction leads its length, but in "3 m forward 2 m left" none does.
_LEG = f"""((straight | forward) for? {_DISTANCE} straight? (ahead | forward)
    | {_LEADING} (a (little | tiny)? bit)? (by | for | : | = | , (its | it is)?)? {_DISTANCE} away?
      ((?! away | {_DIRECTION}) | (?= {_DIRECTION} (by | for | : | =)? {_DISTANCE} (?! {_DIRECTION})))
    | {_DISTANCE} (away (, (?! right))? (?! on))? {_DIRECTION}) {_ORIGIN}"""
_AND = r"((, | ;)? and? | / | \+)"
_AT = f"((at | toward) {HEDGE}?)? your?"
_RANGE = f"{_DISTANCE} ((away | out) (from you)?)?"
_X, _Y = (rf"{axis} (= | :)? \+? (NUMBER | LENGTH[{METRES}])" for axis in "xy")
_BARE = "((?<= to) | (?<= :) | (?<= coordinates) | (?<= position))"
_PAIR = r"(?! …[\d+,\d+] | … , …[\d+,\d+]) (NUMBER , NUMBER | LENGTH , LENGTH)"


def _hour(hour: float) -> complex:
    if not 1 <= hour <= 12 or hour % 0.5:
        raise Refusal(f"there is no {hour:g} o'clock")
    return cmath.rect(1, -hour * math.tau / 12)


def _degrees(degrees: float) -> complex:
    if degrees > 180:
        raise Refusal(f"{degrees:g} degrees is more than half a turn")
    return cmath.rect(1, math.radians(degrees))


OFFSETS = [
    # A number that may have begun earlier, or whose beginning may belong to a name.
    Rule("NUMBER ((to | or | and | -)? (NUMBER | LENGTH) | (x | by) LENGTH)", "RANGE"),
    Rule(f"the {LABELS} NUMBER ,? maybe? LENGTH", "RANGE"),
    Rule(rf"{LABELS} LENGTH[^\d+,\d+] | (to | at) {LABELS} LENGTH[^({TENS}|\w+ and|\d+ \d/\d)]", "UNCLEAR"),
    Rule(f"(?! {HEDGE} | {MOVE}) ({NOUN} | to) LENGTH[^point]", "UNCLEAR"),
    Rule(f"(tw… | thir… | …ty | hund…) LENGTH[^({ONES})]", "UNCLEAR"),
    Rule(f"{_AT} NUMBER oclock (position | direction)?", "BEARING", _hour),
    Rule(f"{_AT} NUMBER degrees {_SIDE}", "BEARING", _degrees),
    Rule("BEARING[right]", "BEARING", complex.conjugate),
    Rule(f"({_RANGE} ,? to? BEARING | BEARING ,? (and | for | at)? {_RANGE}) {_ORIGIN}", "POINT", product),
    Rule(_LEG, "LEG"),
    # In "4 m ahead and 2 to the left" the second number is in metres too.
    Rule(f"(?! LEG[{METRES}]) LEG ,? and {HEDGE}? NUMBER", "UNCLEAR"),
    Rule(f"(?<= LEG) ,? and {HEDGE}? NUMBER off? to {_OWN} (left | right)", "LEG"),
    Rule("LEG[behind|backward|back|rear|reverse|retreat]", "BEHIND", lambda metres: -metres),
    Rule("LEG[ahead|forward|front|infront] | (?! LEG[left|right]) LEG", "AHEAD"),
    Rule("LEG[left]", "SIDE", lambda metres: metres * 1j),
    Rule("LEG", "SIDE", lambda metres: metres * -1j),
    # Someone who goes left "for" 2 m, or left and then "straight", may well have turned.
    Rule(f"(AHEAD | BEHIND) {_AND} SIDE", "POINT"),
    Rule(f"(?! SIDE[for]) SIDE {_AND} (?! …[for|advance|straight(?! ahead)]) (AHEAD | BEHIND)", "POINT"),
    Rule(rf"{_X} {_AND} {_Y} | \( {_PAIR} \) | {_BARE} {_PAIR}", "COORDINATES", complex),
    Rule(f"{_Y} {_AND} {_X}", "COORDINATES", lambda y, x: complex(x, y)),
    Rule(rf"\( COORDINATES \) | COORDINATES in? ({METRES})", "COORDINATES"),
    Rule(f"(?= …[{_VERBS}]) {OFFSET}", "MOVE"),
    Rule(f"(?= …[start|started|starting|began|initial|now]) (?! MOVE) {OFFSET}", "ANCHORED"),
]
