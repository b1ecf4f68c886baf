"""A tiny process reward model on a real `vllm serve`, with STEP pooling."""

import json

import pytest
from cpu_engine import served
from tiny_prm import direct, item, save_prm
from transformers import AutoTokenizer

from liftrl.rewards.scorers.prm import ProcessRewardModel


def test_the_server_gives_the_values_of_a_direct_computation(tmp_path):
    folder = save_prm(tmp_path, "qwen")
    # vLLM's default is the real model's id.
    pooler = json.dumps({"step_tag_id": AutoTokenizer.from_pretrained(folder).encode("<extra_0>")[0]})
    long = [f"This is step number {index}." for index in range(40)]
    traces = [["First multiply.", "12*7=84.", "84+5=89."], ["12*7=84."], [], long]
    with served(folder, tmp_path / "log", pooler_config=pooler) as url:
        found = ProcessRewardModel(folder, base_url=url)([item(steps) for steps in traces])
    fitted = found[-1].values.index(None)
    assert fitted > 2
    for steps, checked in zip(traces, found, strict=True):
        assert checked.values[:fitted] == pytest.approx(direct(folder, "qwen", steps[:fitted]), abs=1e-4)
