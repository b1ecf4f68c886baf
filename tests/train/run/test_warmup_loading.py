import pytest
import torch
from recipes import tiny_config
from tiny import tiny_model_dir

from liftrl.rewards.base.errors import InputError
from liftrl.train.config.load import load_config
from liftrl.train.config.sections import WarmupConfig
from liftrl.train.demos import Demo
from liftrl.train.lab.arithmetic import arithmetic_demo
from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.run import warmup
from liftrl.train.run.start_model import start_codec
from liftrl.train.run.warmup import warm_up
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.models import load_model


def warmed(tmp_path, **settings):
    config = load_config(tiny_config(tmp_path / "run", warmup={"steps": 2, "batch_size": 2}, **settings))
    return warmup.warmed_model(config, start_codec(config), lambda _: lambda index: arithmetic_demo(0, index))


def test_a_4_bit_warm_up_trains_on_quantised_weights_and_merges_into_whole_ones(tmp_path, monkeypatch):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    kinds, warm_up = set(), warmup.warm_up

    def watched(model, *rest):
        kinds.update(map(type, model.modules()))
        warm_up(model, *rest)

    monkeypatch.setattr(warmup, "warm_up", watched)
    model = warmed(tmp_path, load_in_4bit=True, use_peft=True, lora_target_modules=["q_proj"])
    assert bitsandbytes.nn.Linear4bit in kinds
    before = load_model(tiny_model_dir(), device="cpu")[0].state_dict()
    changed = [name for name, weight in model.state_dict().items() if not torch.equal(weight, before[name])]
    assert changed == ["model.layers.0.self_attn.q_proj.weight"]


def test_a_4_bit_warm_up_without_an_adapter_is_refused(tmp_path):
    with pytest.raises(InputError, match="use_peft"):
        warmed(tmp_path, load_in_4bit=True)


def test_examples_that_are_longer_than_the_context_are_left_out(caplog):
    codec = Codec(lab_tokenizer())
    model = lab_model(codec.tokenizer, layers=1)
    model.config.max_position_embeddings = 64
    warm_up(model, codec, lambda index: Demo("Q", "x" * 100**index), WarmupConfig(steps=1, batch_size=2))
    assert "1 of the warm-up's examples are longer than the model's context of 64" in caplog.text
