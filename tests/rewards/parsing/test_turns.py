import pytest
from hypothesis import given
from hypothesis import strategies as st
from own_tags import KINDS

from liftrl.rewards.parsing.tags import in_own_marks, read_tags
from liftrl.rewards.parsing.trace import parse_trace, parse_turns
from liftrl.rewards.records import Gold
from liftrl.rewards.scorers.equations import equations
from liftrl.rewards.scorers.steps import make_item, step_ranges

PIECES = [
    "<think>",
    "</think>",
    "<answer>",
    "</answer>",
    "<confidence>0.9</confidence>",
    "Confidence: 40%",
    "\\boxed{7}",
]
PIECES += ["[[", "]]", "{{0.3}}", "<work>", "</work>", "42", " or 3", "2+2=4. ", "\n", "It cannot be determined. "]
TURN = st.lists(st.sampled_from(PIECES), max_size=8).map("".join)


def cut(trace, span):
    return span and trace.text[span[0] : span[1]]


def steps(trace):
    return [cut(trace, span) for span in step_ranges(trace)]


@given(st.lists(TURN, min_size=1, max_size=4), st.sampled_from([None, KINDS["brackets"]]))
def test_the_answer_and_the_confidence_are_the_last_turns(turns, tags):
    episode, last = parse_turns(turns, "6*7?", tags), parse_trace(turns[-1], "6*7?", tags)
    assert episode.text == "\n\n".join(turns)
    for name in ("answer", "confidence", "abstains", "unfinished", "several_answers"):
        assert getattr(episode, name) == getattr(last, name)
    for name in ("answer_range", "confidence_range", "number_range"):
        assert cut(episode, getattr(episode, name)) == cut(last, getattr(last, name))
    if len(turns) == 1:
        assert episode == last
    else:
        assert [cut(episode, turn) for turn in episode.turns] == turns
        assert all(any(a <= start and end <= b for a, b in episode.turns) for start, end in step_ranges(episode))


@pytest.mark.parametrize(
    ("opens", "closes"),
    [
        ("<think>\n", "\n</think>\n\n"),
        ("[THINK]\n", "\n[/THINK]"),
        ("◁think▷", "◁/think▷"),
        ("<seed:think>", "</seed:think>"),
    ],
)
def test_every_turn_has_steps_and_no_step_holds_a_mark(opens, closes):
    turns = [f"{opens}2+3=5.{closes}I look it up.", "Once more.", f"{opens}5*4=21.{closes}<answer>21</answer>"]
    trace = parse_turns(turns, "What is (2+3)*4?")
    assert steps(trace) == ["2+3=5.", "I look it up.", "Once more.", "5*4=21."]
    (checked,) = equations([make_item(trace, Gold("20"), {})])
    assert (checked.values[0], checked.values[3]) == (1.0, 0.0)


@pytest.mark.parametrize("kind", KINDS)
def test_an_episode_in_a_users_own_marks_reads_the_same(kind):
    turns = ["<think>2+3=5.</think>", "<think>5*4=20.</think><answer>20</answer><confidence>0.8</confidence>"]
    tags = read_tags(KINDS[kind])
    trace = parse_turns([in_own_marks(turn, tags) for turn in turns], tags=tags)
    assert (trace.answer, trace.confidence, steps(trace)) == ("20", 0.8, ["2+3=5.", "5*4=20."])


def test_a_template_that_opens_the_thinking_opens_it_in_every_turn():
    prompt = "<|im_start|>user\n6*7?<|im_end|>\n<|im_start|>assistant\n<think>\n"
    assert parse_turns(["Ask.</think>", "The answer is 42."], prompt).unfinished
    prefilled = [{"role": "user", "content": "6*7?"}, {"role": "assistant", "content": "<think>"}]
    assert parse_turns(["Ask.</think>", "The answer is 42."], prefilled).answer == "42"


def test_messages_are_read_as_the_models_turns():
    messages = [
        {"role": "assistant", "content": "<answer>41</answer><confidence>0.2</confidence>", "tool_calls": [{}]},
        {"role": "tool", "content": "<answer>43</answer>"},
        {"role": "assistant", "reasoning_content": "6*7=42.", "content": "<answer>42</answer>"},
    ]
    trace = parse_trace(messages)
    assert trace == parse_turns([messages[0]["content"], "<think>6*7=42.</think><answer>42</answer>"])
    assert (trace.answer, trace.confidence, trace.several_answers) == ("42", None, False)
    assert parse_trace([*messages, {"role": "assistant", "content": None, "tool_calls": [{}]}]) == trace
