import sys

import pytest
import yaml

from liftrl.eval.ab.config import load_ab_config
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.plugins import load_plugins
from liftrl.train.config.files import recipes
from liftrl.train.config.load import load_config

ARMS = {"lift": None, "outcome": {"reward": {"variant": "outcome"}}, "off": {"reconsider": {"mode": "off"}}}


@pytest.fixture
def load(tmp_path):
    def load(overrides=(), **settings):
        path = tmp_path / "test.yaml"
        path.write_text(yaml.safe_dump({"base": "lab", "arms": ARMS, "seeds": [3, 4], **settings}, sort_keys=False))
        return load_ab_config(path, overrides)

    return load


def test_a_flag_reaches_every_arm(load):
    config = load(["--max_steps", "7", "--reward.beta", "0.1", "--reconsider.quantile", "0.5"])
    assert [run.name for run in config.runs][:4] == ["lift/seed-3", "outcome/seed-3", "off/seed-3", "lift/seed-4"]
    assert {(run.values["max_steps"], run.values["reward"]["beta"]) for run in config.runs} == {(7, 0.1)}
    assert config.runs[2].values["reconsider"].items() >= {"mode": "off", "quantile": 0.5}.items()
    assert config.runs[3].values["seed"] == 4
    assert load(["--reward.variant", "outcome"]).runs[1].values["reward"]["variant"] == "outcome"


@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("--reward.variant brier", {}),
        ("--reward.beta 0.1", {"arms": {"a": {}, "b": {"reward": None}}}),
        ("--learning_rate 0.1", {"arms": None, "sweep": {"learning_rate": [0.1, 0.2]}}),
    ],
)
def test_no_arm_outranks_a_flag(load, flags, settings):
    with pytest.raises(InputError, match=f"and so does {flags.split()[0]}"):
        load(flags.split(), **settings)


def test_an_arm_or_a_sweep_that_places_the_gate_gets_the_fixed_gate(load):
    def modes(config):
        return [load_config(run.values).reconsider.mode for run in config.runs[:2]]

    assert modes(load(arms={"narrow": {"reconsider": {"quantile": 0.9}}, "base": None})) == ["entropy", "auto"]
    assert modes(load(arms=None, sweep={"reconsider.quantile": [0.5, 0.9]})) == ["entropy", "entropy"]


@pytest.mark.parametrize("recipe", [name for name in recipes() if name.endswith("-ab")])
def test_each_recipes_arms_have_the_gates_that_they_are_named_for(recipe):
    for run in load_ab_config(recipe, seeds=[0]).runs:
        named = {"auto": "auto", "+reconsider": "auto", "random": "random", "resample": "resample"}
        wanted = next((mode for word, mode in named.items() if word in run.arm), "off")
        assert load_config(run.values).reconsider.mode == wanted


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
        ({"top_k": 1}, r"top_k \(evaluation's sampling\)"),
        ({"top_p": 0.5}, "top_p"),
        ({"min_p": 0.5}, "min_p"),
        ({"repetition_penalty": 1.3, "reconsider": {"mode": "off"}}, "differ in repetition_penalty"),
        ({"generation_kwargs": {"top_k": 1}}, "generation_kwargs.top_k"),
        ({"max_completion_length": 9}, "max_completion_length"),
        ({"system_prompt": None}, r"system_prompt \(evaluation's prompt\)"),
        ({"prompt_template": "Hint: 4. {prompt}"}, "prompt_template"),
        ({"chat_template_kwargs": {"enable_thinking": False}}, "chat_template_kwargs.enable_thinking"),
        ({"reward": {"tags": {"answer": ["[", "]"]}}}, r"tags.answer \(marks\)"),
        ({"reward": {"right_at": 0.5}}, "reward.right_at"),
        ({"reward": {"correctness": "accuracy_reward"}}, "reward.correctness"),
        ({"max_steps": 5}, r"max_steps \(training steps\)"),
        ({"gradient_accumulation_steps": 2}, "since max_steps is not set"),
        ({"seed": 5}, "sets `seed`"),
        ({"reward": {"varient": "brier"}}, "arm b: Unknown key reward.varient"),
        ({"num_generations": 7}, "arm b: A batch of"),
    ],
)
def test_an_arm_that_is_wrong_or_not_comparable_is_refused_by_name(load, changes, named):
    base = {"model_name_or_path": "m", "dataset_name": "d", "warmup": {"steps": 1}, "generator": {}, "drift": {}}
    with pytest.raises(InputError, match=named):
        load(base=base, arms={"a": {}, "b": changes})


def test_a_default_that_one_arm_spells_out_is_no_difference(load):
    spelled = {"top_k": 0, "top_p": 1.0, "temperature": 1.0, "drift": {"seed": 0}, "generation_kwargs": None}
    assert len(load(arms={"a": {}, "b": spelled}).runs) == 4


def test_arms_with_their_own_token_limits_share_one_warm_up(load):
    runs = load(arms=None, sweep={"max_completion_length": [32, 48]}).runs
    assert {run.values["warmup"]["max_tokens"] for run in runs} == {64}


def test_an_earlier_releases_test_of_a_recipe_keeps_each_arms_gate(load, tmp_path):
    (tmp_path / "plan.json").write_text('{"format_version": 2}')
    arms = {"base": None, "narrow": {"reconsider": {"quantile": 0.9}}, "off": ARMS["off"]}
    runs = load(arms=arms, output_dir=str(tmp_path)).runs[:3]
    assert [run.values["reconsider"]["mode"] for run in runs] == ["auto", "entropy", "off"]
    assert {run.values["drift"]["lift_reference"] for run in runs} == {"baseline"}


def test_a_secret_cannot_be_swept_into_an_arms_name(load):
    with pytest.raises(InputError, match="holds a secret"):
        load(arms=None, sweep={"model_init_kwargs.token": ["first-secret", "second-secret"]})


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


def test_a_run_gets_the_command_lines_plugins_and_not_another_arms(load, tmp_path, monkeypatch):
    monkeypatch.setattr("liftrl.rewards.base.plugins._loaded", {})
    for name in ("shared.py", "own.py"):
        (tmp_path / name).touch()
    load_plugins([tmp_path / "shared.py"])
    config = load(arms={"plain": None, "changed": {"plugins": ["own.py"]}})
    plain, changed = config.runs[:2]
    assert config.command(plain)[-3:] == [str(plain.config_file), "--plugin", str(tmp_path / "shared.py")]
    assert not plain.values.get("plugins") and changed.values["plugins"] == [str(tmp_path / "own.py")]


def test_a_launcher_is_a_prefix_unless_it_places_the_config(load, monkeypatch):
    monkeypatch.setattr("liftrl.rewards.base.plugins._loaded", {})
    config = load(launcher="env 'GPU={slot} {arm}'", output_dir="my runs")
    run = config.runs[0]
    train = [sys.executable, "-P", "-m", "liftrl.scripts", "train", str(run.config_file)]
    assert config.command(run, 1) == ["env", "GPU=1 lift", *train]
    assert load(launcher=["env", "go", "{config}", "{seed}"]).command(run) == ["env", "go", str(run.config_file), "3"]


def test_an_arm_may_not_start_from_another_runs_checkpoint(load):
    with pytest.raises(InputError, match=r"resume_from_checkpoint \(start model\)"):
        load(arms={"ahead": {"resume_from_checkpoint": "other/checkpoint-3"}, "base": None})
