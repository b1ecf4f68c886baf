"""Maths, graded against a gold answer. Any argument of TRL's `GRPOConfig` can follow.

python examples/maths.py --model Qwen/Qwen3-0.6B --problems openai/gsm8k --max_steps 500
"""

from datasets import load_dataset
from peft import LoraConfig
from trl import GRPOConfig, TrlParser

from liftrl.eval import DriftCallback
from liftrl.rewards import LiftReward
from liftrl.train import SYSTEM_PROMPT, LiftGRPOTrainer, Reconsider


def as_chat(row):
    """GSM8K's `answer` is a worked solution that ends in `#### 42`. The reward reads both parts of it."""
    prompt = [{"role": "system", "content": SYSTEM_PROMPT}, {"role": "user", "content": row["question"]}]
    return {"prompt": prompt, "solution": row["answer"]}


if __name__ == "__main__":
    parser = TrlParser(GRPOConfig)
    parser.add_argument("--model", default="Qwen/Qwen3-0.6B")
    parser.add_argument("--problems", default="openai/gsm8k", help="or a .jsonl file with its columns")
    parser.set_defaults(output_dir="runs/maths", report_to="wandb", scale_rewards="none", learning_rate=1e-4)
    args, own = parser.parse_args_into_dataclasses()

    source = {"path": "json", "data_files": own.problems} if own.problems.endswith(".jsonl") else None
    rows = load_dataset(**source or {"path": own.problems, "name": "main"}, split="train")
    rows = rows.map(as_chat, remove_columns=rows.column_names).train_test_split(min(200, len(rows) // 4), seed=0)
    LiftGRPOTrainer(
        own.model,
        reward_funcs=LiftReward(),
        rollout_func=Reconsider(),
        callbacks=[DriftCallback(rows["test"])],
        args=args,
        train_dataset=rows["train"],
        peft_config=LoraConfig(r=16, target_modules="all-linear"),
    ).train()
