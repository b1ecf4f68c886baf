"""What the model is given, and how it is sampled, in a real trainer: with the hook, and where TRL samples itself."""

import pytest
import torch
from datasets import Dataset
from tiny import tiny_args
from tokenizers import processors
from transformers import GPT2Config, GPT2LMHeadModel

from liftrl.rewards import LiftReward
from liftrl.train import LiftGRPOTrainer, Reconsider
from liftrl.train.lab.model import lab_tokenizer

CONTEXT = 64


def train(folder, prompts, hook=None, own=None, **args):
    """One step of a GPT-2, which raises an IndexError past its context. Returns the trainer and all that it read."""
    tokenizer = lab_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<s>"})
    start = [("<s>", tokenizer.bos_token_id)]
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=start)
    torch.manual_seed(0)
    sizes = {"n_positions": CONTEXT, "n_embd": 8, "n_layer": 1, "n_head": 1}
    model = GPT2LMHeadModel(GPT2Config(vocab_size=len(tokenizer), bos_token_id=None, eos_token_id=1, **sizes))
    model.generation_config.update(do_sample=True, **own or {})
    read = []
    model.transformer.wte.register_forward_pre_hook(lambda _, given: read.append(tokenizer.batch_decode(given[0])))
    trainer = LiftGRPOTrainer(
        model,
        reward_funcs=LiftReward(),
        rollout_func=hook,
        args=tiny_args(folder, **{"max_steps": 1, "max_completion_length": 4, **args}),
        train_dataset=Dataset.from_list([{"prompt": prompt, "answer": "2"} for prompt in prompts]),
        processing_class=tokenizer,
    )
    trainer.train()
    return trainer, read


@pytest.mark.slow
@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize(
    ("prompt", "given"),
    [
        ("<s>[INST] 1+1", "<s>[INST] 1+1"),
        ("[INST] 1+1", "<s>[INST] 1+1"),
        (
            [{"role": "user", "content": "1+1"}, {"role": "assistant", "content": "<think>First,"}],
            "<|user|>1+1<|assistant|><think>First,",
        ),
    ],
)
def test_a_prompt_has_one_start_token_and_a_begun_reply_stays_open(tmp_path, hooked, prompt, given):
    _, read = train(tmp_path, [prompt] * 2, Reconsider(mode="off") if hooked else None)
    assert set(read[0]) == {given}


@pytest.mark.slow
@pytest.mark.parametrize("hooked", [False, True])
def test_the_trainers_filters_apply_and_the_models_own_do_not(tmp_path, hooked):
    def read(**settings):
        return train(tmp_path, ["1+1"] * 2, Reconsider(mode="off") if hooked else None, **settings)[1]

    assert read(own={"min_p": 0.99, "stop_strings": ["7"]}) == read() != read(min_p=0.99)


@pytest.mark.parametrize("style", ["continue", "turn"])
def test_a_second_pass_that_would_not_fit_is_no_room(tmp_path, style):
    hook = Reconsider(mode="always", style=style, max_tokens=40)
    trainer, _ = train(tmp_path, ["1" * 24, "1+1"], hook)
    logged = trainer.state.log_history[0]
    assert (logged["reconsider/no_room_rate"], logged["reconsider/gate_rate"]) == (1, 0)


def test_both_passes_together_stop_where_the_context_ends(tmp_path):
    with pytest.warns(UserWarning, match="less room in the model's context"):
        trainer, _ = train(tmp_path, ["1" * 23, "1+1"], Reconsider(mode="always"), max_completion_length=200)
    logged = trainer.state.log_history[0]
    assert logged["completions/max_length"] <= CONTEXT - 24 and logged["reconsider/gate_rate"] > 0
