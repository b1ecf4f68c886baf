"""A tiny process reward model on a real `vllm serve`, with STEP pooling."""

import json
import sys
import time
from pathlib import Path

import pytest
from cpu_engine import child, free_port, is_up
from tiny_prm import direct, item, save_prm
from transformers import AutoTokenizer

from liftrl.rewards.scorers.prm import ProcessRewardModel


def test_the_server_gives_the_values_of_a_direct_computation(tmp_path):
    folder, port, log = save_prm(tmp_path, "qwen"), free_port(), tmp_path / "log"
    options = {
        "host": "127.0.0.1",
        "port": port,
        "served-model-name": "tiny",
        "dtype": "float32",
        "worker-cls": "vllm_torch_kernels.Worker",
        "compilation-config": json.dumps({"custom_ops": ["none"]}),
        # vLLM's default is the real model's id.
        "pooler-config": json.dumps({"step_tag_id": AutoTokenizer.from_pretrained(folder).encode("<extra_0>")[0]}),
    }
    command = [sys.executable, Path(__file__).with_name("serve.py"), "serve", folder, "--enforce-eager"]
    command += [word for name, value in options.items() for word in (f"--{name}", value)]
    long = [f"This is step number {index}." for index in range(40)]
    traces = [["First multiply.", "12*7=84.", "84+5=89."], ["12*7=84."], [], long]
    with child(command, log) as server:
        while not is_up(url := f"http://127.0.0.1:{port}"):
            assert server.poll() is None, log.read_text()[-5000:]
            time.sleep(0.5)
        found = ProcessRewardModel(folder, base_url=url)([item(steps) for steps in traces])
    fitted = found[-1].values.index(None)
    assert fitted > 2
    for steps, checked in zip(traces, found, strict=True):
        assert checked.values[:fitted] == pytest.approx(direct(folder, "qwen", steps[:fitted]), abs=1e-4)
