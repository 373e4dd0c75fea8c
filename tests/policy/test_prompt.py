import json
import lzma

import numpy as np
import pytest
from tokenizers import Tokenizer

from stereonav.actions import Action
from stereonav.config import ModelConfig, PromptConfig
from stereonav.errors import InputError
from stereonav.policy.history import history_steps
from stereonav.policy.prompt import FRAME, Prompt, split_tokenizer
from stereonav.policy.shapes import Shapes
from stereonav.policy.tree import CHOICES, AnswerTree, choose, every_prefix, read_plan
from tests.conftest import ROOT

HERE = ROOT / "tests" / "reference"
REFERENCE = json.loads((HERE / "decisions.json").read_bytes())
STRINGS = json.loads((HERE / "prompt.json").read_bytes())


@pytest.fixture(scope="module")
def tokenizer_json():
    return lzma.decompress((HERE / "tokenizer.json.xz").read_bytes()).decode()


@pytest.fixture(scope="module")
def tokenizer(tokenizer_json):
    return Tokenizer.from_str(tokenizer_json)


@pytest.fixture(scope="module")
def prompt(tokenizer_json):
    return Prompt(ModelConfig(), *split_tokenizer(tokenizer_json, ModelConfig()))


def test_the_strings_are_the_checkpoints():
    ours = PromptConfig().model_dump()
    closing = (
        ours.pop("before_instruction") + "{instruction}" + ours.pop("after_instruction") + ours.pop("ending")
    )
    assert ours | {"closing": closing} == STRINGS


@pytest.mark.parametrize("expected", REFERENCE["decisions"], ids=lambda expected: f"step{expected['step']}")
def test_history_prompt_and_plan_are_the_authors(prompt, tokenizer, expected):
    assert history_steps(expected["step"], 8) == expected["history"]
    ids = np.array(prompt.whole(REFERENCE["instruction"], len(expected["history"])))
    ids[ids == FRAME] = tokenizer.encode("<IMG_CONTEXT>").ids[0]
    with np.load(HERE / "golden.npz") as golden:
        assert ids.tolist() == golden[f"step{expected['step']}.prompt_ids"].ravel().tolist()
    logits = {
        text: np.array([row.get(word, 0) for word in CHOICES]) for text, row in expected["logits"].items()
    }
    actions, probabilities = read_plan(logits, 4)
    assert [action.text for action in actions] == expected["actions"]
    np.testing.assert_allclose(probabilities, expected["probabilities"], atol=1e-5)


@pytest.mark.parametrize(
    "text", ["  Go left.\n", "穿过走廊", "اذهب إلى الباب", "cafe\u0301 🚪", "{0} {instruction} %s \\n"]
)
def test_an_instruction_is_tokenized_with_the_text_around_it(prompt, tokenizer, text):
    assert prompt.closing(text) == list(
        tokenizer.encode(STRINGS["closing"].replace("{instruction}", text)).ids
    )


def test_control_tokens_in_an_instruction_are_plain_text(prompt, tokenizer, tokenizer_json):
    added = json.loads(tokenizer_json)["added_tokens"]
    text = " ".join(token["content"] for token in added)
    ids = prompt.closing(text)[: -len(prompt.ids.ending)]
    assert not set(ids) & {token["id"] for token in added}
    assert text in tokenizer.decode(ids)


@pytest.mark.parametrize(
    ("text", "message"),
    [("go " * 1700, "too long"), ("x" * 10**7, "too long"), (" \n", "empty"), ("go \udce9", "Unicode")],
    ids=range(4),
)
def test_an_unusable_instruction_is_refused(prompt, text, message):
    with pytest.raises(InputError, match=message):
        prompt.closing(text)


def test_an_instruction_of_1600_tokens_fits(prompt):
    assert len(prompt.whole("go " * 1600, 8)) + 12 <= 4096


def test_each_token_of_the_tree_sees_exactly_its_own_answer():
    tree = AnswerTree(every_prefix(4))
    assert (len(tree.words), len(tree.points)) == (131, 80)
    for text, last in tree.points.items():
        seen = [index for index in range(last + 1) if last < tree.ends[index]]
        assert "".join(tree.words[index] for index in seen) == text
        assert tree.depths[seen].tolist() == list(range(len(seen)))


def test_the_verb_is_chosen_before_the_side():
    action, probabilities = choose(np.log([0.1, 0.4, 0.5, 1, 1]), np.log([1, 1, 1, 0.45, 0.55]))
    assert (action, probabilities.argmax()) == (Action.RIGHT, Action.FORWARD)


def test_a_plan_ends_at_its_first_stop():
    logits = {text: np.array([2 * bool(text), 1, 0, 0, 0]) for text in AnswerTree(every_prefix(4)).points}
    assert read_plan(logits, 4)[0] == (Action.FORWARD, Action.STOP)


def test_the_buckets_at_full_size(prompt):
    shapes = Shapes.for_export(prompt, 4)
    assert shapes.buckets == (384, 416, 448, 512, 640, 896, 1408, 2083)
    assert prompt.text_length(29) == len(prompt.frame + prompt.closing(" ".join(["go"] * 29)))
    assert shapes.axes(last=False)["new"].usual == shapes.bucket_for(29)[0]
    assert shapes.bucket_for(10**6) == (2083, 0)
