"""What must hold of every vLLM sampler. A test module inherits these and supplies the fixture `backend`."""

import statistics
from dataclasses import dataclass
from typing import Any

import pytest
import torch
from tiny import tiny_problems

from liftrl.rewards.base.errors import InputError
from liftrl.train.sampling.sampler import Request


@dataclass
class Backend:
    sampler: Any
    codec: Any
    model: Any  # The same weights, in transformers.
    context: int

    def requests(self, count):
        return [self.codec.encode(row["prompt"]) for row in tiny_problems(count)]


def exact(model, prompt_ids, ids, temperature=1.0, **inputs):
    """Each token's logprob, and each step's entropy, by transformers."""
    with torch.no_grad():
        logits_TV = model(torch.tensor([prompt_ids + ids]), **inputs).logits[0, len(prompt_ids) - 1 : -1]
    logprobs_TV = (logits_TV / temperature).log_softmax(-1)
    return logprobs_TV[range(len(ids)), ids].tolist(), torch.special.entr(logprobs_TV.exp()).sum(-1).tolist()


def assert_from(model, requests, samples, temperature=1.0):
    for request, sample in zip(requests, samples, strict=True):
        assert sample.logprobs == pytest.approx(exact(model, request.ids, sample.ids, temperature)[0], abs=1e-3)


class SamplerClaims:
    @pytest.mark.parametrize("temperature", [0.0, 0.7, 2.0])
    def test_logprobs_and_entropies_are_the_models(self, backend, temperature):
        requests = backend.requests(4)
        samples = backend.sampler.sample(requests, 24, temperature=temperature, seed=1)
        assert_from(backend.model, requests, samples, temperature or 1.0)
        for request, sample in zip(requests, samples, strict=True):
            entropies = exact(backend.model, request.ids, sample.ids, temperature or 1.0)[1]
            assert statistics.fmean(sample.entropies) == pytest.approx(statistics.fmean(entropies), rel=0.05)

    def test_leaving_out_the_entropy_changes_nothing_else(self, backend):
        requests = backend.requests(3)
        full, bare = (backend.sampler.sample(requests, 12, temperature=2, seed=1, entropy=on) for on in (True, False))
        assert [(sample.ids, sample.entropies) for sample in bare] == [(sample.ids, []) for sample in full]
        assert_from(backend.model, requests, bare, temperature=2)

    def test_a_finished_sample_ends_with_its_end_token(self, backend):
        samples = backend.sampler.sample(backend.requests(4), 96, temperature=0.3, seed=0)
        short = [sample for sample in samples if len(sample.ids) < 96]
        assert short and all(backend.codec.finished(sample.ids) for sample in short)

    @pytest.mark.parametrize("seed", [None, 0])
    def test_each_request_has_its_own_limit(self, backend, seed):
        requests = backend.requests(4)
        samples = backend.sampler.sample(requests, [3, 1, 5, 3], temperature=0.0, seed=seed)
        assert [len(sample.ids) for sample in samples] == [3, 1, 5, 3]
        assert_from(backend.model, requests, samples)

    def test_a_seed_repeats_the_batch_without_making_equal_prompts_equal(self, backend):
        def draw(seed):
            return [tuple(s.ids) for s in backend.sampler.sample(backend.requests(1) * 6, 12, temperature=2, seed=seed)]

        first = draw(5)
        assert first == draw(5) != draw(6)
        assert len(set(first)) == 6

    def test_no_requests_give_no_samples(self, backend):
        assert backend.sampler.sample([], 8) == backend.sampler.sample([], []) == []

    def test_a_limit_past_the_context_is_shortened_and_a_prompt_past_it_is_refused(self, backend):
        assert backend.sampler.context == backend.context
        token = backend.requests(1)[0].ids[1]
        [sample] = backend.sampler.sample([Request([token] * (backend.context - 1))], 50)
        assert len(sample.ids) == 1
        with pytest.raises(InputError, match="fills the context"):
            backend.sampler.sample([Request([token] * backend.context)], 50)


class TrainerSamplerClaims(SamplerClaims):
    def test_an_evaluation_leaves_trainings_randomness_and_temperature_alone(self, backend):
        requests, before = backend.requests(2), torch.get_rng_state()
        backend.sampler.sample(requests, 8, temperature=2.0, seed=0)
        assert torch.equal(before, torch.get_rng_state())
        assert_from(backend.model, requests, backend.sampler.sample(requests, 8), temperature=0.9)
