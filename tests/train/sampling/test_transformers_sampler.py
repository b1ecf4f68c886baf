import copy
from unittest.mock import Mock

import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import GenerationConfig
from transformers.generation import utils

from liftrl.train.lab.model import lab_model, lab_tokenizer
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.transformers_sampler import TransformersSampler

LIMITS = list(range(3, 35, 2))


@pytest.fixture(scope="module")
def model():
    torch.manual_seed(0)
    return lab_model(lab_tokenizer(), width=32, layers=1).eval()


def draw(model, settings=None, **options):
    codec = Codec(lab_tokenizer())
    requests = [codec.encode("12*7+" + "5" * row) for row in range(len(LIMITS))]
    return requests, TransformersSampler(model, codec, **settings or {}).sample(requests, LIMITS, seed=0, **options)


def test_a_step_that_generate_takes_back_is_not_kept(model, monkeypatch):
    """The path of Apple's GPUs, forced on a CPU, which has no events to wait on."""
    monkeypatch.setattr(utils.DeferredStopCheck, "is_supported", staticmethod(lambda *_, **__: True))
    monkeypatch.setattr(torch, "Event", Mock())
    requests, samples = draw(model)
    assert torch.Event.call_count > 2  # The batch shrank, and went on.
    for request, sample, limit in zip(requests, samples, LIMITS, strict=True):
        logits_TV = model(torch.tensor([request.ids + sample.ids])).logits[0, len(request.ids) - 1 : -1].detach()
        exact = torch.distributions.Categorical(logits=logits_TV)
        assert len(sample.ids) == limit or Codec(lab_tokenizer()).finished(sample.ids)
        assert sample.logprobs == pytest.approx(exact.log_prob(torch.tensor(sample.ids)).tolist(), abs=1e-4)
        assert sample.entropies == pytest.approx(exact.entropy().tolist(), abs=1e-4)


def test_leaving_out_the_entropy_changes_nothing_else(model):
    for full, bare in zip(draw(model)[1], draw(model, entropy=False)[1], strict=True):
        assert (bare.ids, bare.logprobs, bare.entropies) == (full.ids, full.logprobs, [])
        assert len(full.entropies) == len(full.ids)


@pytest.mark.slow
@pytest.mark.parametrize(
    "own",
    [
        {"min_p": 0.9},
        {"typical_p": 0.2},
        {"epsilon_cutoff": 0.01, "eta_cutoff": 0.5},
        {"no_repeat_ngram_size": 1},
        {"suppress_tokens": list(range(10, 60))},
        {"min_new_tokens": 30, "forced_eos_token_id": 1},
        {"num_beams": 2, "num_return_sequences": 2},
        {"stop_strings": ["<|end|>", "7"]},
    ],
)
@pytest.mark.parametrize("in_training", [False, True])
def test_the_models_own_generation_config_changes_no_sample(model, own, in_training):
    changed, settings = copy.deepcopy(model), {}
    changed.generation_config.update(do_sample=True, **own)
    if in_training:
        changed = get_peft_model(changed, LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear"))
        settings = {"generation_config": GenerationConfig(do_sample=True, top_k=20, eos_token_id=[1], pad_token_id=0)}
    assert [each.ids for each in draw(changed, settings)[1]] == [each.ids for each in draw(model, settings)[1]]
    assert all(getattr(changed.generation_config, name) == value for name, value in own.items())


@pytest.mark.parametrize("filters", [{"top_k": 1}, {"top_p": 1e-6}, {"min_p": 1.0}])
def test_the_filters_that_are_asked_for_apply(model, filters):
    greedy, filtered = draw(model, temperature=0)[1], draw(model, {"filters": filters})[1]
    assert [each.ids for each in filtered] == [each.ids for each in greedy] != [each.ids for each in draw(model)[1]]


def test_a_sample_ends_with_the_first_stop_string_that_was_asked_for(model):
    stops, decode = tuple("aeiou"), lab_tokenizer().decode
    samples = draw(model, {"filters": {"stop_strings": list(stops)}})[1]
    early = [each.ids for each, limit in zip(samples, LIMITS, strict=True) if len(each.ids) < limit]
    assert len(early) > 8 and all(ids[-1] < 2 or set(stops) & set(decode(ids[-1:])) for ids in early)
    assert not any(set(stops) & set(decode(each.ids[:-1])) for each in samples)
