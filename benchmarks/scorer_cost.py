"""Each scorer's CPU time on a batch, against the training step that sampled that batch.

    python benchmarks/scorer_cost.py DATA

SmolLM2-135M-Instruct with LoRA answers StrategyQA. The process reward model has the policy's shape and random weights,
so it shows what a model of that size costs. The critic is the start model. The first step, which loads each scorer, is
left out. The other five hold ten groups, of which a critic without weight reads one.
"""

import argparse
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoConfig, AutoTokenizer, PrinterCallback, Qwen2Config, TrainerCallback, TrainerState
from trl import GRPOConfig

from liftrl.rewards import LiftReward
from liftrl.rewards.files.problems import read_problems
from liftrl.rewards.scorers.prm.local import _Skywork
from liftrl.train import SYSTEM_PROMPT, LiftGRPOTrainer
from liftrl.train.prompts import with_system_prompt
from liftrl.train.trl_adapter.cpu import quick_on_cpu

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
SHAPE = ("vocab_size", "hidden_size", "intermediate_size", "num_hidden_layers", "num_attention_heads")


class Timed(TrainerCallback):
    """Times each step, and then each scorer on that step's rollouts."""

    def __init__(self, rewards):
        self.rewards, self.seconds, self.states = rewards, defaultdict(list), defaultdict(TrainerState)

    def record(self, prompts, completions, answer, facts, **_):
        self.batch = {"prompts": prompts, "completions": completions, "answer": answer, "facts": facts}
        return torch.rand(len(completions)).tolist()

    def on_step_begin(self, *_, **__):
        self.start = time.process_time()

    def on_step_end(self, *_, **__):
        self.seconds["The step"].append(time.process_time() - self.start)
        for name, reward in self.rewards.items():
            start = time.process_time()
            reward.step({**self.batch, "trainer_state": self.states[name]}, None)
            self.seconds[name].append(time.process_time() - start)


def random_prm(folder):
    policy = AutoConfig.from_pretrained(MODEL)
    shape = {key: getattr(policy, key) for key in (*SHAPE, "num_key_value_heads")}
    _Skywork(Qwen2Config(**shape)).save_pretrained(folder)
    AutoTokenizer.from_pretrained(MODEL).save_pretrained(folder)
    return {"model": folder, "style": "skywork"}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--steps", type=int, default=6)
    args = parser.parse_args()
    rows = read_problems(str(args.data / "problems_strategyqa.jsonl"))[:50]
    rows = [{**row, "prompt": with_system_prompt(row["prompt"], SYSTEM_PROMPT)} for row in rows]
    with tempfile.TemporaryDirectory() as folder:
        timed = Timed(
            {
                "`equations`": LiftReward(),
                "`references`": LiftReward(alignment="references"),
                "`critic`": LiftReward(alignment="critic", critic={"model": MODEL}, weights="paper"),
                "`critic`, at weight 0": LiftReward(alignment="critic", critic={"model": MODEL}),
                "`progress`": LiftReward(paid=[], scorers={"progress": {"model": MODEL}}),
                "`prm`": LiftReward(paid=[], scorers={"prm": random_prm(folder)}),
            }
        )
        quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "activation_checkpointing": False}
        shape = {"per_device_train_batch_size": 8, "num_generations": 4, "max_completion_length": 96}
        trainer = LiftGRPOTrainer(
            MODEL,
            reward_funcs=timed.record,
            args=GRPOConfig(
                folder, use_cpu=True, bf16=False, max_steps=args.steps, scale_rewards="none", **shape, **quiet
            ),
            train_dataset=Dataset.from_list(rows),
            peft_config=LoraConfig(r=16, target_modules="all-linear"),
            callbacks=[timed],
        )
        trainer.remove_callback(PrinterCallback)
        with quick_on_cpu(trainer):
            trainer.train()
    step = sum(timed.seconds["The step"][1:])
    print("| | CPU-seconds a batch | Share of the step |\n" + "| --- " * 3 + "|")
    for name, (_, *seconds) in timed.seconds.items():
        print(f"| {name} | {sum(seconds) / len(seconds):.2f} | {sum(seconds) / step:.1%} |")


if __name__ == "__main__":
    main()
