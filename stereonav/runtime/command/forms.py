"""The forms in which an offset is the target's and seen from the start, and the causes to doubt it."""

from stereonav.runtime.command.offsets import OFFSET
from stereonav.runtime.command.phrases import MARK, NEAR, TARGET
from stereonav.runtime.command.rules import Pattern

GAP = f"({MARK} | and | THEN)"
LEAD = "(GO_TO | TO | STOP_AT)"
PASSING = f"((PAST | THROUGH | AVOID) THING (and THING)? | GO | {GAP})"
CLOSING = rf"\)? ({GAP} | STOP | STOP_THERE | AVOID THING (and THING)?)* (?<! and) (?<! THEN) $"
PLACE = "THING[(point|spot|place|position|location|coordinates|waypoint)$]"
_WAY = f"({PASSING} | {LEAD} THING (and THING)?)"
_DIRECTIONS = f"({_WAY} | TURN ((at | after | before) THING)? | STOP | STOP_THERE)*"
_GO_THERE = rf"\)? {GAP}* GO_THERE {CLOSING}"
_PLACED = f"(IS | ASIDE)? at? (?! MOVE) {OFFSET}"
_ONE_AXIS = "(AHEAD | BEHIND | SIDE)"

# "Go past the sofa to the door, 3 m ahead"; "Go to the red door. The door is 3 m ahead"
ROUTE = Pattern(
    f"""^ (?! THEN | and | {MARK}* TARGET_IS) ({_WAY}* | (?= …* ANCHORED) …* ({GAP} {_WAY}* | (?= TARGET_IS)))
    ({LEAD} THING (ASIDE | at)? | {LEAD} SAME {MARK} and? THING IS at? | TARGET_IS)
    (?! MOVE) {OFFSET} ({CLOSING} | {_GO_THERE})"""
)
_OTHER_FORMS = (
    # "Walk 3 m forward to the door". But "go back 3 m to the left" has two directions.
    f"""(?! …[back|up|down|forward|ahead|straight|stay|hold] {OFFSET})
    (GO (for | by | , | :)? | GO_TO | STOP | STOP_AT)? {OFFSET}
    (,? (TO | THROUGH) THING | TO me | , GO[^go$] | {GAP}* STOP_AT THING)? {CLOSING}""",
    # "The target is 3 m ahead. Turn left at the shelf." In one sentence, that would be a second leg.
    rf"""({TARGET} {_PLACED} | TARGET_IS {OFFSET})
    ({CLOSING} | {_GO_THERE} | {GAP}* GO[^go$] $ | (\. | !) (?! THEN | and) {_DIRECTIONS} $)""",
    # "There is a door 3 m ahead. Go there."
    f"""THERE_IS? THING {_PLACED}
    ({_GO_THERE} | ({GAP}* STOP_THERE | {MARK} {_DIRECTIONS} {LEAD} SAME) {CLOSING})""",
    f"{OFFSET} ,? (THERE_IS | IS) THING {_GO_THERE}",
    # "The door is 3 m ahead". But "puddle 2 m ahead" and "the wall is 1 m ahead, stop" are warnings.
    rf"""THING[^(the|that|this|your|my|our)|\d+$] (?! IS[are] | …{{0,2}} COORDINATES) {_PLACED}
    (?! {MARK}* STOP) {CLOSING}""",
)
OTHER_FORMS = Pattern(f"^ ((?! -) {MARK})* ({'|'.join(_OTHER_FORMS)})")

ELSEWHERE = "the distance may belong to something other than the target, or be measured from elsewhere"
_CAUSES = {
    "it has too many phrases": "^ …{60}",  # First, as it bounds the work of every pattern here.
    "{} is a range, or two numbers in a row": "RANGE",
    "the number in {} is unclear": "UNCLEAR",
    "{} may negate, correct or qualify it": "DOUBT",
    'it has a minus sign; say "behind" or "to the right"': "(?! COORDINATES) …[minus|negative]",
    "{} has no direction of the robot's (ahead, behind, left, right, 2 o'clock)": "LENGTH",
    "{} has no unit, such as m or ft": "NUMBER (ahead | forward | behind | left | right)",
    "it gives no distance in numbers": f"^ (?! …* {OFFSET}) | THING[m|cm|ft|feet|meters|metres|yards]",
    "it has several distances, as of a route's legs or of landmarks": f"{OFFSET} …* {OFFSET}",
    "it turns before the distance, so the direction is not the start's": f"TURN …* (?! ANCHORED) {OFFSET}",
    'it has a "left" or "right" without a distance': (
        "^ (?= …* (?! THING[on your left$] ASIDE SIDE[left] | THING[on your right$] ASIDE SIDE[right])"
        f" (THING[left|right] | TURN)) …* {_ONE_AXIS}"
    ),
    # "Only 2 m left"; "it's right about 3 m away"
    "{} may not mean a side": r"SIDE[^only \w+ \w+ left$] | (IS | ASIDE) SIDE[^right (about|around)]",
    "coordinates must be from the robot, not in another frame": (
        "^ (?= …* COORDINATES) …* THING[map|world|global|absolute|odom|odometry|gps|pixel]"
    ),
    "the distance may be measured from somewhere along the route, not from the start": (
        # "Go through the door and stop at the chair 2 m to your left"
        f"(THROUGH | THEN | GO[back] | {LEAD} THING …* {LEAD}) …* {_ONE_AXIS}"
        "| (PAST | AVOID | GO_TO[forward|ahead] | GO[forward|ahead|straight|up|down]) …* (BEHIND | SIDE)"
        # "Go to the sofa, then to the door, 3 m ahead and 2 m left"
        f"| ^ (?= …* THEN …* {OFFSET}) …* {LEAD} THING …* {LEAD} …* (POINT | COORDINATES)"
    ),
    ELSEWHERE: (
        # "The chair by the window 3 m ahead" places the window.
        rf"THING[{NEAR}|with] ((?! ASIDE[^\W|it|its|they|theyre|s?hes?|itll]) ASIDE)? at? {OFFSET}"
        # "Stop by the table, 1 m to the left" may measure from the table.
        rf"| (STOP_AT THING | THING[{NEAR}]) ASIDE[^\W+( at)?$]? at?"
        f" (?! …[you|your|robots?|ahead|here]) {_ONE_AXIS}"
        # "Stay by the wall 1 m to your left" keeps a distance. "Go to the table, back 1 m" has two legs.
        r"| STOP_AT[stay] THING ASIDE? SIDE | THING ASIDE[^\W$]? BEHIND[^back]"
        # "Shelf (4, 1)" may be the shelf's name.
        f"| (?! {PLACE} | {TARGET}) THING COORDINATES"
    ),
}
CAUSES = {cause: Pattern(source) for cause, source in _CAUSES.items()}
