"""What a reward says in a run's first steps."""

from types import SimpleNamespace

import pytest

from liftrl.rewards import LiftReward

RIGHT = "<think>12*7=84. 84+5=89.</think><answer>89</answer><confidence>0.9</confidence>"
WRONG = "<think>12*7=82.</think><answer>87</answer><confidence>0.4</confidence>"
GUESS = "<think>Hm.</think><answer>89</answer><confidence>0.4</confidence>"


def first_steps(reward, texts, steps=10, answer="89"):
    state = SimpleNamespace(stateful_callbacks={})
    for state.global_step in range(steps):
        reward(["What is 12*7+5?"] * len(texts), texts, [answer] * len(texts), trainer_state=state)


def unsure(text):
    return text.partition("<confidence>")[0]


@pytest.mark.parametrize(
    ("options", "texts", "said"),
    [
        ({}, [RIGHT, WRONG], []),
        ({}, [unsure(RIGHT), unsure(WRONG)], ["no rollout has stated a confidence"]),
        ({}, [RIGHT, *[unsure(WRONG)] * 3], ["only 25% of rollouts have stated"]),
        ({"variant": "brier"}, [unsure(RIGHT), unsure(WRONG)], ["no rollout has stated a confidence"]),
        ({"variant": "outcome"}, [unsure(GUESS), unsure(WRONG)], []),
        ({"calibration_weight": 0, "beta": 0}, [unsure(GUESS), unsure(WRONG)], []),
        ({}, [GUESS, WRONG], ["knowledge_alignment term teaches nothing"]),
        ({}, [RIGHT, GUESS], ["Use harder problems"]),
        ({"variant": "outcome"}, [WRONG, WRONG], ["Use easier problems"]),
        ({}, [RIGHT, "<think>Let me see", "<think>So we have"], ["Only 33% of rollouts give an answer"]),
    ],
)
def test_each_fault_is_named_once_and_a_healthy_run_hears_nothing(caplog, options, texts, said):
    first_steps(LiftReward(**options), texts)
    assert len(caplog.messages) == len(said)
    assert all(words in message for words, message in zip(said, caplog.messages, strict=True))


def test_too_few_groups_draw_no_warning_and_a_new_run_is_watched_again(caplog):
    reward = LiftReward()
    first_steps(reward, [GUESS, WRONG], steps=7)
    assert not caplog.messages
    first_steps(reward, [GUESS, WRONG])
    first_steps(reward, [GUESS, WRONG])
    assert len(caplog.messages) == 2


@pytest.mark.parametrize(("unanswerable", "warned"), [(1, False), (8, True)])
def test_self_awareness_is_judged_on_unanswerable_rows_alone(caplog, unanswerable, warned):
    reward, state = LiftReward(), SimpleNamespace(stateful_callbacks={})
    prompts = [f"What is 12*7+5? ({number})" for number in range(10) for _ in range(2)]
    flags = [row < 2 * unanswerable for row in range(20)]
    for state.global_step in range(2):
        reward(prompts, [RIGHT, WRONG] * 10, ["89"] * 20, unanswerable=flags, trainer_state=state)
    assert any("self_awareness" in message for message in caplog.messages) == warned
