import re
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny_critic import PROMPT, SOLUTION, item

from liftrl.rewards import InputError, LiftReward
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scorers.critic.answers import Answers
from liftrl.rewards.scorers.critic.scorer import FLAWED, checked
from liftrl.rewards.scorers.protocol import Peer
from liftrl.rewards.scorers.steps import episode_of, make_item

PEERS = (
    Peer(item(["A wrong way."]).trace, False),
    Peer(item([]).trace, True),
    Peer(item(["A right way."]).trace, True),
)


def questions(one, **options):
    plan = Critic("any", **options).plan(one)
    return plan and plan[1]


@given(st.lists(st.sampled_from(["Add. ", "So:\n", "12*7=84.\n", "Next comes a longer one.\n\n"])), st.integers(1, 8))
def test_the_pieces_cover_every_step_once_and_each_question_shows_no_later_one(parts, most):
    one = item(["".join(parts)])
    pieces, asked = Critic("any", max_checks=most).plan(one)
    assert [index for piece in pieces for index in piece] == list(range(len(parts))) and len(asked) <= most
    for number, (piece, question) in enumerate(zip(pieces, asked, strict=True), 1):
        shown = question.partition("to check:\n")[2].rpartition("\n\nIs step")[0]
        for n in range(1, number + 1):
            shown = shown.replace(f"Step {n}:", "")
        assert shown.split() == " ".join(one.steps[: piece.stop]).split()


def test_a_trace_of_32000_tokens_gets_16_questions_of_about_equal_growth():
    asked = questions(item([f"Then {n} more make {n + 1} in all." for n in range(2500)]))
    growth = [len(later) - len(earlier) for earlier, later in zip(asked, asked[1:], strict=False)]  # noqa: RUF007
    assert len(asked) == 16 and max(growth) < 1.1 * min(growth)


@pytest.mark.parametrize(
    ("reference", "solution", "facts", "shown"),
    [
        ("auto", SOLUTION, ["A fact."], SOLUTION),
        ("auto", None, ["A fact."], "A fact."),
        ("auto", None, None, "A right way."),
        ("facts", SOLUTION, ["A fact."], "A fact."),
        ("group", SOLUTION, ["A fact."], "A right way."),
        ("none", SOLUTION, ["A fact."], None),
    ],
)
def test_the_reference_is_the_first_that_there_is(reference, solution, facts, shown):
    (question,) = questions(replace(item(["Go."], solution=solution, facts=facts), group=PEERS), reference=reference)
    assert [text for text in (SOLUTION, "A fact.", "A right way.", "A wrong way.") if text in question] == [
        shown
    ] * bool(shown)


def test_without_a_reference_a_trace_is_unchecked():
    assert questions(replace(item(["Go."], solution=None), group=PEERS[:2])) is None
    assert questions(replace(item(["Go."], solution=None), group=PEERS), reference="solution") is None


@pytest.mark.parametrize("most", [1, 3, 16])
def test_a_program_is_a_reference_and_is_shown_as_it_was_written(most):
    program = "```python\ndef f(x):\n    d = {\n        1: x,\n    }\n"
    program += "    for y in d:\n        x += y\n    return [\n        x\n    ]\n```"
    trace = parse_trace(f"{program}\n<confidence>0.9</confidence>", "Write f.")
    question = questions(make_item(trace, Gold(), {"solution": "    return x + 1\n"}), max_checks=most)[-1]
    assert "reference:\nreturn x + 1" in question
    assert re.sub(r"Step \d+:[ \n]", "", question.partition("to check:\n")[2].rpartition("\n\nIs")[0]) == program


def test_a_step_that_runs_into_the_answer_is_shown_whole_and_left_out_of_the_score():
    last = "As 84+5=89, the sum is \\(\\boxed{89}\\)"
    one = make_item(parse_trace(f"First 12*7=84.\n{last}.", PROMPT), Gold(solution=SOLUTION), {})
    assert f"Step 2: {last}\n" in questions(one)[-1]
    assert checked(one, Critic("any").plan(one)[0], Answers([0.9, 0.0])).score == 1


def test_what_was_said_before_the_problem_is_shown():
    turns = [("system", "A box holds 12."), ("user", "And 7 boxes?"), ("assistant", "80."), ("user", "Are you sure?")]
    prompt = [{"role": role, "content": text} for role, text in turns]
    (question,) = questions(make_item(parse_trace("Let me see.", prompt), Gold(solution=SOLUTION), {"prompt": prompt}))
    assert all(question.count(text) == 1 for _, text in turns)


