"""Where a model is put and sampled. Without a GPU, the accelerator's answers are stood in for."""

import pytest
import torch
from tiny import tiny_model_dir, tiny_trainer
from transformers import AutoTokenizer

from liftrl.eval.runs.backend import Backend
from liftrl.rewards.scorers.loading import own_device
from liftrl.train import Reconsider
from liftrl.train.sampling.models import load_codec, load_model
from liftrl.train.trl_adapter.view import PolicyView


def test_each_rank_takes_its_own_gpu_before_the_processes_have_joined_up(monkeypatch):
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device("cuda"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 4)
    monkeypatch.setenv("LOCAL_RANK", "3")
    assert own_device() == torch.device("cuda", 3)


def test_a_trainer_samples_on_its_own_device_wherever_the_weights_rest(tmp_path, monkeypatch):
    trainer = tiny_trainer(tmp_path)
    monkeypatch.setattr(type(trainer.model), "device", torch.device("meta"))
    view = PolicyView.of(trainer)
    [sample] = view.sampler().sample([view.codec.encode("12*7+5")], 1, seed=0)
    assert len(sample.ids) == 1


def test_continuous_batching_under_the_hook_is_not_ignored_in_silence(tmp_path):
    args = {"use_transformers_continuous_batching": True, "max_steps": 1, "max_completion_length": 8}
    with pytest.warns(UserWarning, match="continuous_batching has no effect under Reconsider"):
        tiny_trainer(tmp_path, args=args, rollout_func=Reconsider()).train()


def test_a_saved_model_stops_at_its_templates_end_of_turn_token(tmp_path):
    """As in a base model, neither the tokenizer nor the generation config names that token as an end."""
    model, _ = load_model(tiny_model_dir())
    tokenizer = AutoTokenizer.from_pretrained(tiny_model_dir())
    end_of_turn, tokenizer.eos_token = tokenizer.eos_token_id, tokenizer.unk_token
    model.config.eos_token_id = model.generation_config.eos_token_id = tokenizer.eos_token_id
    model.save_pretrained(tmp_path)
    tokenizer.save_pretrained(tmp_path)
    codec = load_codec(str(tmp_path), None)
    request = codec.encode([{"role": "user", "content": "What is 12*7+5?"}])
    [sample] = Backend().open(str(tmp_path), None, codec).sample([request], 200, temperature=0.0)
    assert sample.ids.index(end_of_turn) == len(sample.ids) - 1
