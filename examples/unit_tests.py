"""Code, graded by its unit tests. Any argument of TRL's `GRPOConfig` can follow.

python examples/unit_tests.py HumanEval.jsonl --model Qwen/Qwen3-0.6B --max_steps 500

THIS IS NO SANDBOX. The model's code runs with limits on time and memory, but as you, with your files and your network.
Train in a container or on a machine that you can afford to lose.
"""

import re
import secrets
import subprocess
import sys
import tempfile

from datasets import load_dataset
from peft import LoraConfig
from trl import GRPOConfig, TrlParser

from liftrl.eval import DriftCallback
from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer

ASK = """Complete this function, in one ```python block. Then give the probability that it passes its tests, \
from 0 to 1, between <confidence> and </confidence>.\n\n"""
LIMITS = "import resource; resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))"


def passes(reply, stub, test, entry_point, seconds=5):
    blocks = re.findall(r"```(?:python)?\n(.*?)```", reply, re.DOTALL)
    status = 64 + secrets.randbelow(60)  # Not 0, which a program could give by leaving before its tests.
    program = "\n".join([LIMITS, stub, *blocks[-1:], test, f"check({entry_point})", f"raise SystemExit({status})"])
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": {}, "input": program.encode()}
    with tempfile.TemporaryDirectory() as folder:
        try:
            return subprocess.run([sys.executable, "-I"], cwd=folder, timeout=seconds, **options).returncode == status
        except subprocess.TimeoutExpired:
            return False


def tests_pass(completions, stub, test, entry_point, **_):
    return list(map(passes, [messages[-1]["content"] for messages in completions], stub, test, entry_point))


if __name__ == "__main__":
    parser = TrlParser(GRPOConfig)
    parser.add_argument("problems", help="a .jsonl file with HumanEval's prompt, test and entry_point")
    parser.add_argument("--model", default="Qwen/Qwen3-0.6B")
    parser.add_argument("--held_out", type=int, default=40)
    parser.set_defaults(output_dir="runs/unit-tests", report_to="wandb", scale_rewards="none", learning_rate=1e-4)
    args, own = parser.parse_args_into_dataclasses()

    rows = load_dataset("json", data_files=own.problems, split="train").rename_column("prompt", "stub")
    rows = rows.map(lambda row: {"prompt": [{"role": "user", "content": ASK + row["stub"]}]})
    rows = rows.train_test_split(own.held_out, seed=0)
    LiftGRPOTrainer(
        own.model,
        reward_funcs=LiftReward(correctness=tests_pass, beta=0),  # The default process term reads only arithmetic.
        callbacks=[DriftCallback(rows["test"])],
        args=args,
        train_dataset=rows["train"],
        peft_config=LoraConfig(r=16, target_modules="all-linear"),
    ).train()
