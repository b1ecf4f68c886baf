"""What each rank does in the two-process tests. Run with torchrun, or call `scripted_run` in one process."""

import json
import os
import sys
from pathlib import Path

from datasets import Dataset
from episodes import END, episode_trainer, masked
from scripted import PROBLEM, attempt, scripted
from tiny import tiny_args, tiny_problems

from liftrl.eval import DriftCallback
from liftrl.rewards import LiftReward, Needs
from liftrl.scripts.main import main
from liftrl.train import LiftGRPOTrainer, Reconsider

WORK = "12*7=84. 84+5=89."
# Three groups of four, so that on two ranks the middle group straddles them. Rank 1 has no second pass.
SCRIPT = [
    (attempt(89 if n % 3 else 1, n / 20, WORK if n % 2 else ""), attempt(89, 0.5, WORK) if n in (0, 4) else None)
    for n in range(12)
]


class Recording(LiftGRPOTrainer):
    def signals(self, *arguments):
        rewards_NF, signals = super().signals(*arguments)
        self.recorded = [*getattr(self, "recorded", ()), [signal.advantages_T.tolist() for signal in signals]]
        return rewards_NF, signals


def trained(model, folder, ranks, hook, problems, **args):
    reward = LiftReward()
    settings = tiny_args(folder, per_device_train_batch_size=12 // ranks, **args)
    dataset = Dataset.from_list(problems)
    trainer = Recording(model, reward_funcs=reward, args=settings, train_dataset=dataset, rollout_func=hook)
    trainer.train()
    state = {key: value for key, value in trainer.state.stateful_callbacks.items() if "liftrl" in key}
    norms = [row["grad_norm"] for row in trainer.state.log_history if "grad_norm" in row]
    return {"advantages": trainer.recorded, "state": state, "log": trainer.state.log_history[0], "norms": norms}


def scripted_run(model, folder, ranks):
    return trained(model, folder, ranks, scripted(SCRIPT), [PROBLEM] * 3)


def episodes_run(folder, ranks):
    """One group of episodes, graded by a function, with a scorer that asks for the group."""

    def ahead_of_peers(batch):
        return [[sum(peer.correct for peer in item.group) / 4 * ("=" in step) for step in item.steps] for item in batch]

    ahead_of_peers.needs = Needs(group=True)
    episodes = [
        [(f"Try {n}. 6*11=66.", 1), (" Told: 66" * n, 0), (f" So {n}. <confidence>0.{n}</confidence>{END}", 1)]
        for n in range(1, 5)
    ]
    reward = LiftReward(
        correctness=lambda completions, **_: [{"1": 1, "2": 0.5}.get(each[0]["content"][4], 0) for each in completions],
        scorers={"peers": ahead_of_peers},
        weights={"peers": 1.0, "knowledge_alignment": 0.5},
    )
    drift = DriftCallback([{"prompt": [{"role": "user", "content": f"Held out {n}?"}]} for n in range(3)], samples=4)
    arguments = {"reward_funcs": reward, "rollout_func": masked(episodes), "callbacks": [drift]}
    trainer = episode_trainer(folder, Recording, size=4, args={"per_device_train_batch_size": 4 // ranks}, **arguments)
    trainer.train()
    return trainer.recorded[0]


if __name__ == "__main__":
    model, folder, config = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
    results = {
        "scripted": scripted_run(model, folder / "scripted", 2),
        # One rollout of twelve is gated, so one rank has none.
        "sampled": trained(model, folder / "sampled", 2, Reconsider(quantile=0.95, max_tokens=20), tiny_problems(6)),
        "episodes": episodes_run(folder / "episodes", 2),
        "status": main(["train", config]),
    }
    (folder / f"rank-{os.environ['RANK']}.json").write_text(json.dumps(results))
