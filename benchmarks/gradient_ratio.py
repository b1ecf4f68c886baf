"""The confidence loss's gradient over the policy's, by the completions' length and TRL's `loss_type`.

    python benchmarks/gradient_ratio.py
    python benchmarks/gradient_ratio.py --model runs/smollm2-reasoning/base --loss_types dapo --rollouts 4

The trainer balances the two at the logits. This measures them in the weights, which it never sees: the model takes one
step with the loss and one without, on the same completions. Each is the model's own sample, cut to length and given an
answer and a confidence, and every other one counts as right. The model is an untrained one of the lab's, or the one
named, under LoRA.
"""

import argparse
import random
import tempfile

import torch
from datasets import Dataset
from peft import LoraConfig
from transformers import AutoModelForCausalLM, AutoTokenizer, PrinterCallback, TrainerCallback, set_seed
from trl import GRPOConfig

from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer
from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.trl_adapter.cpu import quick_on_cpu

LOSS_TYPES = ["dapo", "grpo", "bnpo", "dr_grpo", "luspo", "cispo", "sapo", "vespo"]
LENGTHS = [16, 128, 512, 2000]
PROMPT = "Here is a long story about a sum.\n"


class Gradient(TrainerCallback):
    def on_pre_optimizer_step(self, args, state, control, model=None, **_):
        self.flat = torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])


def sample(folder, count):
    """Samples of the greatest length, without the special tokens that would end them or their thinking."""
    model, tokenizer = AutoModelForCausalLM.from_pretrained(folder), AutoTokenizer.from_pretrained(folder)
    prompt = tokenizer([PROMPT] * count, return_tensors="pt")
    banned = [number for token, number in tokenizer.get_added_vocab().items() if token.startswith("<")]
    ids = model.generate(**prompt, do_sample=True, top_k=0, max_new_tokens=max(LENGTHS), suppress_tokens=banned)
    return tokenizer, ids[:, prompt.input_ids.size(1) :].tolist()


def alternately_right(completions, **_):
    return [number % 2 for number in range(len(completions))]


def step(folder, lora, completions, loss_type, **reward):
    """The gradient of one step on these completions, and the step's log."""

    def rollouts(prompts, trainer):
        prompt_ids = [trainer.processing_class.encode(prompt) for prompt in prompts]
        return {"prompt_ids": prompt_ids, "completion_ids": completions, "logprobs": None}

    quiet = {"save_strategy": "no", "report_to": "none", "disable_tqdm": True, "logging_steps": 1}
    shape = {"per_device_train_batch_size": len(completions), "num_generations": len(completions), "max_steps": 1}
    loss = {"loss_type": loss_type, "max_completion_length": max(LENGTHS), "scale_rewards": "none", "max_grad_norm": 0}
    torch.manual_seed(0)
    with tempfile.TemporaryDirectory() as output:
        trainer = LiftGRPOTrainer(
            folder,
            reward_funcs=LiftReward(correctness=alternately_right, beta=0, **reward),
            rollout_func=rollouts,
            args=GRPOConfig(output, use_cpu=True, bf16=False, activation_checkpointing=False, **shape, **loss, **quiet),
            train_dataset=Dataset.from_list([{"prompt": PROMPT}]),
            peft_config=LoraConfig(r=16, target_modules="all-linear") if lora else None,
            callbacks=[seen := Gradient()],
        )
        trainer.remove_callback(PrinterCallback)
        with quick_on_cpu(trainer):
            trainer.train()
    return seen.flat, trainer.state.log_history[0]


def report(folder, lora, ending, loss_types, count):
    tokenizer, samples = sample(folder, count)
    endings = [[*tokenizer.encode(ending.format(random.randrange(10))), tokenizer.eos_token_id] for _ in samples]
    print("Each cell is the ratio, and in brackets the factor that the trainer chose for the loss.\n")
    print("| Tokens | " + " | ".join(map(str, LENGTHS)) + " |\n" + "| --- " * (len(LENGTHS) + 1) + "|")
    for loss_type in loss_types:
        cells = []
        for length in LENGTHS:
            completions = [ids[: length - len(last)] + last for ids, last in zip(samples, endings, strict=True)]
            policy, _ = step(folder, lora, completions, loss_type, confidence_loss_weight=0)
            both, log = step(folder, lora, completions, loss_type)
            cells.append(f"{(both - policy).norm() / policy.norm():.2f} ({log['confidence/loss_factor']:.2g})")
        print(f"| `{loss_type}` | " + " | ".join(cells) + " |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--model")
    parser.add_argument("--loss_types", nargs="+", default=LOSS_TYPES)
    parser.add_argument("--rollouts", type=int, default=8)
    args = parser.parse_args()
    set_seed(0)
    if args.model:
        return report(args.model, True, "\nAnswer: 7\nConfidence: 0.{}", args.loss_types, args.rollouts)
    with tempfile.TemporaryDirectory() as folder:
        tokenizer = lab_tokenizer()
        for part in (tokenizer, lab_model(tokenizer)):
            part.save_pretrained(folder)
        return report(folder, False, "<answer>7</answer><confidence>0.{}</confidence>", args.loss_types, args.rollouts)


if __name__ == "__main__":
    main()
