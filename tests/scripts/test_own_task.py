"""Every command, on tasks with no gold answer: one graded by a function, and one by its environment."""

import json
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import yaml
from recipes import read_rows, tiny_config
from tiny import tiny_model_dir

from liftrl.eval.audit import audit
from liftrl.eval.generate import generate
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.run.problems import load_problems

VERIFIER = """
def has_digit(completions, spec, **_):
    steps = [messages[-1]["content"].partition("</think>")[0][12:] for messages in completions]
    return [own["digit"] in text for own, text in zip(spec, steps)]

def needs_tests(completions, tests, **_):
    return [1] * len(completions)

class Door:
    def reset(self, key, **_): ...
    def get_reward(self): return 1.0

class Gate:
    def reset(self, key): ...
"""
# Columns that mean something to liftrl's checkers hold other things here.
ROWS = [
    {
        "question": f"What is {n}*4+21?",
        "spec": {"digit": str(n % 3 + 1)},
        "task": "Free text.",
        "solution": "def f():\n    return 1",
    }
    for n in range(2, 22)
]
GRADED = {"reward": {"correctness": "verifier.has_digit"}}
KILL_AT_STEP_3 = """
import os, signal, sys
from liftrl.scripts.main import main
from liftrl.train.lab.safes import Safe
def reset(self, *args, reset=Safe.reset, **row):
    if os.path.exists(f"{sys.argv[-1]}/checkpoint-3"):
        os.kill(os.getpid(), signal.SIGKILL)
    reset(self, *args, **row)
Safe.reset = reset
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own-task")
    (folder / "verifier.py").write_text(VERIFIER)
    write_jsonl(folder / "problems.jsonl", ROWS)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setenv("LIFTRL_CACHE", str(folder / "cache"))
        yield folder


def config(folder, **settings):
    return tiny_config(folder, **{"dataset_name": "problems.jsonl", **GRADED, **settings})


@pytest.fixture(scope="module")
def run(home):
    assert main(["train", config(home / "run", drift={"problems": 8, "samples": 4, "every": 2})]) == 0
    return home / "run"


def assert_graded_by_the_function(rows):
    digits = {row["question"]: row["spec"]["digit"] for row in ROWS}
    expected = [digits[row["prompt"][-1]["content"]] in row["completion"].partition("</think>")[0][12:] for row in rows]
    assert [row["annotation"]["correct"] for row in rows] == expected and set(expected) == {True, False}
    return sum(expected) / len(expected)


@pytest.mark.slow
def test_drift_track_and_audit_give_the_functions_accuracy(run):
    accuracy = assert_graded_by_the_function(read_rows(run / "traces/step-000002.jsonl"))
    assert read_rows(run / "drift.jsonl")[-1]["accuracy"] == pytest.approx(accuracy)
    assert audit(run / "traces/step-000002.jsonl", regrade=True).to_json()["accuracy"] == pytest.approx(accuracy)
    words = ["--correctness", "verifier.has_digit", "--base_model", str(tiny_model_dir()), "--report_to", "none"]
    assert main(["track", str(run), *words]) == 0
    assert_graded_by_the_function(read_rows(next(run.glob("track/*/traces/step-000002.jsonl"))))


@pytest.mark.slow
def test_check_grades_with_the_function(home, capfd):
    assert main(["check", config(home / "checked"), "--groups", "8", "--json"]) == 0
    assert 0.1 < json.loads(capfd.readouterr().out)["accuracy"] < 0.9


@pytest.mark.slow
def test_generate_grades_with_the_function_that_is_named_and_never_as_text(run, home, caplog):
    assert main(["export", str(run), "-o", "exported"]) == 0
    words = ["generate", "exported", "problems.jsonl", "--samples", "3"]
    assert main([*words, "-o", "graded.jsonl", "--correctness", "verifier.has_digit"]) == 0
    rows = read_rows(home / "graded.jsonl")
    accuracy = assert_graded_by_the_function(rows)
    assert audit("graded.jsonl", regrade=True).to_json()["accuracy"] == pytest.approx(accuracy)
    for row in rows:
        assert row["confidence"] == max(each["confidence"] or 0 for each in row["attempts"] if not each["cut_off"])
        assert row["prediction"] in row["completion"] and "think>" not in row["prediction"]
    assert main([*words, "-o", "graded.jsonl"]) == 2
    ungraded = generate("exported", [{"prompt": "What is 2*4+21?", "answer": "29"}]).rows
    assert ungraded[0]["correct"] is None and "name it with --correctness" in caplog.text
    assert generate("exported", ROWS[:1], correctness=lambda completions, **_: [True]).rows[0]["correct"]
    with pytest.raises(InputError, match="two different replies may both be right"):
        generate("exported", ROWS, samples=2, vote="majority")


@pytest.mark.slow
def test_ab_compares_arms_on_the_functions_verdicts(home, capfd):
    arms = {"outcome": {"reward": {"variant": "outcome"}}, "lift": {}}
    test = {"base": config(home / "base", max_steps=1), "seeds": [0], "arms": arms, "output_dir": "ab"}
    (home / "ab.yaml").write_text(yaml.safe_dump(test))
    assert main(["ab", "ab.yaml"]) == 0
    assert_graded_by_the_function(read_rows(home / "ab/lift/seed-0/traces/step-000001.jsonl"))


@pytest.mark.slow
def test_a_warm_up_needs_no_gold_answer(home):
    assert main(["train", config(home / "warm", warmup={"steps": 2}, max_steps=1)]) == 0


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"reward": {"correctness": "has_digt"}}, "reward.correctness names has_digt"),
        ({"reward": {"correctness": "verifier.needs_tests"}}, "takes `tests`, and the problems have no such column"),
        ({"reward": {"correctness": "environment"}}, "Name it with environment_factory"),
        ({"reward": {}, "task": "math"}, "reward.correctness in a config"),
        ({"environment_factory": "verifier.Dor"}, "verifier.Dor, which cannot be imported"),
        ({"environment_factory": "verifier.Door", "reconsider": {"quantile": 0.5}}, "cannot get a second pass"),
        ({"tools": ["verifier.has_digit"], "warmup": {"steps": 1}}, "call no tools"),
        ({"tools": ["verifier.has_digit"]}, "The tool verifier.has_digit cannot be described"),
        ({"environment_factory": "verifier.has_digit"}, "is called with no arguments"),
        ({"environment_factory": "verifier.Gate"}, "Give it **kwargs"),
        ({"environment_factory": "verifier.Door", "prompt_template": "{prompt}"}, "need chat prompts"),
        ({"multi_objective_aggregation": "normalize_then_sum"}, "a tiny bonus"),
    ],
)
def test_bad_settings_are_named_before_a_folder_is_made(home, capsys, settings, message):
    assert main(["train", config(home / "refused", **settings)]) == 2
    assert message in " ".join(capsys.readouterr().err.split()) and not (home / "refused").exists()


def test_an_environments_problems_are_told_apart_by_their_columns(home):
    write_jsonl(home / "doors.jsonl", [{"prompt": "Open the door.", "key": n % 12} for n in range(24)])
    settings = {"dataset_name": "doors.jsonl", "environment_factory": "verifier.Door", "reward": {}}
    train, held_out = load_problems(load_config(config(home / "doors", **settings)))
    assert len({row["problem_id"] for row in held_out}) == 5 and len(train) == 14
    assert {row["key"] for row in held_out}.isdisjoint(row["key"] for row in train)


@pytest.mark.slow
def test_a_killed_run_of_episodes_resumes_identically(home):
    command = "train lab-tools --warmup.steps 250 --warmup.batch_size 16 --max_steps 6 --save_steps 3"
    command += " --per_device_train_batch_size 16"
    command += " --drift.problems 8 --drift.every 3 --report_to none --reward.correctness null --output_dir"
    assert main([*command.split(), "whole"]) == 0
    assert subprocess.run([sys.executable, "-c", KILL_AT_STEP_3, *command.split(), "killed"]).returncode == -9
    assert main([*command.split(), "killed"]) == 0
    for name in ("drift.jsonl", "final/model.safetensors", "traces/step-000006.jsonl"):
        assert (home / "whole" / name).read_bytes() == (home / "killed" / name).read_bytes(), name
    rows = read_rows(home / "whole/traces/step-000006.jsonl")
    assert {row["annotation"]["correct"] for row in rows} == {True, False} and any(row.get("turns") for row in rows)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:A training log")
def test_episodes_reach_the_completions_table_in_wandb(home):
    command = "train lab-tools --warmup.steps 250 --warmup.batch_size 16 --max_steps 1 --logging_steps 1"
    command += " --per_device_train_batch_size 16 --drift.problems 8 --report_to wandb --output_dir logged"
    assert main(command.split()) == 0
    table = json.loads(next((home / "logged").rglob("completions_*.table.json")).read_text())
    turns = [turn for row in table["data"] for turn in row[table["columns"].index("completion")]]
    assert any(turn["role"] == "assistant" and '"name": "read_note"' in turn["content"] for turn in turns)
    assert any(turn["role"] == "tool" and turn["content"] == "Entered." for turn in turns)
    assert "tool_calls" in str(pq.read_table(next((home / "logged/completions").iterdir()))["completion"].to_pylist())
