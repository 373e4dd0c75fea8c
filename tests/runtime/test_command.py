from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stereonav.errors import InputError
from stereonav.runtime.command import MAX_CHARACTERS, START, named_place, parse_command, place_name

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=200)


def table(name):
    lines = (Path(__file__).parent / "commands" / name).read_text(encoding="utf-8").splitlines()
    rows = [line.split(" |", 1) for line in lines if not line.startswith("#")]
    return [
        (text, None if label == "refuse" else tuple(map(float, label.split()[:2])), label.endswith("?"))
        for label, text in rows
    ]


def target(text):
    try:
        return parse_command(text).target
    except InputError as error:
        assert "--target X Y" in str(error)
        assert "\n" not in str(error)
        return None


def is_right(found, expected):
    return found == (expected and pytest.approx(expected, abs=1e-5))


@pytest.mark.parametrize("retype", [str, str.upper, lambda text: text.replace(" ", "\u00a0") + "\r\n"])
def test_the_commands_it_was_developed_against(retype):
    # In capitals, the full stop of "ft." or "m." may end a sentence.
    rows = [row for row in table("tuned.txt") if "FT." not in retype(row[0])]
    found = [(text, target(retype(text)), expected, optional) for text, expected, optional in rows]
    assert [
        text for text, got, want, optional in found if (got or not optional) and not is_right(got, want)
    ] == []


def test_other_commands_are_right_or_refused():
    found = [(text, target(text), expected) for text, expected, _ in table("untuned.txt")]
    assert [text for text, got, expected in found if got and not is_right(got, expected)] == []
    assert sum(got is not None for _, got, _ in found) >= 100


@pytest.mark.parametrize(
    ("text", "instruction"),
    [
        (
            "Go past the sofa and stop at the door, 3 m ahead and 6 m to your left",
            "Go past the sofa and stop at the door.",
        ),
        (" Go to Zoë’s Café. It is 3 m ahead!\n", "Go to Zoë’s Café."),
        ("Walk past the sofa (target: 3 m ahead, 2 m left)", "Walk past the sofa."),
        ("Walk 3 m forward", None),
        ("Go to the door 3 m ahead", None),
        ("Go to the spot, 3 m ahead", None),
        ("Go to the door, 3 m ahead, avoiding the chairs", None),
        ("The door is 3 m ahead. Go there.", None),
    ],
)
def test_only_a_trailing_offset_is_cut_from_the_instruction(text, instruction):
    assert parse_command(text).instruction == (instruction or text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Go to the door", "no distance"),
        ("Go 3 m", "no direction"),
        ("Go 3 ahead and 2 m left", "has no unit"),
        ("Go −3 m ahead", "minus sign"),
        ("Go 3–4 m ahead", "range"),
        ("Go 1,500 m ahead", "decimal comma"),
        ("Go 300 m ahead", "300 m is not between"),
        ("Turn left and go 3 m ahead", "turns"),
        ("Go past the sofa 3 m ahead", "other than the target"),
        ("Go 3 m \u202eahead", "u202e"),
        ("Go 3 m ahead, no, left", "'no' may negate"),
        ("Go 3 m ahead, then 2 m left", "several distances"),
        ("Go through the door and stop at the chair 2 m to your left", "along the route"),
        ("Go to the map point (4, 1)", "another frame"),
        ("Go 3 m ahead" + " " * MAX_CHARACTERS, "longer than"),
    ],
)
def test_a_refusal_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        parse_command(text)


