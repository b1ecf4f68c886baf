"""Two real CPU processes."""

import json
import os
import socket
import subprocess
import sys

import pytest
import ranks
from recipes import read_rows, tiny_config
from tiny import tiny_model_dir

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    config = tiny_config(folder / "run", per_device_train_batch_size=6, warmup={"steps": 2}, report_to="wandb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    environment = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "LIFTRL_CACHE": str(folder / "cache")}
    command = [*launch, f"--master_port={port}", ranks.__file__, tiny_model_dir(), folder, config]
    subprocess.run(command, env=environment, check=True, timeout=600)
    return folder


def results(folder, name):
    return [json.loads((folder / f"rank-{rank}.json").read_text())[name] for rank in (0, 1)]


def test_the_same_rollouts_give_the_same_advantages_and_weights_as_in_one_process(folder, tmp_path):
    alone = ranks.scripted_run(str(tiny_model_dir()), tmp_path, 1)
    zero, one = results(folder, "scripted")
    assert zero["state"] == one["state"]
    ours, theirs = (run["state"].pop("liftrl.balance") for run in (zero, alone))
    assert ours["policy"] / ours["confidence"] == pytest.approx(theirs["policy"] / theirs["confidence"], rel=1e-3)
    assert zero["state"] == alone["state"]
    assert alone["advantages"][0] != alone["advantages"][1]  # The second batch is scored with learned weights.
    assert [first + second for first, second in zip(zero["advantages"], one["advantages"], strict=True)] == alone[
        "advantages"
    ]
    # The confidence loss is in the gradient too.
    assert zero["norms"] == pytest.approx(alone["norms"], rel=1e-3)


def test_two_ranks_give_one_processs_advantages_and_drift_for_episodes(folder, tmp_path):
    alone, (zero, one) = ranks.episodes_run(tmp_path, 1), results(folder, "episodes")
    assert zero + one == alone and len(set(alone[1])) > 3
    ours, theirs = (read_rows(path / "traces/step-000001.jsonl") for path in (tmp_path, folder / "episodes"))
    assert ours == theirs and [row["annotation"]["correct"] for row in ours] == [True, False, False, False] * 3


def test_ranks_share_one_gate_and_one_may_have_nothing_gated(folder):
    zero, one = results(folder, "sampled")
    assert zero["state"] == one["state"]
    assert len(zero["state"]["liftrl.reconsider"]["buffer"]) == 24
    assert zero["log"]["reconsider/gate_rate"] == pytest.approx(1 / 12)


def test_uneven_evaluation_shards_are_joined_and_only_one_rank_writes(folder):
    assert results(folder, "status") == [0, 0]
    traces = read_rows(folder / "run/traces/step-000002.jsonl")
    assert len({(row["problem_id"], row["sample"]) for row in traces}) == len(traces) == 10
    assert [row["step"] for row in read_rows(folder / "run/drift.jsonl")] == [0, 2]
    assert len(list((folder / "run/wandb").glob("offline-run-*"))) == 1
