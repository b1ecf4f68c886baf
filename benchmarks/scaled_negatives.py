"""A plugin for critic_lab.yaml. Step credit may help just by softening what wrong rollouts lose, as this does."""

from dataclasses import replace

import numpy as np

from liftrl.train import credit, trainer

SCALE = 0.22


def scaled(*arguments):
    found = credit.advantages(*arguments)
    return [replace(each, tokens_T=np.where(each.tokens_T < 0, SCALE, 1) * each.tokens_T) for each in found]


trainer.advantages = scaled
