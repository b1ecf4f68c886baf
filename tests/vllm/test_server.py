"""One real `vllm serve`, as the trainer's server and as the judge's. Only the transfer of weights is patched out."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from cpu_engine import child, free_port, served, without_weight_transfer
from recorded_run import STEPS, assert_trained_on_its_own_samples, drift_rows, train
from sampler_claims import Backend, TrainerSamplerClaims, assert_from
from shrunk_recipe import finished_log, shrunk
from tiny import tiny_model_dir
from transformers import AutoTokenizer

from liftrl.rewards.judge import Judge, JudgeConfig, JudgeError
from liftrl.rewards.records import Trace
from liftrl.scripts.main import main
from liftrl.train.sampling.sampler import Request
from liftrl.train.trl_adapter.view import PolicyView

CONTEXT = 6144  # The tiny model reads the judge's prompt a character at a time.
TRACE = Trace("6 * 7 = 42, so the answer is 42.", prompt="What is 6 * 7?")


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    options = {
        "max_model_len": CONTEXT,
        "hf_overrides": json.dumps({"max_position_embeddings": CONTEXT}),
        "logprobs_mode": "processed_logprobs",
        "structured_outputs_config": json.dumps({"backend": "xgrammar", "disable_any_whitespace": True}),
    }
    with served(tiny_model_dir(), tmp_path_factory.mktemp("server") / "log", "--enable-scale-out", **options) as url:
        yield url


@pytest.fixture(scope="module")
def trainer(url, tmp_path_factory):
    without_weight_transfer()
    # The weights cannot reach the server, so they must not move.
    return train(tmp_path_factory.mktemp("run"), vllm_mode="server", vllm_server_base_url=url, learning_rate=0.0)


@pytest.fixture
def backend(trainer):
    return Backend(PolicyView.of(trainer).sampler(), PolicyView.of(trainer).codec, trainer.model, CONTEXT)


def test_both_passes_and_drift_run_on_a_server(trainer):
    assert assert_trained_on_its_own_samples(trainer) >= STEPS
    assert [row["step"] for row in drift_rows(trainer)] == trainer.synced_at == list(range(STEPS + 1))


def test_the_papers_recipe_trains_a_tiny_model(url, tmp_path):
    transfers = without_weight_transfer()
    words = [
        *shrunk(tmp_path, critic=True),
        "--warmup.learning_rate=1e-12",  # The warmed-up weights cannot reach the server either.
        "--vllm_server_port",
        url.rpartition(":")[2],
        "--output_dir",
        str(tmp_path / "run"),
    ]
    assert main(["train", "qwen-openr1", *words]) == 0
    log = finished_log(tmp_path / "run")
    assert log["reconsider/gate_rate"] > 0 and log["sampling/sampling_logp_difference/max"] < 1e-3
    assert len(transfers) == 2


def test_tokens_that_the_server_filtered_out_add_no_entropy(trainer, backend, monkeypatch):
    monkeypatch.setattr(trainer.vllm_generation, "top_k", 2)
    [sample] = backend.sampler.sample(backend.requests(1), 24, seed=0)
    assert 0.1 < max(sample.entropies) < 0.694 and min(sample.entropies) >= 0


def test_a_batch_of_more_prompts_than_one_request_may_hold_comes_back_in_order(backend):
    first = backend.requests(1)[0].ids[0]
    prompts = [Request([first, 6 + row % 10]) for row in range(1025)]
    samples = backend.sampler.sample(prompts, 1, temperature=1.0)
    assert len(samples) == 1025
    assert_from(backend.model, prompts[::32], samples[::32])


def test_the_endpoint_for_images_and_sampling_masks_gives_the_same_samples(trainer, backend, monkeypatch):
    asked = backend.requests(3), [5, 9, 5]
    expected = backend.sampler.sample(*asked, temperature=0.0)
    monkeypatch.setattr(trainer.vllm_generation, "return_sampling_mask", True)
    for sample, same in zip(backend.sampler.sample(*asked, temperature=0.0), expected, strict=True):
        assert sample.ids == same.ids
        assert sample.logprobs + sample.entropies == pytest.approx(same.logprobs + same.entropies, abs=1e-3)


class TestSampler(TrainerSamplerClaims):
    pass


def test_two_ranks_with_ragged_and_empty_batches(url, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node", 2]
    meeting = ["--master_addr", "127.0.0.1", "--master_port", free_port()]
    script = [Path(__file__).with_name("two_ranks.py"), tiny_model_dir(), url, tmp_path]
    with child([*torchrun, *meeting, *script], tmp_path / "log") as ranks:
        ranks.wait()
    log = (tmp_path / "log").read_text()
    assert (ranks.returncode, log.count(" passed on rank ")) == (0, 4), log[-8000:]


@pytest.fixture
def config(url, tmp_path):
    # The tiny model knows no JSON: the schema alone shapes its reply. The bias only keeps its quotes short.
    quote = AutoTokenizer.from_pretrained(tiny_model_dir()).convert_tokens_to_ids('"')
    extra = {"logit_bias": {str(quote): 100}}
    return JudgeConfig("tiny", f"{url}/v1", max_tokens=1200, extra_body=extra, timeout=600, cache_dir=str(tmp_path))


def test_the_judges_schema_is_enforced_and_its_tokens_are_counted(config):
    judge = Judge(config)
    [labels] = judge.label([TRACE], [True])
    assert None not in (*labels.behaviors.values(), *labels.failures.values(), labels.shift)
    assert judge.usage.prompt_tokens > 1000 and judge.usage.completion_tokens > 100
    assert judge.label([TRACE], [True]) == [labels]
    assert (judge.usage.answered, judge.usage.cached) == (1, 1)


def test_a_trace_too_long_for_the_judge_fails_alone(config):
    judge = Judge(config)
    fits, too_long = judge.knowledge_alignment([TRACE, Trace("7" * CONTEXT)])
    assert isinstance(fits, bool) and too_long is None
    assert judge.usage.failures == {"rejected": 1}


@pytest.mark.parametrize(
    ("change", "message"), [({"max_tokens": 5}, "cut off"), ({"model": "other"}, "does not exist")]
)
def test_a_misconfigured_judge_says_what_the_server_found(config, change, message):
    with pytest.raises(JudgeError, match=message):
        Judge(replace(config, **change)).label([TRACE])
