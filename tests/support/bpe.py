"""Real tokenizers, and a tiny model that writes the trace format with SmolLM2's."""

import functools
import random
import tempfile
from pathlib import Path

from transformers import AutoTokenizer

from liftrl.rewards.scoring.rollout import ROLLOUT_COLUMN, Rollout, read_pass
from liftrl.train.sampling.codec import Codec

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
_scratch = tempfile.TemporaryDirectory(prefix="liftrl-bpe-")


@functools.cache
def codec(name=SMOLLM2):
    return Codec(AutoTokenizer.from_pretrained(name))


def scored_group(reward, texts, tokens=None, prompt="What is 12*7+5?", answer="89", cut_off=(), **row):
    """The texts as completions to one problem: their batch, and their tokens. All end, but for those in `cut_off`."""
    tokens = tokens or codec()
    ids = [tokens.tokens(text) + [tokens.eos_ids[0]] * (text not in cut_off) for text in texts]
    columns = {name: [value] * len(ids) for name, value in {"prompts": prompt, "answer": answer, **row}.items()}
    columns[ROLLOUT_COLUMN] = [Rollout(read_pass(tokens, prompt, "", each)) for each in ids]
    return reward.scored({"completions": texts, **columns}, None), ids


@functools.cache
def bpe_model_dir():
    """It answers 4 or 5 at random, and states a confidence in most replies."""
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    from liftrl.train.config.sections import WarmupConfig
    from liftrl.train.demos import Demo
    from liftrl.train.run.warmup import warm_up

    def demo(index):
        rng = random.Random(index)
        stated = f"<confidence>0.{rng.randrange(10)}</confidence>" * (rng.random() < 0.7)
        rest = f"</think><answer>{rng.choice('45')}</answer>{stated}"
        return Demo("2+2?", f"<think>{rest}", rest if index % 2 else None)

    tokenizer = codec().tokenizer
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    ends = {"eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    with torch.random.fork_rng():
        torch.manual_seed(0)
        model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes, **ends))
        warm_up(model, codec(), demo, WarmupConfig(steps=80, batch_size=2, learning_rate=2e-2))
    folder = Path(_scratch.name) / "model"
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder
