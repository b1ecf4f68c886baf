import dataclasses
import subprocess
import sys

import pytest

from liftrl.rewards import InputError
from liftrl.train.config.files import parse_overrides, read_yaml, recipes
from liftrl.train.config.load import load_config, prompts_per_batch
from liftrl.train.trl_adapter.keys import grpo_keys, model_keys


def test_the_keys_read_from_source_are_trls_own():
    from trl import GRPOConfig, ModelConfig

    for keys, kind in ((grpo_keys(), GRPOConfig), (model_keys(), ModelConfig)):
        assert set(keys) == {field.name for field in dataclasses.fields(kind) if field.init and field.name[0] != "_"}


@pytest.mark.parametrize("name", [name for name in recipes() if "arms" not in read_yaml(name)])
def test_every_recipe_loads_and_its_resolved_values_load_the_same(name):
    config = load_config(name)
    assert load_config(config.values) == config
    assert config.grpo["scale_rewards"] == "none"


@pytest.mark.parametrize(
    ("recipe", "words", "mode"),
    [
        ("lab", "--reconsider.quantile 0.8", "entropy"),
        ("lab", "--reconsider.threshold 0", "entropy"),
        ("smollm2-gsm8k", "--reconsider.upper_quantile 0.9", "entropy"),
        ("lab", "--reconsider.threshold null --reconsider.max_tokens 9", "auto"),
        ("lab", "--reconsider.quantile 0.5 --reconsider.mode auto", "auto"),
        ("facts", "--reconsider.quantile 0.5", "off"),
    ],
)
def test_an_override_that_places_the_gate_gets_the_fixed_gate_in_the_place_of_auto(recipe, words, mode):
    assert load_config(recipe, words.split()).reconsider.mode == mode


def test_overrides_are_read_as_people_type_them():
    words = ["--learning_rate", "1e-5", "--reconsider.mode=off", "--use_peft", "--save-strategy", "no"]
    words += [
        "--lora_target_modules",
        "q_proj",
        "v_proj",
        "--system_prompt",
        "Note: be brief # really",
        "--run_name",
        "7",
    ]
    config = load_config("lab", words)
    assert (config.grpo["learning_rate"], config.grpo["save_strategy"], config.grpo["run_name"]) == (1e-5, "no", "7")
    assert (config.model["use_peft"], config.model["lora_target_modules"]) == (True, ["q_proj", "v_proj"])
    assert (config.reconsider.mode, config.data.system_prompt) == ("off", "Note: be brief # really")
    assert parse_overrides(["--drift", "{every: 5}", "--drift.samples", "2"]) == {"drift": {"every": 5, "samples": 2}}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--learning_rat", "1"], "Did you mean learning_rate"),
        (["--variant", "brier"], "Did you mean reward.variant"),
        (["--reconsider.quantil", "0.5"], "Did you mean reconsider.quantile"),
        (["--reconsider.quantile", "80"], "from 0 to 1"),
        (["--reconsider.style", "chat"], "one of continue, turn"),
        (["--max_steps", "many"], "a whole number"),
        (["--reward", "brier"], "a mapping"),
        (["--drift.labeller", "judge"], "no `judge:` section"),
        (["stray"], "follows no key"),
    ],
)
def test_a_bad_setting_is_named_with_its_fix(words, message):
    with pytest.raises(InputError, match=message):
        load_config("lab", words)


@pytest.mark.parametrize(
    ("text", "message"),
    [("a: 1\nb: [\n", "line 3"), ("seed: 1\nseed: 2\n", "line 2: seed is given twice"), ("", "no settings")],
)
def test_a_broken_file_is_named_by_line(tmp_path, text, message):
    (tmp_path / "run.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "run.yaml")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    (tmp_path / "run.yaml").write_bytes(recipes()["lab"].read_text().replace("\n", "\r\n").encode(encoding))
    assert read_yaml(tmp_path / "run.yaml") == read_yaml("lab")


def test_a_batch_must_hold_whole_groups_over_all_processes():
    settings = {"per_device_train_batch_size": 6, "num_generations": 4}
    assert prompts_per_batch(settings, 2) == 3
    with pytest.raises(InputError, match="batch of 6 completions"):
        prompts_per_batch(settings, 1)


def test_a_config_error_comes_before_any_heavy_import():
    code = (
        "import sys; from liftrl.scripts.main import main; status = main(['train', 'lab', '--max_stepz', '1']); "
        "print(status, sorted({'torch', 'transformers', 'datasets', 'numpy', 'openai'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "2 []\n"
