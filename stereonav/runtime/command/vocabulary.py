"""Classes of words. Nouns cannot be listed, so a noun is any word that could not change the meaning."""

from stereonav.runtime.command.rules import one_of

DOUBTS = one_of(
    "not, no, nope, nah, never, nevermind, nvm, dont, doesnt, didnt, isnt, arent, wasnt, wont, cant, cannot, "
    "shouldnt, mustnt, nor, neither, except, instead, rather, actually, sorry, oops, correction, mean, "
    "meant, scratch, cancel, ignore, forget, disregard, or, either, if, unless, whether, otherwise, halfway, "
    "midway, twice"
)
TURNS = one_of(
    "turn, turns, turning, turned, rotate, rotating, spin, pivot, veer, bear, swing, face, facing, hang a, "
    "(around | round) the corner, (take | make) a (left | right)"
)
_RESERVED = one_of(
    "a, an, the, this, that, these, those, your, my, our, his, her, its, their, it, i, me, we, us, you, he, "
    "she, they, them, him, there, here, which, who, whose, whos, hes, shes, where, when, while, once, is, "
    "are, was, were, be, been, has, have, had, will, would, should, must, could, may, might, do, does, did, "
    "thats, theres, theyre, and, but, so, then, than, as, to, at, in, on, of, off, by, for, from, with, "
    "without, within, into, onto, toward, past, beyond, behind, before, after, afterwards, between, among, "
    "opposite, across, along, around, through, via, over, under, above, below, beneath, beside, near, "
    "next to, close to, until, up, down, out, upto, away, apart, short, shy, less, more, most, least, fewer, "
    "further, farther, closer, nearer, another, other, extra, additional, again, each, every, per, all, any, "
    "times, plus, minus, negative, neg, double (?! door…), triple, hundred, thousand, million, dozen, few, "
    "several, couple, max, maximum, min, minimum, almost, nearly, left, right, ahead, forward, backward, "
    "straight, diagonally, sideways, north, south, east, west, upstairs, downstairs, degrees, oclock, go, "
    "walk, move, stop, stay, keep, leave, continue, proceed, avoid, avoiding, dodging, passing, keeping, "
    "staying, stopping, leaving, going, walking, moving, moved, starting, using, mind, beware, watch, "
    "careful, obstacle, obstacles, hazard, danger, now, later, located, formerly, previously, initially, "
    "originally, excluding, ignoring, skipping, following, crossing, please, sits, lies, stands"
)
NOUN = rf"((?! {_RESERVED}) \w…)"
# Nouns that end like a participle or an adverb.
NAMES = one_of(
    "building, landing, opening, railing, painting, ceiling, dining, living, charging, docking, vending, "
    "washing, filing, loading, parking, meeting, sliding, recycling, packing, shipping, shelving, assembly, "
    "supply"
)
LABELS = one_of(
    "room, door, number, gate, desk, table, shelf, bay, aisle, station, lab, office, dock, rack, bench, "
    "pallet, locker, zone, row, marker, waypoint, charger, exit, elevator"
)
MOVE = one_of(
    "go, walk, move, head, proceed, navigate, nav, travel, drive, step, come, run, get, continue, advance, "
    "shift, sidestep, side step, strafe, scoot, shuffle, slide, creep, nudge, ease, wander, roll, scooch, "
    "hop, march, stroll, hurry, inch, keep (going | walking | moving), carry on"
)
SEEK = one_of(
    "go? find, go (get | grab | fetch | pick up | check out? | see | meet | join | look at), "
    "(head | make | aim) for, (i | we) (want | need) you over? at, (?<! you) reach, approach, enter, goto, "
    "visit, return to, meet me at, (bring | carry | take | deliver) (this | it | me | THING) to"
)
COURTESY = one_of(
    "please, kindly, now, right now, right away, ok, okay, alright, hey, hi, hello, yo, robot, g1, just, "
    "first, thanks, thank you, cheers, for me, slowly, carefully, quickly, gently, asap, "
    "(can | could | would | will) you, "
    "((i | we) (want | need | would like) | id like) (you | THING[^the robot$]) to, you should, you need to, "
    "lets, go ahead and, try to, i (think | guess), yeah, great, cool, perfect, good job?, "
    "nice and (slow | easy), cautiously, yourself, um, so"
)
HEDGE = one_of(
    r"about, around, roughly, approximately, (approx | ca) \.?, circa, some, maybe, just, exactly, only, "
    r"like, probably, say, a good, at? a distance of"
)
