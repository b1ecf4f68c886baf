"""A tiny critic on a real `vllm serve`."""

import pytest
from cpu_engine import served
from tiny_critic import direct, item, save_critic

from liftrl.rewards.scorers.critic import Critic


def test_the_server_and_the_process_give_equal_values(tmp_path):
    folder = save_critic(tmp_path / "critic", max_position_embeddings=400)
    traces = [["First multiply.", "12*7=84.", "84+5=89."], ["12*7=82."], [], [f"Now take {n}." for n in range(80)]]
    items = list(map(item, traces))
    with served(folder, tmp_path / "log") as url:
        critic = Critic("tiny", base_url=f"{url}/v1", cache_dir=None)
        critic.check()
        found = critic(items)
    for there, here in zip(found, Critic(folder)(items), strict=True):
        assert there.values == pytest.approx(here.values, abs=1e-4) and there.score == here.score
    assert found[0].values == pytest.approx(direct(folder, critic.plan(items[0])[1]), abs=1e-4)
    assert found[-1].values[0] is not None and found[-1].values[-1] is None
