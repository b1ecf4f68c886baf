"""A tiny random critic with SmolLM2's tokenizer, and its values by a direct computation."""

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold
from liftrl.rewards.scorers.steps import make_item

PROMPT, SOLUTION = "What is 12*7+5?", "Multiply first: 12*7=84. Then 84+5=89."


def save_critic(folder, kind="llama", **settings):
    """Its first token is nearly always Yes or No, and which one depends on all that it has read."""
    tokenizer = AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    ends = {"bos_token_id": None, "eos_token_id": tokenizer.eos_token_id, "pad_token_id": tokenizer.pad_token_id}
    config = AutoConfig.for_model(
        kind, vocab_size=len(tokenizer), num_key_value_heads=2, initializer_range=0.1, **sizes, **ends, **settings
    )
    with torch.random.fork_rng(), torch.no_grad():
        torch.manual_seed(0)
        model = AutoModelForCausalLM.from_config(config)
        model.get_input_embeddings().weight.normal_()[:, 0] = 8
        model.lm_head.weight[:, 0] = 0
        model.lm_head.weight[tokenizer.convert_tokens_to_ids(["Yes", "No"]), 0] = 6
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def item(steps, answer=89, solution=SOLUTION, **row):
    trace = parse_trace(f"<think>{' '.join(steps)}</think><answer>{answer}</answer>", PROMPT)
    return make_item(trace, Gold(solution=solution), row)


def direct(folder, questions):
    """One plain forward pass for each question."""
    tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForCausalLM.from_pretrained(folder)
    values = []
    for question in questions:
        chat = [{"role": "user", "content": question}]
        inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        with torch.no_grad():
            logits = model(**inputs, logits_to_keep=1).logits[0, -1]
        values.append(float(logits[tokenizer.convert_tokens_to_ids(["Yes", "No"])].softmax(0)[0]))
    return values