@pytest.mark.parametrize(
    "unit", ["to the a ", "go to the door and ", "1 ", "1 m ", "the door of ", "left ", ", ", "-", "go. "]
)
def test_the_longest_repetitive_input_ends(unit):
    """Exponential backtracking would hang here."""
    filler = unit * ((MAX_CHARACTERS - 30) // len(unit))
    assert target(f"{filler} xx 3 m ahead xx") is None
    assert target(f"xx 3 m ahead {filler} xx") is None


WORDS = ["one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
UNITS = {"m": 1, " m": 1, " metres": 1, " meters": 1, " ft": 0.3048, " feet": 0.3048, " yards": 0.9144}
AHEAD = {"ahead": 1, "forward": 1, "in front of you": 1, "behind you": -1, "back": -1}
ASIDE = {"left": 1, "to your left": 1, "to the right": -1, "right": -1}
FORMS = [
    "{}",
    "Walk {}.",
    "Go past the sofa and stop at the door, {}",
    "The target is {}",
    "Find the cart ({})",
]


@st.composite
def part(draw, directions):
    whole = draw(st.integers(1, 9))
    written, amount = draw(
        st.sampled_from(
            [
                (f"{whole}{tail}", whole + extra)
                for tail, extra in (("", 0), (".2", 0.2), (",75", 0.75), ("½", 0.5))
            ]
            + [(f"{WORDS[whole - 1]} ", whole), (f"{WORDS[whole - 1]} and a half ", whole + 0.5)]
        )
    )
    unit, direction = draw(st.sampled_from(sorted(UNITS))), draw(st.sampled_from(sorted(directions)))
    return f"{written}{unit} {direction}", amount * UNITS[unit] * directions[direction]


@st.composite
def offsets(draw):
    parts = draw(part(AHEAD)), draw(part(ASIDE))
    joiner = draw(st.sampled_from([" and ", ", ", ", and ", " "]))
    return joiner.join(text for text, _ in draw(st.permutations(parts))), (parts[0][1], parts[1][1])


@seeded
@given(offsets(), st.sampled_from(FORMS), st.sampled_from([str, str.upper, str.title]))
def test_any_spelling_of_an_offset_gives_its_target(offset, form, case):
    assert is_right(target(case(form.format(offset[0]))), offset[1])


@seeded
@given(
    offsets(),
    st.sampled_from(
        [
            "Do not go {}",
            "Turn right, then go {}",
            "Go {} of the table",
            "Go {} and then 1 m ahead",
            "Pass the box {} and stop at the door",
            "The box is {}. Go to the door.",
            "Go to the door, {}, no, the other way",
        ]
    ),
)
def test_an_offset_that_is_not_the_target_s_is_refused(offset, form):
    assert target(form.format(offset[0])) is None


@seeded
@given(
    st.lists(
        st.text(max_size=3) | st.sampled_from(["go ", "3", " m ", "left ", "half ", "a ", "point ", "."])
    )
)
def test_any_text_gives_a_sane_target_or_a_refusal(pieces):
    found = target("".join(pieces))
    assert found is None or 0.25 <= abs(complex(*found)) <= 50


PLACES = [START, "kitchen", "desk", "front desk", "room 12", "zoë's café", "厨房"]


@pytest.mark.parametrize(
    ("text", "place"),
    [
        ("go to the kitchen", "kitchen"),
        ("Kitchen", "kitchen"),
        ("Go back to the desk.", "desk"),
        ("can u return to desk pls", "desk"),
        ("go to the front desk and wait there", "front desk"),
        ("walk past the sofa to the kitchen", "kitchen"),
        ("Leave the kitchen and stop at Room 12", "room 12"),
        ("go to Zoe\u0308’s Cafe\u0301", "zoë's café"),
        ("go to 厨房", "厨房"),
        ("go back to where you started", START),
        ("Return to your starting point!", START),
        ("go to the start", START),
        ("", None),
        ("go to the lab", None),
        ("go to room 120", None),
        ("go to the kitchen door", None),
        ("go to the other desk", None),
        ("go to the start of the hall", None),
        ("go to the chair in the kitchen", None),
        ("go to the chair next to the desk", None),
        ("go to the left of the desk", None),
        ("go past the desk", None),
        ("leave the kitchen", None),
        ("don't go to the kitchen", None),
        ("go to the kitchen, no, the desk", None),
        ("go to the desk, then to the kitchen", None),
        ("go to the kitchen and come back", None),
        ("go halfway to the kitchen", None),
        ("go to the desk, 3 m ahead", None),
        ("go 2 m toward the desk", None),
        ("go to the kitchen" + " " * MAX_CHARACTERS, None),
    ],
)
def test_a_place_is_named_only_as_the_one_destination(text, place):
    assert named_place(text, PLACES) == place


@pytest.mark.parametrize(
    "typed", ["The Kitchen.", " Front  Desk", "Room 12", "START", "厨房", "lab-B", "exit", "B2"]
)
def test_a_marked_place_is_found_by_the_name_as_typed(typed):
    name = place_name(typed)
    assert named_place(f"go to {typed}", [name, "elsewhere"]) == name == place_name(name.upper())


@pytest.mark.parametrize("typed", ["", "?", "left", "back", "it", "3 m", "no entry", "x" * 61, "a\x1b[8m"])
def test_an_unusable_name_for_a_place_is_refused(typed):
    with pytest.raises(InputError, match="place"):
        place_name(typed)
