"""Where a reward finds the gold answer."""

from functools import partial

import pytest

from liftrl.rewards import InputError, LiftReward, correctness_reward, lift_reward

HALF = [r"<think>Halve it.</think>\boxed{0.5}", r"<think>Halve it.</think>\boxed{2}"]


@pytest.mark.parametrize("reward", [lift_reward, correctness_reward], ids=["lift", "correctness"])
@pytest.mark.parametrize(
    "solution",
    [r"$\dfrac{1}{2}$", "First, 4/2=2.\n\n" + r"Its inverse is $\boxed{\frac{1}{2}}$.", "Halve 1.\n#### 0.5", 0.5],
)
def test_solution_is_the_gold_answer_where_there_is_no_answer(reward, solution):
    assert reward(completions=HALF, solution=[solution] * 2) == [1, 0]
    assert reward(completions=HALF, solution=[solution] * 2, answer=["2"] * 2) == [0, 1]


@pytest.mark.parametrize("reward", [lift_reward, correctness_reward], ids=["lift", "correctness"])
@pytest.mark.parametrize("solution", ["We add 2 and 3 to get 5.", "First 2+3=5.\nSo there are 5 apples"])
def test_working_that_marks_no_result_grades_nothing_wrong(reward, solution):
    assert reward(completions=["<answer>5</answer>"], solution=[solution]) == [None]


@pytest.mark.parametrize(
    "solution", ["2x+3y=5", "The Treaty of Paris of 1783", "All primes except 2.", r"$x=1 \text{ or else } x=2$"]
)
def test_a_bare_solution_may_hold_words_and_numbers(solution):
    assert correctness_reward(completions=[f"<answer>{solution}</answer>"], solution=[solution]) != [None]


def test_a_named_column_outranks_both():
    batch = {"completions": HALF, "label": ["1/2"] * 2, "answer": ["2"] * 2, "solution": ["2"] * 2}
    assert LiftReward(answer_column="label")(**batch) == [1, 0]
    assert partial(correctness_reward, answer_column="label")(**batch) == [1, 0]
    with pytest.raises(InputError, match=r"no gold column \(found: answer, label, solution\)"):
        LiftReward(answer_column="gold")(**batch)


def test_a_boards_solution_is_not_its_answer():
    assert correctness_reward(completions=["A>1"], board=["AA......."], solution=["Slide it out."]) == [1]


@pytest.mark.parametrize("with_answer", [False, True])
@pytest.mark.parametrize(
    ("solution", "answer"),
    [
        ("New York City", "New York City"),
        ("$x^2 + 2y^2 = 1$", "x^2 + 2y^2 = 1"),
        (r"So the final answer is $\boxed{\text{New York City}}$.", "New York City"),
    ],
)
def test_a_solution_that_only_gives_the_answer_earns_no_alignment(solution, answer, with_answer):
    reward = LiftReward(alignment="references", references={"model": "exact"})
    columns = {"solution": [solution], "answer": [answer] if with_answer else None}
    (scored,) = reward.score_batch(["Which?"], [f"<think>{solution}</think><answer>{answer}</answer>"], **columns)
    assert (scored.reward, scored.scores) == (1, {})


def test_a_worked_solution_is_both_the_gold_answer_and_the_reference():
    solution = r"12*7=84. 84+5=89. So it is $\boxed{89}$."
    texts = [f"<think>{work}</think><answer>89</answer>" for work in ("12*7=84. 84+5=89.", "12+5=17. 17+72=89.")]
    follows, strays = LiftReward().score_batch(["What is 12*7+5?"] * 2, texts, solution=[solution] * 2)
    assert follows.correct and strays.correct
    assert (follows.scores["knowledge_alignment"], strays.scores["knowledge_alignment"]) == (1, 0)
