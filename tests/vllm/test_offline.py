"""`liftrl track --backend vllm` on a stock trainer's runs, and then the one engine that it started for LoRA."""

import json
import shutil

import pytest
from peft import LoraConfig
from sampler_claims import Backend, SamplerClaims, assert_from, exact
from tiny import tiny_model_dir, tiny_problems, tiny_trainer
from vllm_torch_kernels import ENGINE_ARGS

from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.scripts.main import main
from liftrl.train.sampling.models import load_codec, load_model
from liftrl.train.sampling.vllm.sampler import OfflineVLLMSampler

CONTEXT = 256
STEPS = (0, 1, 2)
VLLM_FLAGS = ["--vllm_args", json.dumps({**ENGINE_ARGS, "max_model_len": CONTEXT})]


def track(run, backend, *words):
    flags = ["--dataset_name", run / "problems.jsonl", "--output_dir", run / backend, "--report_to", "none"]
    flags += ["--temperatures", 0, "--samples", 1, "--max_tokens", 32, "--backend", backend, *words]
    assert main(["track", str(run), *map(str, flags)]) == 0
    files = sorted((run / backend).glob("temperature-*/traces/*.jsonl"))
    return [[json.loads(line)["completion"] for line in file.read_text().splitlines()] for file in files]


def by_length(completion_ids, **_):
    return [len(ids) / 10 for ids in completion_ids]


def stock_run(folder, peft_config=None, **args):
    """Steps so large that every checkpoint writes something else."""
    args |= {"save_strategy": "steps", "save_steps": 1, "lr_scheduler_type": "constant"}
    tiny_trainer(folder, args=args, peft_config=peft_config, reward_funcs=by_length).train()
    write_jsonl(folder / "problems.jsonl", tiny_problems(4, held_out=True))
    return folder


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return stock_run(tmp_path_factory.mktemp("run"), LoraConfig(r=4, target_modules="all-linear"), learning_rate=0.1)


@pytest.fixture(scope="module")
def tracked(run):
    """Each step's completions, and the engines that `track` would have closed, kept for the other tests."""
    engines = []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OfflineVLLMSampler, "close", lambda self: engines.append(self))
        completions = track(run, "vllm", *VLLM_FLAGS)
    yield completions, engines
    for engine in engines:
        engine.close()


@pytest.fixture
def backend(tracked):
    sampler, folder = tracked[1][0], str(tiny_model_dir())
    sampler.use_adapter(None)
    return Backend(sampler, load_codec(folder, None), load_model(folder)[0], CONTEXT)


def test_track_starts_a_new_engine_for_each_full_checkpoint(tmp_path):
    full = stock_run(tmp_path, max_steps=1, learning_rate=0.02)
    before, after = track(full, "vllm", *VLLM_FLAGS, "--base_model", tiny_model_dir())
    assert before != after
    assert [before, after] == track(full, "transformers", "--base_model", tiny_model_dir())


def test_a_study_has_the_filters_asked_for_and_none_of_the_models_own(tmp_path, capsys):
    model = shutil.copytree(tiny_model_dir(), tmp_path / "model")
    own = json.loads((model / "generation_config.json").read_text())
    own |= {"do_sample": True, "repetition_penalty": 5.0, "max_new_tokens": 2, "stop_strings": ["<think>"]}
    (model / "generation_config.json").write_text(json.dumps(own))
    write_jsonl(tmp_path / "problems.jsonl", tiny_problems(4, held_out=True))

    def passes(name, backend, *words):
        flags = ["--dataset_name", tmp_path / "problems.jsonl", "--output_dir", tmp_path / backend, "--top_k", 1]
        flags += ["--system_prompt", "none", "--samples", 2, "--max_tokens", 32, "--cues", "verify", "x" * CONTEXT]
        assert main(["study", *map(str, [name, *flags, "--backend", backend, *words])]) == 0
        return [json.loads(line) for line in (tmp_path / backend / "study_traces.jsonl").read_text().splitlines()]

    rows = passes(model, "vllm", *VLLM_FLAGS)
    assert "Studied 4 of 4 problems." in capsys.readouterr().err
    assert [row["completion"] for row in rows] == [
        row["completion"] for row in passes(tiny_model_dir(), "transformers")
    ]
    assert {tuple(bool(one["tokens"]) for one in row["second_passes"]) for row in rows} == {(True, False)}


def test_track_swaps_adapters_on_one_engine_and_decodes_as_transformers_does(run, tracked):
    completions, engines = tracked
    assert len(engines) == 1
    assert len({tuple(step) for step in completions}) == len(STEPS)
    assert completions == track(run, "transformers")


def test_an_adapter_rewritten_in_place_is_read_again(run, backend, tmp_path):
    requests = backend.requests(2)
    for step in (1, 2):
        shutil.copytree(run / f"checkpoint-{step}", tmp_path, dirs_exist_ok=True)
        backend.sampler.use_adapter(tmp_path)
        samples = backend.sampler.sample(requests, 12, seed=0)
        assert_from(load_model(tmp_path)[0], requests, samples)
        assert samples[0].logprobs != pytest.approx(exact(backend.model, requests[0].ids, samples[0].ids)[0], abs=1e-2)


@pytest.mark.parametrize("change", [{"use_dora": True}, {"r": 64}, {"modules_to_save": ["lm_head"]}])
def test_an_adapter_that_vllm_cannot_hold_is_refused_and_the_engine_lives(run, backend, tmp_path, change):
    config = json.loads((run / "checkpoint-1" / "adapter_config.json").read_text())
    (tmp_path / "adapter_config.json").write_text(json.dumps(config | change))
    with pytest.raises(InputError, match="Use the transformers backend"):
        backend.sampler.use_adapter(tmp_path)
    assert_from(backend.model, backend.requests(1), backend.sampler.sample(backend.requests(1), 4))


class TestSampler(SamplerClaims):
    pass
