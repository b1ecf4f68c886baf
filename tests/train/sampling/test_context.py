import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from liftrl.rewards.base.errors import InputError
from liftrl.train.lab.model import lab_tokenizer
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.context import context_length, read_context, require_room
from liftrl.train.sampling.sampler import Request
from liftrl.train.sampling.transformers_sampler import TransformersSampler

CODEC = Codec(lab_tokenizer())  # A token a digit.


def scaled(kind, factor, length=1000, **more):
    rope = {"rope_type": kind, "rope_theta": 1e4, "factor": factor, **more}
    return {"max_position_embeddings": length, "rope_parameters": rope}


@pytest.mark.parametrize(
    ("kind", "settings", "length"),
    [
        ("llama", {"max_position_embeddings": 1000}, 1000),
        ("gpt2", {"n_positions": 64}, 64),
        ("mpt", {"max_seq_len": 77}, 77),
        ("mamba", {}, None),
        ("llama", scaled("linear", 2.0), 2000),
        ("llama", scaled("dynamic", 4.0), 4000),
        ("qwen2", scaled("yarn", 4.0, original_max_position_embeddings=1000), 4000),
        ("qwen2", scaled("yarn", 4.0, 4000, original_max_position_embeddings=1000), 4000),
        (
            "llama",
            scaled("llama3", 8.0, original_max_position_embeddings=100, low_freq_factor=1.0, high_freq_factor=4.0),
            1000,
        ),
        (
            "gemma3_text",
            {"max_position_embeddings": 1000, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
            1000,
        ),
        ("llava", {"text_config": {"model_type": "llama", "max_position_embeddings": 300}}, 300),
    ],
)
def test_the_context_comes_from_the_config(kind, settings, length):
    assert context_length(AutoConfig.for_model(kind, **settings)) == length


def test_an_override_of_the_config_counts(tmp_path):
    AutoConfig.for_model("llama", max_position_embeddings=1000).save_pretrained(tmp_path)
    assert read_context(tmp_path) == 1000
    assert read_context(tmp_path, dtype="float32", **scaled("linear", 3.0)) == 3000


def prompts(**lengths):
    return [(name, "1" * length, ()) for name, length in lengths.items()]


def test_prompts_that_leave_no_room_are_named_with_the_fix(caplog):
    require_room(prompts(fits=80), CODEC, 100, 20)
    assert not caplog.text
    with pytest.raises(InputError, match=r"prompts of 'a' \(81 tokens\), 'b' \(95 tokens\)\..*--max_tokens to 5,"):
        require_room(prompts(a=81, fits=80, b=95), CODEC, 100, 20)


def test_the_chat_template_counts():
    with pytest.raises(InputError, match=r"'a' \(82 tokens\)"):
        require_room([("a", [{"role": "user", "content": "1" * 80}], ())], CODEC, 100, 20)


def test_a_limit_as_large_as_the_context_is_no_fault_of_a_short_prompt(caplog):
    require_room(prompts(a=50), CODEC, 100, 100)
    assert "'a' (50 tokens)" in caplog.text
    with pytest.raises(InputError, match="'a'"):
        require_room(prompts(a=50), CODEC, 100, 100, can_shorten=False)


def test_a_prompt_of_megabytes_is_never_tokenized_whole(monkeypatch):
    seen, call = [], type(CODEC.tokenizer).__call__
    monkeypatch.setattr(type(CODEC.tokenizer), "__call__", lambda *a, **k: seen.append(len(a[1])) or call(*a, **k))
    with pytest.raises(InputError, match=r"'huge' \(over 100 tokens\)\. Remove or shorten these rows, or use"):
        require_room(prompts(huge=20_000_000), CODEC, 100, 20)
    assert 0 < sum(seen) < 100_000


def test_the_sampler_never_runs_past_the_context():
    """GPT-2 has a table of positions, and raises an IndexError beyond it."""
    torch.manual_seed(0)
    sizes = {"n_positions": 32, "n_embd": 8, "n_layer": 1, "n_head": 1, "bos_token_id": None, "eos_token_id": None}
    model = AutoModelForCausalLM.from_config(AutoConfig.for_model("gpt2", vocab_size=len(CODEC.tokenizer), **sizes))
    sampler = TransformersSampler(model, CODEC)
    requests = [Request([7] * length) for length in (2, 2, 2, 2, 30, 31, 2)]
    assert [len(each.ids) for each in sampler.sample(requests, 20, temperature=0)] == [20, 20, 20, 20, 2, 1, 20]
    with pytest.raises(InputError, match="32 tokens fills the context"):
        sampler.sample([Request([7] * 32)], 1)
