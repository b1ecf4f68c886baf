"""The gradient that a real trainer takes on scripted rollouts."""

import torch
from scripted import PROBLEM, attempt, scripted
from tiny import tiny_trainer
from transformers import TrainerCallback

from liftrl.rewards import LiftReward

SCRIPT = [
    (attempt(89, 0.9), None),
    (attempt(1, 0.7), attempt(89, 0.6, thinking="I am not sure. " * 40)),
    (attempt(1, 0.2), None),
    (attempt(89), None),
]


class Gradients(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model=None, **_):
        self.flat = torch.cat(
            [parameter.grad.flatten() for parameter in model.parameters() if parameter.grad is not None]
        )


def trained_gradient(folder, trainer_class, args=None, **arguments):
    seen = Gradients()
    settings = {"max_steps": 1, "per_device_train_batch_size": 4, "max_grad_norm": 0, **(args or {})}
    arguments.setdefault("rollout_func", scripted(SCRIPT))
    arguments.setdefault("reward_funcs", LiftReward(confidence_rule="sampled"))
    trainer = tiny_trainer(folder, trainer_class, settings, [PROBLEM], callbacks=[seen], **arguments)
    trainer.train()
    return trainer.processing_class, seen.flat
