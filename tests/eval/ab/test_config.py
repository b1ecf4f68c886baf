import sys

import pytest
import yaml

from liftrl.eval.ab.config import load_ab_config
from liftrl.rewards.base.errors import InputError

ARMS = {"lift": None, "outcome": {"reward": {"variant": "outcome"}}, "off": {"reconsider": {"mode": "off"}}}


@pytest.fixture
def load(tmp_path):
    def load(overrides=(), **settings):
        path = tmp_path / "test.yaml"
        path.write_text(yaml.safe_dump({"base": "lab", "arms": ARMS, "seeds": [3, 4], **settings}, sort_keys=False))
        return load_ab_config(path, overrides)

    return load


def test_arms_override_the_base_after_the_command_line_does(load):
    config = load(["--max_steps", "7", "--reward.variant", "brier", "--reconsider.quantile", "0.5"])
    assert [run.name for run in config.runs][:4] == ["lift/seed-3", "outcome/seed-3", "off/seed-3", "lift/seed-4"]
    assert [run.values["reward"]["variant"] for run in config.runs[:3]] == ["brier", "outcome", "brier"]
    assert {run.values["max_steps"] for run in config.runs} == {7}
    assert config.runs[2].values["reconsider"].items() >= {"mode": "off", "quantile": 0.5}.items()
    assert config.runs[3].values["seed"] == 4


def test_an_arm_or_a_sweep_that_places_the_gate_gets_the_fixed_gate(load):
    arms = {"narrow": {"reconsider": {"quantile": 0.9}}, "base": None}
    assert [run.values["reconsider"]["mode"] for run in load(arms=arms).runs[:2]] == ["entropy", "auto"]
    swept = load(arms=None, sweep={"reconsider.quantile": [0.5, 0.9]})
    assert {run.values["reconsider"]["mode"] for run in swept.runs} == {"entropy"}


def test_a_base_and_its_plugins_are_found_beside_the_file_that_names_them(load, tmp_path):
    (tmp_path / "bases").mkdir()
    (tmp_path / "bases" / "mine.py").touch()
    (tmp_path / "bases" / "one.yaml").write_text("model_name_or_path: m\ndataset_name: d\nplugins: [mine.py]")
    assert load(base="bases/one.yaml").runs[0].values["plugins"] == [str(tmp_path / "bases" / "mine.py")]


@pytest.mark.parametrize(
    ("settings", "pairs"),
    [
        ({}, ["outcome lift", "off lift"]),
        ({"control": "off"}, ["lift off", "outcome off"]),
        ({"compare": "all"}, ["outcome lift", "off lift", "off outcome"]),
        ({"compare": [["lift", "outcome"], ["off", "outcome"]]}, ["lift outcome", "off outcome", "off lift"]),
    ],
)
def test_each_arm_meets_the_control_and_no_pair_is_tested_twice(load, settings, pairs):
    assert [" ".join(pair) for pair in load(**settings).plan.pairs] == pairs


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_name_or_path": "other"}, r"model_name_or_path \(start model\)"),
        ({"warmup": {"seed": 5}}, r"warmup.seed \(start model\)"),
        ({"use_peft": True}, "the warm-up uses it"),
        ({"generator": {"seed": 5}}, r"generator.seed \(data\)"),
        ({"data_seed": 5}, r"data_seed \(data order\)"),
        ({"drift": {"problems": 9}}, r"drift.problems \(evaluation\)"),
        ({"temperature": 0.5}, "since drift.temperature is not set"),
        ({"seed": 5}, "sets `seed`"),
        ({"reward": {"varient": "brier"}}, "arm b: Unknown key reward.varient"),
        ({"num_generations": 7}, "arm b: A batch of"),
    ],
)
def test_an_arm_that_is_wrong_or_not_comparable_is_refused_by_name(load, changes, named):
    base = {"model_name_or_path": "m", "dataset_name": "d", "warmup": {"steps": 1}, "generator": {}, "drift": {}}
    with pytest.raises(InputError, match=named):
        load(base=base, arms={"a": {}, "b": changes})


def test_training_temperature_may_differ_once_the_evaluation_has_its_own(load):
    config = load(["--drift.temperature", "1.0"], arms={"a": {}, "b": {"temperature": 0.5}})
    assert config.runs[1].values["temperature"] == 0.5


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"seds": [1]}, "Did you mean `seeds`"),
        ({"seeds": 3}, "List whole numbers"),
        ({"seeds": [1, 1]}, "repeats a seed"),
        ({"arms": {"a": {}}}, "at least two arms"),
        ({"arms": {"a": {}, "../b": {}}}, "cannot name an arm's folder"),
        ({"arms": {"a": {}, "A": {}}}, "but for case"),
        ({"control": "lfit"}, "not an arm"),
        ({"compare": [["lift", "lift"]]}, "against itself"),
        ({"compare": ["lift", "off"]}, "or pairs such as"),
        ({"parallel": 0}, "1 or more"),
        ({"launcher": "CUDA_VISIBLE_DEVICES=0"}, "without a shell"),
        ({"launcher": "env {gpu}"}, "unknown placeholder"),
        ({"base": "lba"}, "neither a config file nor a recipe"),
    ],
)
def test_a_bad_config_is_explained(load, settings, message):
    with pytest.raises(InputError, match=message):
        load(**settings)


def test_a_launcher_is_a_prefix_unless_it_places_the_config(load):
    config = load(launcher="env 'GPU={slot} {arm}'", output_dir="my runs")
    run = config.runs[0]
    train = [sys.executable, "-P", "-m", "liftrl.scripts", "train", str(run.config_file)]
    assert config.command(run, 1, ["mine.py"]) == ["env", "GPU=1 lift", *train, "--plugin", "mine.py"]
    assert load(launcher=["env", "go", "{config}", "{seed}"]).command(run) == ["env", "go", str(run.config_file), "3"]
