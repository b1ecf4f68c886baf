"""Real one-step runs on a tiny random model, for comparing what is saved with the live model."""

from dataclasses import dataclass
from pathlib import Path

import torch
from datasets import Dataset
from peft import LoraConfig
from tiny import tiny_args
from transformers import AutoConfig, AutoModelForCausalLM

from liftrl.rewards import LiftReward
from liftrl.rewards.base.fingerprint.keep import keep_fingerprint
from liftrl.train import LiftGRPOTrainer
from liftrl.train.lab.model import lab_tokenizer

ROWS = [{"prompt": [{"role": "user", "content": "What is 9*14+2?"}], "answer": "128"}]
IDS = torch.arange(6, 60)[None]  # Not the fingerprint's.


def alternates(completions, **_):
    return [float(index % 2) for index in range(len(completions))]


def logits(model, ids=IDS):
    with torch.no_grad():
        return model.eval()(input_ids=ids).logits.float()


def lora(**options):
    return LoraConfig(**{"task_type": "CAUSAL_LM", "r": 4, "target_modules": ["q_proj", "v_proj"], **options})


@dataclass
class LiveRun:
    """A start model in `start`, and what trains it into `run`."""

    folder: Path

    def __post_init__(self):
        self.start, self.run, self.out = (self.folder / name for name in ("start", "run", "out"))
        self.tokenizer = lab_tokenizer()
        self.save_start()

    def save_start(self, kind="llama", dtype="float32", **config):
        sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "head_dim": 32}
        heads = {"num_attention_heads": 2, "num_key_value_heads": 2, "initializer_range": 0.2}
        own = self.tokenizer
        tokens = {"vocab_size": len(own), "eos_token_id": own.eos_token_id, "pad_token_id": own.pad_token_id}
        torch.manual_seed(0)
        settings = AutoConfig.for_model(kind, **sizes | heads | tokens | {"bos_token_id": None} | config)
        AutoModelForCausalLM.from_config(settings, dtype=dtype).save_pretrained(self.start)
        own.save_pretrained(self.start)

    def load_start(self, **options):
        return AutoModelForCausalLM.from_pretrained(self.start, **options)

    def trainer(self, model=None, peft_config=None, trainer_class=LiftGRPOTrainer, own=None, **args):
        sizes = {"max_steps": 1, "num_generations": 2, "per_device_train_batch_size": 2, "max_completion_length": 4}
        settings = tiny_args(self.run, **sizes | {"save_strategy": "steps", "save_steps": 1} | args)
        arguments = {"reward_funcs": [LiftReward(), alternates], "processing_class": self.tokenizer, **(own or {})}
        model = str(self.start) if model is None else model
        trainer = trainer_class(
            model, args=settings, train_dataset=Dataset.from_list(ROWS), peft_config=peft_config, **arguments
        )
        keep_fingerprint(trainer)
        return trainer

    def train(self, *arguments, **options):
        """Returns the live model."""
        trainer = self.trainer(*arguments, **options)
        trainer.train()
        return trainer.model
