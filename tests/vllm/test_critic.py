"""A tiny critic on a real `vllm serve`."""

import json
import sys
import time
from pathlib import Path

import pytest
from cpu_engine import child, free_port, is_up
from tiny_critic import direct, item, save_critic

from liftrl.rewards.scorers.critic import Critic


def test_the_server_and_the_process_give_equal_values(tmp_path):
    folder, port, log = save_critic(tmp_path / "critic", max_position_embeddings=400), free_port(), tmp_path / "log"
    options = {
        "host": "127.0.0.1",
        "port": port,
        "served-model-name": "tiny",
        "dtype": "float32",
        "worker-cls": "vllm_torch_kernels.Worker",
        "compilation-config": json.dumps({"custom_ops": ["none"]}),
    }
    command = [sys.executable, Path(__file__).with_name("serve.py"), "serve", folder, "--enforce-eager"]
    command += [word for name, value in options.items() for word in (f"--{name}", value)]
    traces = [["First multiply.", "12*7=84.", "84+5=89."], ["12*7=82."], [], [f"Now take {n}." for n in range(80)]]
    items = list(map(item, traces))
    with child(command, log) as server:
        while not is_up(url := f"http://127.0.0.1:{port}"):
            assert server.poll() is None, log.read_text()[-5000:]
            time.sleep(0.5)
        critic = Critic("tiny", base_url=f"{url}/v1", cache_dir=None)
        critic.check()
        served = critic(items)
    for there, here in zip(served, Critic(folder)(items), strict=True):
        assert there.values == pytest.approx(here.values, abs=1e-4) and there.score == here.score
    assert served[0].values == pytest.approx(direct(folder, critic.plan(items[0])[1]), abs=1e-4)
    assert served[-1].values[0] is not None and served[-1].values[-1] is None
