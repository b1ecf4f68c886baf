import json

import pytest
from tiny import tiny_model_dir

from liftrl.eval.runs.room import require_run_room
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.run.start_model import start_codec


def settings(folder, **more):
    """The model has a context of 1,024, and a token a digit."""
    paths = {
        "model_name_or_path": tiny_model_dir(),
        "dataset_name": folder / "rows.jsonl",
        "output_dir": folder / "run",
    }
    sizes = {"max_completion_length": 64, "per_device_train_batch_size": 2, "num_generations": 2}
    return {**{key: str(path) for key, path in paths.items()}, **sizes, "drift": {"problems": 2}, **more}


@pytest.mark.parametrize("command", ["train", "check"])
def test_a_run_names_its_long_prompts_before_it_loads_weights(tmp_path, command, capsys, monkeypatch):
    rows = [{"problem_id": f"p{n}", "prompt": f"{n}+1", "answer": n + 1} for n in range(8)]
    write_jsonl(tmp_path / "rows.jsonl", [*rows, {"problem_id": "long", "prompt": "1" * 1000, "answer": 1}])
    (tmp_path / "run.yaml").write_text(json.dumps(settings(tmp_path, report_to="none")))
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)
    assert main([command, str(tmp_path / "run.yaml")]) == 2
    assert "(max_completion_length) after the prompt of 'long'" in capsys.readouterr().err
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.parametrize(
    ("more", "context"),
    [
        ({"model_init_kwargs": {"max_position_embeddings": 2000}}, 2000),
        ({"use_vllm": True, "vllm_mode": "colocate", "vllm_max_model_length": 300}, 300),
        ({"model_name_or_path": "generated:lab", "dataset_name": "generated:arithmetic", "warmup": {"steps": 1}}, 1024),
    ],
)
def test_the_context_is_the_one_that_the_run_will_have(tmp_path, more, context):
    config = load_config(settings(tmp_path, **more))
    fits, over = ([{"problem_id": "p", "prompt": "1" * (context - 64 + extra)}] for extra in (0, 1))
    require_run_room(config, start_codec(config), fits, fits, {})
    with pytest.raises(InputError, match=f"context of {context:,} "):
        require_run_room(config, start_codec(config), fits, over, {})
