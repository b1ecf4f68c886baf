"""A user's reward function as the judge of correctness, with no trainer."""

import asyncio
import pickle
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.rewards import InputError, LiftReward, Needs

CODE = "```python\nprint('confidence: 0.1')\n```\n<confidence>0.75</confidence>"


def by_mark(completions, mark, **_):
    return mark


def paid(marks, texts=None, correctness=by_mark, **options):
    texts = texts or [CODE] * len(marks)
    return LiftReward(correctness=correctness, **options).score_batch(["Write it."] * len(texts), texts, mark=marks)


def test_the_functions_value_is_the_outcome_and_right_at_decides_what_is_right():
    marks = [0.0, 0.75, True, None]
    assert [each.correct for each in paid(marks)] == [False, False, True, None]
    assert [each.correct for each in paid(marks, right_at=0.75)] == [False, True, True, None]
    wrong, right = 0.796 * (1 - 0.75**2), 0.796 * (1 - 0.25**2)
    assert [each.reward for each in paid(marks)] == pytest.approx([wrong, 0.75 + wrong, 1 + right, None])


@given(st.text(max_size=60), st.sampled_from([0.0, 0.5, 1.0]))
def test_the_parser_has_no_say_in_the_verdict(text, mark):
    for reply in (text, f"<answer>1</answer><answer>2</answer>{text}", f"<think>{text}"):
        (scored,) = paid([mark], [reply])
        assert (scored.correct, scored.terms["outcome"]) == (mark == 1, mark)


def test_it_is_called_once_with_the_columns_as_they_are():
    calls = []

    def spy(**arguments):
        calls.append(arguments)
        return np.array([True, False])

    chat = [[{"role": "assistant", "content": text}] for text in "ab"]
    columns = {"solution": ["def f():\n    pass\n"] * 2, "task": ["humaneval"] * 2, "tests": [["x"], ["y"]]}
    assert LiftReward(correctness=spy, variant="outcome")(["p", "p"], chat, **columns) == [1, 0]
    (seen,) = calls
    assert "answer" not in seen and {name: seen[name] for name in columns} == columns
    assert (seen["prompts"], seen["completions"]) == (["p", "p"], chat)


def test_an_async_function_keeps_one_loop_even_inside_a_running_one():
    loops = set()

    async def later(mark, **_):
        loops.add(asyncio.get_running_loop())
        return mark

    async def in_a_notebook():
        return paid([1.0], correctness=partial(later))

    assert paid([1.0], correctness=later)[0].correct and asyncio.run(in_a_notebook())[0].correct
    assert len(loops) == 1


def test_it_can_be_named_and_pickled():
    reward = pickle.loads(pickle.dumps(LiftReward(correctness="think_format_reward", variant="outcome")))
    replies = [[{"role": "assistant", "content": text}] for text in ("<think>a</think>b", "b")]
    assert reward(["p", "p"], replies) == [1, 0]


@pytest.mark.parametrize(
    ("returns", "message"),
    [
        (lambda: 1 / 0, r"raised ZeroDivisionError at test_grading.py, line \d+"),
        (lambda: [1.0], "returned 1 values for 2 completions"),
        (lambda: 1.0, "returned 1.0 for 2 completions"),
        (lambda: [1.0, float("nan")], "returned nan"),
        (lambda: [1.0, 1.5], "returned 1.5"),
        (lambda: [-1, 1], "returned -1"),
        (lambda: ["1", "0"], "returned '1'"),
        (lambda: np.ones((2, 1)), r"returned \[1.0\]"),
    ],
)
def test_a_function_that_misbehaves_is_named(returns, message):
    def tests_pass(**_):
        return returns()

    with pytest.raises(InputError, match=f"correctness function tests_pass {message}"):
        paid([0, 0], correctness=tests_pass)


def test_a_scorer_gets_what_it_declares_and_no_more():
    seen = {}

    def scorer(needs):
        def check(batch):
            seen[needs] = batch[0]
            return [[None] * len(item.steps) for item in batch]

        check.needs = needs
        return check

    reward = LiftReward(scorers={"blind": scorer(Needs()), "peers": scorer(Needs(gold=True, group=True))})
    texts = [f"<answer>{n}</answer>" for n in (1, 2, 1, 3)]
    reward.score_batch(["a", "a", "a", "b"], texts, ["1"] * 4)
    blind, informed = seen.values()
    assert (blind.gold.answer, blind.row["answer"], blind.group) == (None, None, None)
    assert informed.gold.answer == "1" and [turn.text for turn in informed.turns] == texts[:1]
    assert [(peer.trace.answer, peer.correct) for peer in informed.group] == [("2", False), ("1", True)]


def leaves(**_):
    raise SystemExit(0)


async def leaves_later(**_):
    raise SystemExit(0)


@pytest.mark.parametrize("function", [leaves, leaves_later])
def test_a_verifier_that_exits_is_named(function):
    with pytest.raises(InputError, match=f"{function.__name__} raised"):
        LiftReward(correctness=function)(["Q"], ["A"])


def test_a_role_tag_in_code_hides_no_confidence():
    reply = "```bash\nssh <user>@host\n```\n<confidence>0.8</confidence>"
    assert LiftReward(correctness=lambda **_: [1])(["Q"], [reply]) == pytest.approx([1 + 0.796 * 0.96])