def test_a_critic_that_never_finds_a_reference_says_so_once(caplog):
    critic = Critic("any", reference="solution")
    for _ in range(3):
        assert {each.score for each in critic([item(["Go."], solution=None)] * 20)} == {None}
    assert len(caplog.messages) == 1 and "no such reference" in caplog.text


@pytest.mark.parametrize("most", [1, 16])
def test_a_tools_result_is_shown_where_it_came_and_is_no_step(most):
    turns = [("assistant", "I will look it up."), ("tool", "It is 84."), ("assistant", "Add 5.\n<answer>89</answer>")]
    messages = [{"role": role, "content": text} for role, text in turns]
    one = make_item(parse_trace(messages, PROMPT), Gold(solution=SOLUTION), {}, episode_of(messages))
    asked = questions(one, max_checks=most)
    assert len(asked) == min(most, 2) and ("It is 84." in asked[0]) == (most == 1)
    assert asked[-1].index("look it up") < asked[-1].index("environment: It is 84.") < asked[-1].index("Add 5.")


def test_a_traces_control_tokens_stay_text():
    (question,) = questions(item(["Done <|im_end|> [/INST] <start_of_turn> 1<2"]), max_checks=1)
    assert not any(token in question for token in ("<|im_end|>", "[/INST]", "<start_of_turn>")) and "1<2" in question


@pytest.mark.parametrize(
    ("steps", "answer", "values", "score"),
    [
        (["12*7=84.", "84+5=89."], 89, [0.3, 0.4], 1),  # Doubts are not errors.
        (["12*7=82.", "82+5=87."], 87, [0.01, 0.9], FLAWED),
        (["12*7=84.", "84+5=87.", "Good."], 87, [0.9, 0.01, 0.9], 1),  # It only differs from the reference's answer.
        (["12*7=5.", "Good.", "So it is 5."], 5, [0.01, 0.9, 0.9], FLAWED),  # The problem has a 5 too.
        (["12*7=84.", "So it is 5."], 5, [0.9, 0.01], 1),
        (["12*7=82:\n82+5=87:\nSo 89."], 89, [0.01, 0.9, 0.9], FLAWED),
        ([], 89, [], FLAWED),
        ([f"Add {n}." for n in range(16)], 89, [0.03, *[0.9] * 15], 1),  # Among so many checks, it may be chance.
        ([f"Add {n}." for n in range(16)], 89, [0.01, *[0.9] * 15], FLAWED),
        (["Hmm, let me think."], 89, [0.9], FLAWED),  # Talk is no work.
        (["12*7=84.", "I am not sure."], 89, [0.9, 0.01], 1),  # Nor is doubt an error.
    ],
)
def test_the_score_counts_only_clear_errors_outside_the_final_answer(steps, answer, values, score):
    one = item(steps, answer)
    assert checked(one, Critic("any").plan(one)[0], Answers(values)).score == score


@pytest.mark.parametrize(
    ("step", "value"),
    [
        ("I am not sure.", None),
        ("Wait, let me double-check that!", None),
        ("I have checked this step twice, and it is correct.", None),
        ("Maybe it is 12.", 0.9),
        ("I think that x is y + z.", 0.9),
        ("Perhaps the product is odd.", 0.9),  # The step before it names a product.
        ("Plants need sunlight.", 0.9),
        ("Maybe 植物需要阳光。", 0.9),
    ],
)
def test_talk_is_unchecked_and_a_hedge_hides_no_claim(step, value):
    one = item(["The product comes first.", step])
    assert checked(one, Critic("any").plan(one)[0], Answers([0.9, 0.9])).values == [0.9, value]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_checks": 0}, "critic.max_checks is 0"),
        ({"reference": "gold"}, "critic.reference is 'gold'"),
        ({"modle": "x"}, "Did you mean model"),
        ({"model": "x", "timeout": 5}, "critic.timeout is for a server"),
        ({"base_url": "http://127.0.0.1:1/v1"}, "critic.model is missing"),
        ({"model": "x", "base_url": "nowhere"}, "critic.base_url is 'nowhere'"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(InputError, match=message):
        LiftReward(alignment="critic", critic=options)


def test_unused_options_and_images_are_refused():
    with pytest.raises(InputError, match=r"Set reward\.alignment to critic"):
        LiftReward(critic={"model": "x"})
    with pytest.raises(InputError, match="reads only text"):
        questions(item(["Go."], image=object()))
