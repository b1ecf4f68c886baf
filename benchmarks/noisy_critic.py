"""A plugin for critic_lab.yaml: the critic, with SmolLM3-3B's answers replaced by draws from its measured values.

A draw depends only on whether the step is one of the problem's facts. So a policy cannot learn to fool it, as it
might a real critic.
"""

import random

from liftrl.rewards import register_scorer
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scorers.critic.answers import Answers

# The middle of each twentieth of its values, from `critic_quality.py $DATA solution`.
WRONG = (0, 0, 0, 0, 0, 0, 0.01, 0.01, 0.01, 0.02, 0.03, 0.05, 0.07, 0.13, 0.15, 0.29, 0.38, 0.65, 0.81, 0.91)
SOUND = (
    0,
    0.03,
    0.1,
    0.28,
    0.42,
    0.51,
    0.61,
    0.69,
    0.8,
    0.86,
    0.89,
    0.9,
    0.93,
    0.95,
    0.95,
    0.97,
    0.97,
    0.98,
    0.98,
    0.99,
)


class Noisy(Critic):
    def ask(self, traces, policy=None):
        return [Answers(list(map(_value, questions))) for questions in traces]


def _value(question):
    given, _, attempt = question.partition("The attempt to check:")
    step = attempt.rpartition("\nStep ")[2].partition(":")[2].strip().partition("\n")[0]
    # The lab's hedge claims nothing, so it is not wrong.
    sound = step in given.splitlines() or not (" is " in step or " lives in " in step)
    return random.Random(question).choice(SOUND if sound else WRONG)


register_scorer("noisy_critic", Noisy("unused", reference="facts"))
