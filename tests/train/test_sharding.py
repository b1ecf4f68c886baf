"""Real FSDP2 and ZeRO-3 on two CPU ranks, with the launcher's defaults. One launch a strategy does all the jobs."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import sharded_ranks
import torch
from recipes import read_rows
from safetensors.torch import load_file
from sharded_ranks import RUNS, STEPS
from tiny import tiny_model_dir

from liftrl.eval.export import export
from liftrl.eval.runs.files import read_drift
from liftrl.rewards.base.fingerprint.measure import sample_weights
from liftrl.rewards.base.fingerprint.record import read_fingerprint
from liftrl.scripts.main import main
from liftrl.train.run.checkpoints import why_incomplete
from liftrl.train.sampling.models import load_model

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module", params=sharded_ranks.LAUNCHES)
def folder(request, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("the ranks are forked, and meet on Linux's loopback interface")
    folder = tmp_path_factory.mktemp(request.param)
    command = [sys.executable, sharded_ranks.__file__, request.param, tiny_model_dir(), folder]
    subprocess.run(command, env={**os.environ, "CUDA_VISIBLE_DEVICES": ""}, check=True)
    return folder


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return sharded_ranks.scripted_run(str(tiny_model_dir()), tmp_path_factory.mktemp("alone"), 1)


def results(folder, name):
    return [json.loads((folder / f"{name}-{rank}.json").read_text()) for rank in (0, 1)]


def weights(model):
    [file] = model.glob("*.safetensors")
    return load_file(file)


def test_sharded_ranks_have_the_advantages_and_the_gradient_of_one_process(folder, alone):
    """The gradient holds the confidence loss, and the second step's advantages follow from the first's update."""
    zero, one = results(folder, "scripted")
    assert zero["held"] == one["held"] == alone["held"] / 2
    for first, second, whole in zip(zero["advantages"], one["advantages"], alone["advantages"], strict=True):
        assert np.concatenate(first + second) == pytest.approx(np.concatenate(whole), abs=1e-5)
    assert max(len(set(row)) for row in alone["advantages"][0]) > 4  # Steps and passes have credit of their own.
    assert zero["norms"] == pytest.approx(alone["norms"], rel=1e-3)


@pytest.mark.parametrize("name", RUNS)
def test_a_run_ends_with_a_trained_model_that_loads(folder, name):
    assert [result["status"] for result in results(folder, name)] == [0, 0]
    log = read_rows(folder / name / "train_log.jsonl")[:STEPS]
    assert all(0 < row["reconsider/gate_rate"] < 1 for row in log)
    start, end = (load_model(path, device="cpu")[0] for path in (tiny_model_dir(), folder / name / "final"))
    ids = torch.arange(20)[None]
    assert 1e-4 < (end(ids).logits - start(ids).logits).abs().max() < 2
    assert end.config.architectures == start.config.architectures


@pytest.mark.parametrize("name", RUNS)
def test_the_fingerprint_of_sharded_weights_verifies_an_export(folder, name, tmp_path):
    for saved in ("checkpoint-1", "final"):
        model, fingerprint = folder / name / saved, read_fingerprint(folder / name / saved)
        assert sample_weights(load_model(model, device="cpu")[0]).keys() <= fingerprint.weights.keys()
        assert "This export was verified" in (export(model, tmp_path / saved) / "README.md").read_text()
    assert fingerprint.logits != read_fingerprint(folder / name / "checkpoint-1").logits


@pytest.mark.parametrize("name", RUNS)
def test_ranks_share_their_state_and_a_resumed_run_ends_as_an_unbroken_one(folder, name):
    whole, *others = (result["state"] for run in (name, f"{name}-resumed") for result in results(folder, run))
    assert all(whole.values()) and others == [whole] * 3
    torch.testing.assert_close(weights(folder / f"{name}-resumed/final"), weights(folder / name / "final"))
    assert read_drift(folder / f"{name}-resumed") == read_drift(folder / name)


@pytest.mark.parametrize("name", RUNS)
def test_track_reads_the_checkpoints(folder, name):
    assert main(["track", str(folder / name), "--report_to", "none", "--temperatures", "0"]) == 0
    rows = read_drift(folder / name / "track/temperature-0")
    assert [row["step"] for row in rows] == list(range(STEPS + 1))
    assert len({row["entropy"] for row in rows}) == STEPS + 1


def test_a_last_checkpoint_of_shards_alone_becomes_a_model_and_is_named_as_shards(folder):
    torch.testing.assert_close(weights(folder / "shards/final"), weights(folder / "full/final"), rtol=0, atol=0)
    assert "it holds only" in why_incomplete(folder / f"shards/checkpoint-{STEPS}")
