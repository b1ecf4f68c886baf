"""Real trainers on scripted episodes, with SmolLM2's tokenizer and Qwen3's tool template."""

import functools
from importlib import resources

from datasets import Dataset
from tiny import tiny_args
from transformers import AutoTokenizer, LlamaConfig, LlamaForCausalLM, set_seed

END = "<|im_end|>"
ROW = {"prompt": [{"role": "user", "content": "A stall has 6 crates of 11 melons. How many?"}], "answer": "66"}


@functools.cache
def tokenizer(tools=False):
    loaded = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    if tools:
        loaded.chat_template = (resources.files("trl") / "chat_templates" / "qwen3.jinja").read_text()
        loaded.add_tokens(["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>"])
    return loaded


def call(name, **arguments):
    return f'<tool_call>\n{{"name": "{name}", "arguments": {arguments}}}\n</tool_call>'.replace("'", '"')


def masked(rollouts):
    """A `rollout_func`. Each rollout is a list of (text, whether the model wrote it)."""

    def hook(prompts, trainer):
        start, encode = trainer.accelerator.process_index * len(prompts), trainer.processing_class.encode
        own = [[(token, mask) for text, mask in row for token in encode(text)] for row in rollouts[start:]]
        ids, masks = ([[pair[n] for pair in row] for row in own[: len(prompts)]] for n in (0, 1))
        logprobs = [[0.0] * len(row) for row in ids]
        return {"prompt_ids": [encode("Q")] * len(ids), "completion_ids": ids, "logprobs": logprobs, "env_mask": masks}

    return hook


def episode_trainer(folder, kind, turns=None, rows=(ROW,), size=2, args=None, **arguments):
    """`turns[n][row]` is what a rollout writes in its nth turn. The trainer keeps its last batch as `batch`."""
    tokens = tokenizer(bool({"tools", "environment_factory"} & arguments.keys()))

    class Scripted(kind):
        def _generate_and_score_completions(self, inputs):
            self.batch = super()._generate_and_score_completions(inputs)
            return dict(self.batch)

    def next_turn(self, prompt_ids, *_, **__):
        script = turns[tokens.decode(prompt_ids[0]).count("<tool_response>")]
        return [tokens.encode(script[row % len(script)] + END) for row in range(len(prompt_ids))], None, None

    if turns:
        Scripted._generate_single_turn = next_turn
    set_seed(0)
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokens), eos_token_id=tokens.eos_token_id, **sizes))
    settings = {"max_steps": 1, "num_generations": size, "per_device_train_batch_size": size}
    settings |= {"max_completion_length": 300 if turns else 4, **(args or {})}
    dataset = Dataset.from_list(list(rows))
    return Scripted(
        model, processing_class=tokens, args=tiny_args(folder, **settings), train_dataset=dataset, **arguments
    )


def by_word(trainer, row=0):
    """The advantage of each token of a completion, by its text."""
    ids, advantages = trainer.batch["completion_ids"][row].tolist(), trainer.batch["advantages"][row].tolist()
    return {trainer.processing_class.decode([token]).strip(): each for token, each in zip(ids, advantages, strict=True)}
