"""What a bfloat16 vLLM sees of a LoRA update, and how far its logprobs are from the trainer's.

    make .venv-vllm/.installed
    .venv-vllm/bin/python benchmarks/vllm_rounding.py runs/smollm2-reasoning

From the run's start model, rounded to bfloat16 as a published model is, ten steps of the run's recipe are taken at each
rate. They compute in float32, since a CPU's bfloat16 is too slow. TRL then sends each adapter to a real vLLM, whose
weights are read back. The last one also writes completions, which the trainer's model scores in bfloat16.
"""

import argparse
import subprocess
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "vllm"))

import conftest  # noqa: F401  # It sets vLLM's environment for a CPU.
import torch
import vllm_torch_kernels
from cpu_engine import colocate_on_cpu
from datasets import Dataset
from peft import PeftModel, load_peft_weights, set_peft_model_state_dict
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import GRPOConfig

from liftrl.eval.check.rounding import surviving_share
from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer

STEPS = 10
LENGTHS = (32, 128, 512)


def trained_adapter(base, rate):
    folder = base.with_name(f"rate-{rate:g}")
    settings = {
        "model_name_or_path": base,
        "dtype": "float32",
        "lora_target_modules": "all-linear",
        "warmup.steps": 0,
        "max_steps": STEPS,
        "learning_rate": rate,
        "warmup_steps": 0,
        "lr_scheduler_type": "constant",
        "lr_scheduler_kwargs": "null",
        "drift.problems": 4,
        "report_to": "none",
        "output_dir": folder,
    }
    words = [word for key, value in settings.items() for word in (f"--{key}", str(value))]
    command = [sys.executable, "-m", "liftrl.scripts", "train", "smollm2-reasoning", *words]
    subprocess.run(command, check=True, stdout=sys.stderr)
    return str(folder / "final")


def held_by_vllm(trainer):
    """The engine's copy of each MLP's output matrix. It fuses the other matrices."""
    trainer.vllm_generation.sync_weights()
    model = trainer.vllm_generation.llm.llm_engine.model_executor.driver_worker.model_runner.model
    return torch.cat([layer.mlp.down_proj.weight.flatten().float() for layer in model.model.layers])


@torch.no_grad()
def print_mismatch(trainer, count):
    from vllm import SamplingParams

    prompt = trainer.processing_class.encode("Here is a long story about a sum.\n")
    sampling = SamplingParams(n=count, max_tokens=max(LENGTHS), logprobs=0, ignore_eos=True, seed=0)
    rows = []
    for sample in trainer.vllm_generation.llm.generate([{"prompt_token_ids": prompt}], sampling)[0].outputs:
        ids = list(sample.token_ids)
        ours = trainer.model(torch.tensor([prompt + ids])).logits[0, len(prompt) - 1 : -1].float().log_softmax(-1)
        theirs = [step[token].logprob for token, step in zip(ids, sample.logprobs, strict=True)]
        rows.append(ours[range(len(ids)), ids] - torch.tensor(theirs))
    differences_BT = torch.stack(rows)
    print(f"\nA token's log ratio has a root mean square of {differences_BT.square().mean().sqrt():.3f}.")
    print(f"The largest ratio of a token is {differences_BT.max().exp():.2f}.\n")
    print("| Tokens | Least ratio of a sequence | Median | Greatest |\n" + "| --- " * 4 + "|")
    for length in LENGTHS:
        ratios_B = differences_BT[:, :length].sum(1).exp()
        print(f"| {length} | {ratios_B.min():.2f} | {ratios_B.quantile(0.5):.2f} | {ratios_B.max():.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--rates", type=float, nargs="+", default=[1e-5, 1e-4, 3e-4])
    parser.add_argument("--completions", type=int, default=8)
    args = parser.parse_args()
    base = args.run.resolve() / "rounding" / "base"
    if not base.exists():
        AutoModelForCausalLM.from_pretrained(args.run / "base", dtype="bfloat16").save_pretrained(base)
        AutoTokenizer.from_pretrained(args.run / "base").save_pretrained(base)
    adapters = {rate: trained_adapter(base, rate) for rate in args.rates}

    vllm_torch_kernels.ENGINE_ARGS["dtype"] = "bfloat16"
    colocate_on_cpu()
    start = AutoModelForCausalLM.from_pretrained(base, dtype="bfloat16")
    start_N = torch.cat([layer.mlp.down_proj.weight.detach().flatten().float() for layer in start.model.layers])
    on_vllm = {"use_vllm": True, "vllm_mode": "colocate", "vllm_max_model_length": 2 * max(LENGTHS)}
    trainer = LiftGRPOTrainer(
        PeftModel.from_pretrained(start, adapters[args.rates[0]], is_trainable=True),
        reward_funcs=LiftReward(),
        args=GRPOConfig(str(base.parent), use_cpu=True, bf16=False, report_to="none", scale_rewards="none", **on_vllm),
        train_dataset=Dataset.from_list([{"prompt": "1+1=", "answer": "2"}]),
    )
    print("| Learning rate | Of the update, in vLLM's weights | `check`'s estimate |\n" + "| --- " * 3 + "|")
    for rate, adapter in adapters.items():
        set_peft_model_state_dict(trainer.model, load_peft_weights(adapter))
        updates = [layer.mlp.down_proj.get_delta_weight("default").detach().flatten() for layer in start.model.layers]
        update_N = torch.cat(updates).double()
        survived = update_N @ (held_by_vllm(trainer) - start_N).double() / update_N.square().sum()
        print(f"| {rate:g} | {survived:.0%} | {surviving_share(trainer.model, rate, STEPS, torch.bfloat16):.0%} |")
    print_mismatch(trainer, args.completions)


if __name__ == "__main__":
    main()
