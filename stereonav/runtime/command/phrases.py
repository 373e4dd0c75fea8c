"""Rules for the English around an offset: each THING, and the words that lead to it or place it."""

from stereonav.runtime.command.offsets import OFFSET
from stereonav.runtime.command.rules import Rule
from stereonav.runtime.command.vocabulary import COURTESY, DOUBTS, LABELS, MOVE, NAMES, NOUN, SEEK, TURNS

MARK = r"(, | \.… | ; | : | ! | \? | -)"
NEAR = "next to|close to|beside|by|near|in front of"
TARGET = "THING[^((the|your) )?((new|final) )?(targets?|goals?|destination)( point| position)?$]"

_ARTICLE = "(the | a | an | that | this | those | these | your | my | our)"
# After a noun, a verb or a word in -ly or -ing may start something new: "the door skirting boxes 2 m ahead".
_NOUNS = f"{NOUN} ((?! (?! {NAMES}) (…ly | …ing) | ({MOVE} | wait) {OFFSET}) {NOUN}){{0,3}}"
_NAME = f"""{_ARTICLE}? ({NOUN}{{0,2}} {LABELS} (#? NUMBER (a | b | c | d)? | a)
    | (other | north | south | east | west | (left | right) hand? | NUMBER)? {_NOUNS})
    (on (the | your) (left | right) hand? side?)?"""
_GO = f"({MOVE} on? (straight ahead? | directly | over | up | down | back | forward | ahead | sideways)?)"
_STOP = "(go? (stop | wait | stand | halt | stay | park | finish | end up | end (?! of)))"
_AT = f"((right | just | directly)? ({NEAR} | at | in | on | inside | when you (reach | get to)))"
_TO = "(to | toward | into | until you (reach | get to) | as far as)"
_IS = "((is | are | lies | sits | stands | should be) located?)"
_JOIN = Rule(f"THING ((of | on | in | with | at | under | {NEAR}) (THING | {_NAME})){{1,3}}", "THING")

PHRASES = [
    Rule(r"all the way | in a straight line | if you (can | could) | when youre? ready | : -? \) $", None),
    Rule(DOUBTS, "DOUBT"),
    Rule(f"{TURNS} (left | right | around)?", "TURN"),
    Rule("make your way | take a step", "go"),
    Rule(f"(?= {_ARTICLE}) {_NAME}", "THING"),
    _JOIN,
    Rule("where THING (is | are)", "THING"),
    Rule(f"{COURTESY} | (?<= THING) over there", None),
    Rule("then | afterwards | after that | finally", "THEN"),
    Rule(f"stay (right? there | put) | ({_STOP} | hold) (right? here | still | position) | hold", "stop"),
    Rule(f"{_STOP} (right? there | (when | once) (you (get there | arrive) | youre there))", "STOP_THERE"),
    Rule(f"{_STOP} {_AT} | {MOVE} (over? (next to | close to | near | beside) | over by)", "STOP_AT"),
    Rule(f"{_GO} {_TO} | {SEEK} | ({TARGET} | target | goal | destination) (is | :) (?= THING)", "GO_TO"),
    Rule("STOP_AT (it | them)", "STOP_THERE"),
    Rule(f"GO_TO (it | them | that) | {_GO} in? there | (thats | that is) {TARGET}", "GO_THERE"),
    Rule(f"(?<! next) (?<! close) (?<! up) {_TO}", "TO"),
    # In "go to exit" and "stop at head office" the first noun is no verb.
    Rule(f"((?<= GO_TO) | (?<= TO) | (?<= STOP_AT)) {_NAME}", "THING"),
    Rule(f"{_GO}? (past | down | along | across | between | around) | pass by? | cross | follow", "PAST"),
    Rule(f"{_GO}? through (?= THING[(hall|hallway|corridor|aisle)$])", "PAST"),
    Rule(f"{_GO}? (through | round | out of | up) | {_GO} by (?! {OFFSET})", "THROUGH"),
    Rule(f"(exit | leave) (?= THING | {NOUN})", "THROUGH"),
    Rule("avoid | avoiding | passing | via | mind | (watch out? | look out) for", "AVOID"),
    Rule(_STOP, "STOP"),
    Rule(_GO, "GO"),
    Rule(f"there {_IS} | theres | (do? you)? see", "THERE_IS"),
    Rule(f"(it | they | he | she | which | that | who) {_IS} | its | theyre | hes | shes", "WHICH_IS"),
    Rule("thats | whos | itll be | youll find it | (?<! THING) should be", "WHICH_IS"),
    Rule(f"{_IS} | =", "IS"),
    Rule("WHICH_IS? (located | standing | sitting | lying | parked)", "WHICH_IS"),
    Rule(_NAME, "THING"),
    _JOIN,
    # What sets the offset off from a route before it.
    Rule(rf"({MARK} and? | \() {TARGET} (IS | {MARK})? at? (?= {OFFSET})", "TARGET_IS"),
    Rule(rf"(?<= THING) (({MARK}{{1,2}} \(? | \() WHICH_IS? | WHICH_IS) at? (?= {OFFSET})", "ASIDE"),
]
