"""A training step under the `regression` rule, against the same step under `sampled`.

    python benchmarks/confidence_cost.py runs/smollm2-reasoning

One trainer takes its steps under each rule in turn, from the run's start model. It learns nothing and is seeded anew,
so both rules get the same rollouts. Time is CPU time, and the first step is left out.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path
from statistics import fmean

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig

from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer, Reconsider
from liftrl.train.trl_adapter.cpu import quick_on_cpu

RULES = ("sampled", "regression")


class TakeTurns(TrainerCallback):
    def __init__(self, trainer):
        self.trainer, self.seconds = trainer, {rule: [] for rule in RULES}

    def on_step_begin(self, args, state, control, **_):
        self.rule = RULES[state.global_step % 2]
        self.trainer.reward_funcs[0] = LiftReward(confidence_rule=self.rule, paid=[])
        rules = {"confidence_rule": self.rule, "step_credit": True, "balanced": True}
        state.stateful_callbacks["liftrl.credit"] = rules
        torch.manual_seed((state.global_step + 1) // 2)
        self.start = time.process_time()

    def on_step_end(self, args, state, control, **_):
        if state.global_step > 1:
            self.seconds[self.rule].append(time.process_time() - self.start)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--rounds", type=int, default=4)
    args = parser.parse_args()
    config = json.loads((args.run / "run.json").read_text())["config"]
    shape = {key: config[key] for key in ("per_device_train_batch_size", "num_generations", "max_completion_length")}
    rows = [json.loads(line) for line in (args.run / "held_out.jsonl").read_text().splitlines()]
    adapter = (
        LoraConfig(r=config["lora_r"], target_modules=config["lora_target_modules"]) if config.get("use_peft") else None
    )
    with tempfile.TemporaryDirectory() as folder:
        quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "activation_checkpointing": False}
        fixed = {
            "learning_rate": 0.0,
            "shuffle_dataset": False,
            "scale_rewards": "none",
            "max_steps": 2 * args.rounds + 1,
        }
        trainer = LiftGRPOTrainer(
            str(args.run / "base"),
            reward_funcs=LiftReward(),
            rollout_func=Reconsider(mode="off"),
            args=GRPOConfig(folder, use_cpu=True, bf16=False, **shape, **quiet, **fixed),
            train_dataset=Dataset.from_list(rows[: shape["per_device_train_batch_size"] // shape["num_generations"]]),
            peft_config=adapter,
        )
        trainer.add_callback(turns := TakeTurns(trainer))
        trainer.remove_callback(PrinterCallback)
        with quick_on_cpu(trainer):
            trainer.train()
    peer, ours = (turns.seconds[rule] for rule in RULES)
    ratios = [one / other for one, other in zip(ours, peer, strict=True)]
    print("| `sampled`, seconds | `regression`, seconds | Ratio | Range by step |\n" + "| --- " * 4 + "|")
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
    print(f"| {fmean(peer):.2f} | {fmean(ours):.2f} | {sum(ours) / sum(peer):.2f}× | {spread} |")


if __name__ == "__main__":
    main()
