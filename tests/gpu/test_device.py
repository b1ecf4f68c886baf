"""bfloat16 with LoRA on a device, against float32 on the CPU. `make test-gpu` runs it on CUDA, and CI on the CPU."""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest
import ranks
import torch
from datasets import Dataset
from interrupted import interrupted
from peft import LoraConfig
from recipes import read_rows, tiny_config
from safetensors.torch import load_file
from scripted import PROBLEM, scripted
from tiny import tiny_args, tiny_model_dir, tiny_problems
from transformers import TrainerCallback

from liftrl.eval.runs.files import read_drift
from liftrl.rewards import LiftReward
from liftrl.scripts.main import main
from liftrl.train.sampling.models import load_codec, load_model
from liftrl.train.sampling.transformers_sampler import TransformersSampler

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason=f"torch {torch.__version__} finds no CUDA device")
BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "step_overhead.py"
GRADIENT_ERROR = 0.1


@pytest.fixture(scope="module", params=["cpu", pytest.param("cuda", marks=NO_CUDA)])
def device(request):
    return request.param


def distance(found, expected):
    return float((found - expected).norm() / expected.norm())


class Gradient(TrainerCallback):
    def on_pre_optimizer_step(self, *_, model, **__):
        self.flat = torch.cat([each.grad.float().flatten().cpu() for each in model.parameters() if each.requires_grad])


def one_step(folder, device, dtype, **reward):
    """The advantages and the gradient of fixed rollouts, which have checked steps, confidences and second passes."""
    precision = {"use_cpu": device == "cpu", "bf16": dtype == "bfloat16", "model_init_kwargs": {"dtype": dtype}}
    trainer = ranks.Recording(
        str(tiny_model_dir()),
        reward_funcs=LiftReward(scorers={"progress": {}}, **reward),
        args=tiny_args(folder, max_steps=1, per_device_train_batch_size=12, max_grad_norm=0, **precision),
        train_dataset=Dataset.from_list([PROBLEM] * 3),
        rollout_func=scripted(ranks.SCRIPT),
        peft_config=LoraConfig(r=4, target_modules="all-linear"),
        callbacks=[gradient := Gradient()],
    )
    generator = torch.Generator().manual_seed(0)
    for weight in filter(lambda each: each.requires_grad, trainer.model.parameters()):
        weight.data.copy_(0.02 * torch.randn(weight.shape, generator=generator))
    trainer.train()
    frozen = trainer.model.get_input_embeddings().weight
    assert (frozen.device.type, frozen.dtype) == (device, getattr(torch, dtype))
    return np.concatenate(trainer.recorded[0]), gradient.flat


@pytest.mark.slow
def test_advantages_and_the_gradient_are_those_of_float32(device, tmp_path):
    advantages, gradient = one_step(tmp_path, device, "bfloat16")
    exact_advantages, exact_gradient = one_step(tmp_path, "cpu", "float32")
    assert advantages == pytest.approx(exact_advantages, abs=2e-3)
    assert distance(gradient, exact_gradient) < GRADIENT_ERROR
    # The bound is tight enough not to miss the confidence loss.
    assert distance(one_step(tmp_path, "cpu", "float32", confidence_loss_weight=0)[1], gradient) > 2 * GRADIENT_ERROR
    # Step credit's size depends on the tiny model, which each CPU warms up a little differently.
    step_credit = exact_advantages - one_step(tmp_path, "cpu", "float32", step_credit=False)[0]
    assert abs(advantages - exact_advantages).max() < abs(step_credit).max() / 2


def test_sampled_logprobs_and_entropies_are_those_of_float32(device):
    codec, exact = load_codec(str(tiny_model_dir()), None), load_model(tiny_model_dir(), device="cpu")[0]
    model, _ = load_model(tiny_model_dir(), device=device, dtype=torch.bfloat16)
    requests, limits = [codec.encode(row["prompt"]) for row in tiny_problems(12)], range(4, 64, 5)
    samples = TransformersSampler(model, codec).sample(requests, limits, seed=0)
    for request, sample in zip(requests, samples, strict=True):
        logits_TV = exact(torch.tensor([request.ids + sample.ids])).logits[0, len(request.ids) - 1 : -1].detach()
        drawn_from = torch.distributions.Categorical(logits=logits_TV)
        assert sample.logprobs == pytest.approx(drawn_from.log_prob(torch.tensor(sample.ids)).tolist(), abs=0.25)
        assert fmean(sample.entropies) == pytest.approx(float(drawn_from.entropy().mean()), abs=0.03)


@pytest.fixture(scope="module")
def run(device, tmp_path_factory):
    """`liftrl train` from a warm-up to its report."""
    folder = tmp_path_factory.mktemp(device) / "run"
    settings = {"use_cpu": device == "cpu", "dtype": "bfloat16", "bf16": True, "use_peft": True, "lora_r": 4}
    config = tiny_config(
        folder,
        warmup={"steps": 2, "batch_size": 4},
        reconsider={"quantile": 0.6, "max_tokens": 32},
        drift={"problems": 16, "samples": 1, "every": 1, "temperature": 0},
        generator={"count": 16},
        activation_checkpointing=True,
        save_steps=1,
        **settings,
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LIFTRL_CACHE", str(folder.with_name("cache")))
        assert main(["train", config]) == 0
    return folder


def test_a_run_takes_second_passes_and_its_drift_is_that_of_float32(run):
    assert all(row["reconsider/gate_rate"] > 0 < row["grad_norm"] for row in read_rows(run / "train_log.jsonl")[:2])
    codec, model = load_codec(str(run / "final"), None), load_model(run / "final", device="cpu")[0]
    requests = [codec.encode(row["prompt"]) for row in read_rows(run / "held_out.jsonl")]
    samples = TransformersSampler(model, codec).sample(requests, 64, temperature=0.0)
    assert [row["step"] for row in read_drift(run)] == [0, 1, 2]
    assert read_drift(run)[-1]["entropy"] == pytest.approx(fmean(fmean(each.entropies) for each in samples), rel=0.1)


@pytest.mark.slow
def test_a_resumed_run_takes_the_same_step(run):
    resumed = run.with_name("resumed")
    assert main(["train", str(run.with_suffix(".yaml")), *interrupted(run, resumed, 1)]) == 0

    def adapter(folder):
        return torch.cat([each.flatten() for each in load_file(folder / "adapter_model.safetensors").values()])

    def gate(folder):
        return json.loads((folder / "checkpoint-2/trainer_state.json").read_text())["stateful_callbacks"]

    before = adapter(run / "checkpoint-1")
    assert distance(adapter(resumed / "final") - before, adapter(run / "final") - before) < 0.05
    assert gate(resumed)["liftrl.reconsider"]["buffer"] == pytest.approx(gate(run)["liftrl.reconsider"]["buffer"])


@pytest.mark.slow
def test_the_benchmark_times_a_closed_and_an_open_gate_beside_the_stock_trainer(device, capsys):
    """The table is for you to read. No time is asserted."""
    options = ["--model", tiny_model_dir(), "--device", device, "--steps", 2 if device == "cpu" else 12]
    done = subprocess.run(
        [sys.executable, BENCHMARK, *map(str, options)], stdout=subprocess.PIPE, text=True, check=True
    )
    table = [line for line in done.stdout.splitlines() if line.startswith("|")]
    with capsys.disabled():
        print("", *table, sep="\n")
    gated = dict(line.strip("| ").split(" | ")[:2] for line in table[2:])
    assert gated["stock"] == gated["closed"] == "0%" != gated["gated"]
