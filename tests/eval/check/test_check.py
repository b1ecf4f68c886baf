"""`liftrl check` on real trainers, and its verdicts on groups that are written by hand."""

import json

import numpy as np
import pytest
import yaml
from judge_server import error, judge_server
from recipes import read_rows, tiny_config
from scipy import stats

from liftrl.eval.check import check_config
from liftrl.eval.check.power import detectable_accuracy
from liftrl.eval.check.result import Check
from liftrl.eval.check.terminal import check_text
from liftrl.eval.check.verdict import judge_reward
from liftrl.rewards import LiftReward
from liftrl.rewards.scoring.health import Health, seen_groups
from liftrl.scripts.main import main

KEYS = {"answer_rate", "confidence_rate", "cut_off_rate", "terms", "seconds_per_step", "warnings"}
RIGHT = "<think>12*7=84. 84+5=89.</think><answer>89</answer>"
SLIP = "<think>12*7=84. 84+5=87.</think><answer>87</answer>"
PARTLY = "<think>12*7=84.</think><answer>80</answer>"
LUCKY, UNLUCKY = (f"<think>I will just guess.</think><answer>{guess}</answer>" for guess in (89, 1))
SURE, UNSURE = "<confidence>0.9</confidence>", "<confidence>0.1</confidence>"
PLUGIN = """
import os

def chatty(completions, **_):
    print("Looking.")
    os.write(1, b"Still looking.")
    return [len(completion[0]["content"]) for completion in completions]
"""


def checked(capfd, *words):
    capfd.readouterr()
    status = main(["check", *words, "--json"])
    return status, json.loads(capfd.readouterr().out)


def groups_of(reward, texts):
    columns = {"prompts": "What is 12*7+5?", "answer": "89", "solution": "12*7=84. 84+5=89."}
    return seen_groups(reward.scored({"completions": texts, **{k: [v] * len(texts) for k, v in columns.items()}}, None))


@pytest.mark.parametrize(("texts", "lift"), [([RIGHT, UNLUCKY], 1), ([RIGHT, PARTLY, LUCKY, UNLUCKY], 0)])
def test_a_check_says_whether_the_scorer_has_lift_and_suggests_the_critic_where_it_has_none(texts, lift):
    reward = LiftReward()
    health = Health(reward.config)
    health.add(8 * groups_of(reward, texts))
    arm = judge_reward(health, reward.weights, {}, masks_cut_off=False)
    assert arm.terms["knowledge_alignment"].lift == pytest.approx(lift)
    assert any("no lift" in warning and "alignment to critic" in warning for warning in arm.warnings) == (not lift)
    assert ("knowledge_alignment has lift" in check_text(Check(terms=arm.terms, seconds_per_step=1, steps=1))) == lift


@pytest.mark.slow
def test_a_critic_that_does_not_answer_stops_the_check(tmp_path, capfd):
    with judge_server(lambda request: error(500)) as server:
        critic = {"model": "m", "base_url": server.url, "max_retries": 0}
        status, found = checked(capfd, tiny_config(tmp_path / "run", reward={"alignment": "critic", "critic": critic}))
    assert status == 2 and f"The critic m at {server.url}" in found["warnings"][0]


@pytest.mark.slow
def test_a_check_sees_what_trainings_first_batch_sees_and_prints_only_json(tmp_path, capfd):
    (tmp_path / "mine.py").write_text(PLUGIN)
    settings = {"plugins": ["mine.py"], "reward_funcs": ["chatty"], "learning_rate": 0.0, "max_completion_length": 24}
    config = tiny_config(tmp_path / "run", **settings, reconsider={"max_tokens": 24})
    status, found = checked(capfd, config, "--groups", "4")
    assert (status, found["can_learn"], found["groups"], found["steps"]) == (0, True, 4, 2)
    assert found.keys() >= KEYS and found["terms"]["chatty"]["varies"] > 0
    assert 0 < 2 * found["seconds_per_step"] < found["projected_seconds"]
    assert not (tmp_path / "run").exists()

    assert main(["train", config]) == 0
    logs = read_rows(tmp_path / "run" / "train_log.jsonl")[:2]
    for ours, logged in (
        (found["accuracy"], "lift/accuracy"),
        (found["confidence_rate"], "lift/confidence_rate"),
        (found["gate"]["rate"], "reconsider/gate_rate"),
    ):
        assert ours == pytest.approx(np.mean([log[logged] for log in logs]))
    assert found["gate"]["looks"] == 16 * found["gate"]["rate"] > 0


def test_a_check_shows_rollouts_and_how_many_reason(tmp_path):
    found = check_config(tiny_config(tmp_path / "run"), groups=2)
    assert found.reasoning_rate > 0.5 and "<think>" in found.examples[0].completion
    assert f"| {found.examples[0].completion[:20]}" in check_text(found)


def test_a_judge_that_does_not_answer_stops_the_check(tmp_path, capfd):
    with judge_server(lambda request: error(500)) as server:
        judge = {"model": "m", "base_url": server.url, "max_retries": 0}
        status, found = checked(capfd, tiny_config(tmp_path / "run", judge=judge))
    assert (status, found["can_learn"]) == (2, None) and server.url in found["warnings"][0]


@pytest.mark.slow
def test_a_run_that_is_always_cut_off_cannot_learn_and_training_says_the_same(tmp_path, capfd, caplog):
    words = [tiny_config(tmp_path / "run"), "--max_completion_length", "2", "--per_device_train_batch_size", "16"]
    status, found = checked(capfd, *words, "--groups", "8", "--beta", "0.3")
    assert (status, found["cut_off_rate"], found["terms"]["outcome"]["varies"]) == (1, 1, 0)
    for fix in ("Raise max_completion_length", "TRL's KL coefficient", "cannot learn"):
        assert any(fix in warning for warning in found["warnings"])

    caplog.clear()
    assert main(["train", *words]) == 0
    said = [record.message for record in caplog.records if record.name == "liftrl.rewards.scoring.health"]
    # One of the lab's tokens can be a whole phrase, which counts as reasoning.
    assert len(said) == 5 + (found["reasoning_rate"] < 0.5) and set(said) < set(found["warnings"])


