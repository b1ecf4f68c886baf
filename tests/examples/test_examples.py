"""The scripts in examples/ run as a user runs them, with tiny models."""

import json
import runpy
from pathlib import Path

import pytest
from episodes import tokenizer
from recipes import read_rows
from tiny import tiny_model_dir
from transformers import LlamaConfig, LlamaForCausalLM

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = "--max_steps 1 --per_device_train_batch_size 2 --num_generations 2 --max_completion_length 8 --use_cpu"
STUB = 'def double(x):\n    """Twice x."""\n'
TEST = "def check(candidate):\n    assert candidate(4) == 8\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr("datasets.config.HF_DATASETS_CACHE", tmp_path / "cache")
    monkeypatch.chdir(tmp_path)

    def as_script(name, words, rows=()):
        Path("rows.jsonl").write_text("\n".join(map(json.dumps, rows)))
        words += f" {SMALL} --bf16 false --report_to none --output_dir run"
        monkeypatch.setattr("sys.argv", [name, *words.split()])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        assert [row["step"] for row in read_rows(Path("run/drift.jsonl"))] == [0, 1]
        return json.loads(Path("run/drift_settings.json").read_text())["settings"]

    return as_script


@pytest.mark.slow
def test_the_maths_example_trains(run):
    rows = [{"question": f"What is {n}*3?", "answer": f"{n}*3={3 * n}\n#### {3 * n}"} for n in range(8)]
    assert run("maths.py", f"--model {tiny_model_dir()} --problems rows.jsonl", rows)["problems"].startswith("2 ")


@pytest.mark.slow
def test_the_code_example_trains_under_its_tests(run):
    rows = [{"prompt": f"# {n}\n{STUB}", "test": TEST, "entry_point": "double"} for n in range(3)]
    assert (
        run("unit_tests.py", f"rows.jsonl --model {tiny_model_dir()} --held_out 1", rows)["correctness"] == "tests_pass"
    )


@pytest.mark.slow
def test_the_environment_example_trains(run):
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer(True)), **sizes)).save_pretrained("model")
    tokenizer(True).save_pretrained("model")
    settings = run("environment.py", "--model model --held_out 1")
    assert (settings["correctness"], settings["episodes"]) == ("environment", True)


@pytest.mark.parametrize(
    ("body", "right"),
    [
        ("return x + x", True),
        ("return x * x", False),
        ("raise SystemExit(0)", False),
        ("while True: pass", False),
        ("return len(bytearray(2**31)) and 8", False),
    ],
)
def test_the_code_example_pays_only_a_program_that_passes_within_its_limits(body, right):
    passes = runpy.run_path(str(EXAMPLES / "unit_tests.py"))["passes"]
    reply = f"Here:\n```python\ndef double(x):\n    {body}\n```"
    assert passes(reply, STUB, TEST, "double", seconds=1 if "while" in body else 60) == right
