import pytest
from datasets import Dataset

from liftrl.eval.runs.evaluation import gradable_problems
from liftrl.eval.runs.held_out import trained_on
from liftrl.rewards.files.problems import read_problems

QUESTION, WORKED = "Ann has 3 pens and loses 1. How many are left?", "3-1=2\n#### 2"


def chat(*texts, system="Think."):
    turns = [{"role": ("user", "assistant")[n % 2], "content": text} for n, text in enumerate(texts)]
    return [{"role": "system", "content": system}, *turns]


@pytest.mark.parametrize(
    ("prompt", "answer", "same"),
    [
        (chat(QUESTION), "2", True),
        (chat(QUESTION), WORKED, True),
        (chat(QUESTION), 2.0, True),
        (chat(f"Solve this. {QUESTION} Box your answer."), "2", True),
        (chat("What is 1+1?", "2", QUESTION), "2", True),
        (chat(f"{QUESTION} Then double that."), "4", False),
        (chat(QUESTION, system="Ann's pens come in pairs."), "4", False),
        (chat(QUESTION.replace("3", "13")), "2", False),
    ],
)
def test_a_held_out_problem_is_found_however_training_wraps_it(prompt, answer, same):
    problems = gradable_problems(read_problems([{"question": QUESTION, "answer": WORKED}]))
    assert bool(trained_on(problems, Dataset.from_list([{"prompt": prompt, "answer": answer}]), 10)) is same
