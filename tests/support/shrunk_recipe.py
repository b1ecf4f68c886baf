"""A GPU recipe with a tiny model and a few local problems swapped in."""

import json

from tiny import tiny_model_dir

from liftrl.rewards.base.atomic import write_jsonl


def shrunk(folder, critic=False):
    """Overrides that change a recipe's model, data, sizes and precision, and leave its method as it is."""
    for name, numbers in (("train", range(10, 18)), ("test", range(20, 23))):
        rows = [{"problem": f"What is {number}*2+1?", "answer": str(2 * number + 1)} for number in numbers]
        write_jsonl(folder / "problems" / f"{name}.jsonl", rows)
    settings = {
        "model_name_or_path": tiny_model_dir(),
        "dataset_name": folder / "problems" / "train.jsonl",
        "eval_dataset_name": folder / "problems" / "test.jsonl",
        "dataset_test_split": "null",
        "system_prompt": "null",
        "dtype": "float32",
        "bf16": "false",
        "max_steps": 1,
        "gradient_accumulation_steps": 2,
        "max_completion_length": 48,
        "reconsider.max_tokens": 24,
        "warmup.steps": 2,
        "report_to": "none",
        **({"reward.critic.model": tiny_model_dir()} if critic else {}),
    }
    return [word for key, value in settings.items() for word in (f"--{key}", str(value))]


def finished_log(run):
    """The training log of a run that finished, evaluated drift before and after, and saved its model."""

    def rows(name):
        return [json.loads(line) for line in (run / name).read_text().splitlines()]

    assert json.loads((run / "run.json").read_text())["status"] == "finished"
    assert [row["step"] for row in rows("drift.jsonl")] == [0, 1]
    assert list((run / "final").glob("*.safetensors"))
    return rows("train_log.jsonl")[0]