@pytest.mark.slow
def test_a_slow_check_settles_for_fewer_groups_and_samples_the_same_without_training(tmp_path, monkeypatch):
    config = tiny_config(tmp_path / "run", max_completion_length=24, per_device_train_batch_size=16)
    unhurried = check_config(config, groups=8)
    monkeypatch.setattr("liftrl.eval.check.rehearsal.PATIENCE", 0)
    monkeypatch.setattr("liftrl.eval.check.rehearsal.TIMED_FOR", 0)
    hurried = check_config(config)
    assert (hurried.groups, hurried.terms, hurried.gate) == (8, unhurried.terms, unhurried.gate)


@pytest.mark.parametrize(
    "words",
    [
        ["no-such-config"],
        ["lab", "--reward.betta", "1"],
        ["lab", "--groups", "0"],
        ["lab", "--drift.sets.ood.dataset_name", "./none.csv"],
    ],
)
def test_json_is_printed_for_bad_input_too(capfd, words):
    status, found = checked(capfd, *words)
    assert (status, found["answer_rate"], found["can_learn"], len(found["warnings"])) == (2, None, None, 1)
    assert found.keys() >= KEYS


def test_an_ab_check_scores_one_sample_under_every_arm_and_shares_the_warm_up(tmp_path, monkeypatch):
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path / "cache"))
    base = tiny_config(tmp_path / "base", warmup={"steps": 1}, max_completion_length=24)
    arms = {
        "outcome": {"reward": {"variant": "outcome"}},
        "lift": {},
        "auto": {"reconsider": {"mode": "auto"}, "reward_funcs": "think_format_reward"},
        "theirs": {"reward_funcs": ["lift_reward", "think_format_reward"], "reward_weights": [0, 1]},
    }
    test = {"base": base, "arms": arms, "seeds": [0], "output_dir": str(tmp_path / "test")}
    (tmp_path / "ab.yaml").write_text(yaml.safe_dump(test, sort_keys=False))
    found = check_config(tmp_path / "ab.yaml", groups=4)
    terms = {name: arm.terms for name, arm in found.ab.arms.items()}
    assert list(terms["outcome"]) == ["outcome"] and terms["lift"].items() < terms["auto"].items()
    assert list(terms["theirs"]) == ["think_format_reward"]
    assert found.ab.projected_seconds == pytest.approx(4 * found.projected_seconds)
    assert found.ab.detectable_accuracy is None and "One seed" in found.warnings[-1]
    assert "starts closed" in check_text(found)
    assert not (tmp_path / "test").exists() and len(list((tmp_path / "cache" / "warmup").glob("*/config.json"))) == 1


@pytest.mark.parametrize(
    ("options", "texts", "others", "cause"),
    [
        ({}, [RIGHT + SURE, SLIP + SURE], [], None),
        ({}, [RIGHT, SLIP], [], None),
        ({}, [LUCKY + SURE, UNLUCKY + SURE], [], None),
        ({}, ["<think></think><answer>89</answer>" + SURE, "<answer>1</answer>" + SURE], [], "no reasoning"),
        ({"variant": "outcome"}, [LUCKY, UNLUCKY], [], None),
        ({}, [LUCKY, UNLUCKY], [], "plain GRPO"),
        ({"variant": "brier"}, [RIGHT, SLIP], [], "plain GRPO"),
        ({}, [UNLUCKY + SURE, UNLUCKY + UNSURE], [], "in no group"),
        ({}, [PARTLY + SURE, UNLUCKY + SURE], [], "in no group"),
        ({"weights": "paper"}, [PARTLY + SURE, UNLUCKY + SURE], [], None),
        ({"weights": "paper", "step_credit": False}, [PARTLY + SURE, UNLUCKY + SURE], [], "in no group"),
        ({"variant": "outcome"}, [UNLUCKY, UNLUCKY], [0.0, 1.0], None),
        ({"variant": "outcome"}, [UNLUCKY, UNLUCKY], [float("nan"), 1.0], "in no group"),
    ],
)
def test_a_run_can_learn_while_something_that_it_pays_for_varies(options, texts, others, cause):
    reward = LiftReward(**options)
    health = Health(reward.config)
    health.add(8 * groups_of(reward, texts))
    arm = judge_reward(health, reward.weights, {"mine": [others]} if others else {}, masks_cut_off=False)
    assert arm.can_learn == (cause is None)
    assert cause is None or cause in arm.warnings[-1]


def test_the_detectable_difference_is_found_four_times_in_five_by_simulation():
    rng, problems, samples, seeds = np.random.default_rng(0), 100, 4, 5
    chances_P = rng.uniform(0.3, 0.7, problems)
    groups = (rng.random((problems, 64)) < chances_P[:, None]).tolist()
    smallest = detectable_accuracy(groups, problems, samples, seeds, pairs=1)
    better_RS, worse_RS = (
        rng.binomial(samples, chances_P + sign * smallest / 2, (2000, seeds, problems)).mean(axis=2) for sign in (1, -1)
    )
    # Accuracy is one of two primary tests.
    assert np.mean(stats.ttest_rel(better_RS, worse_RS, axis=1).pvalue < 0.025) == pytest.approx(0.8, abs=0.04)
    assert detectable_accuracy([[False] * 4], problems, samples, seeds, pairs=1) is None
