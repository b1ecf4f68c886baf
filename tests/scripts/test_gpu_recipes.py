"""The GPU recipes as far as a CPU without vLLM can take them. tests/vllm runs them on vLLM."""

import json
import re
import shlex
from pathlib import Path

import pytest
import yaml
from shrunk_recipe import finished_log, shrunk

from liftrl.eval.ab.config import load_ab_config
from liftrl.rewards.files.layouts.benchmarks import BENCHMARKS
from liftrl.scripts.main import main
from liftrl.train.config.files import recipes
from liftrl.train.config.load import load_config, prompts_per_batch

GPU_PAGE = Path(__file__).parents[2] / "docs" / "gpu.md"


@pytest.mark.parametrize("recipe", ["qwen-openr1", "qwen-lora-colocate"])
def test_a_recipe_names_known_data_and_its_batch_divides_on_any_number_of_gpus(recipe):
    config = load_config(recipe)
    names = {config.data.dataset_name, config.data.eval_dataset_name} - {None}
    assert names <= {benchmark.name for benchmark in BENCHMARKS}
    assert config.grpo["use_vllm"] and config.reconsider.mode == "auto"
    assert all(prompts_per_batch(config.grpo, gpus) for gpus in range(1, 17))


@pytest.mark.parametrize("recipe", [name for name in recipes() if not name.endswith("-ab")])
def test_no_recipe_trains_weights_in_half_precision(recipe):
    model = load_config(recipe).model
    assert model.get("use_peft") or model.get("dtype", "float32") == "float32"


@pytest.mark.slow
def test_the_papers_recipe_trains_a_tiny_model(tmp_path):
    words = [*shrunk(tmp_path, critic=True), "--use_vllm", "false", "--output_dir", str(tmp_path / "run")]
    assert main(["train", "qwen-openr1", *words]) == 0
    assert finished_log(tmp_path / "run")["reconsider/gate_rate"] > 0


@pytest.mark.slow
def test_the_ab_recipe_trains_each_arm_of_the_lora_recipe_and_compares_them(tmp_path):
    words, folder = [*shrunk(tmp_path), "--use_vllm", "false"], tmp_path / "ab"
    gated = {}
    # In this process, to spare four imports of torch. `liftrl ab` then finds the runs finished.
    for run in load_ab_config("qwen-ab", words, seeds=[0], output_dir=folder).runs:
        (tmp_path / "arm.yaml").write_text(yaml.safe_dump(run.values))
        assert main(["train", str(tmp_path / "arm.yaml")]) == 0
        assert (run.directory / "final" / "adapter_config.json").exists()
        gated[run.arm] = finished_log(run.directory).get("reconsider/gate_rate", 0) > 0
    assert gated == {"outcome": False, "brier": False, "lift": False, "lift+reconsider": True}
    assert main(["ab", "qwen-ab", "--seeds", "0", "--output_dir", str(folder), *words]) == 0
    assert list(json.loads((folder / "ab.json").read_text())["arms"]) == list(gated)


def test_the_documented_launch_commands_are_accelerates_and_ask_for_sharding():
    from accelerate.commands.launch import launch_command_parser

    commands = re.findall(r"accelerate launch (.*)", GPU_PAGE.read_text().replace("\\\n", " "))
    assert len(commands) == 3
    for command in commands:
        args = launch_command_parser().parse_args(shlex.split(command))
        assert (args.use_deepspeed and args.zero_stage == 3) or (args.use_fsdp and args.fsdp_version == "2")
        assert args.module
        assert (args.training_script, args.training_script_args[0]) == ("liftrl.scripts", "train")
        assert args.training_script_args[1] in recipes()
        load_config(args.training_script_args[1], args.training_script_args[2:])
