"""The commands that load a run's models, on runs that the stock trainer made with no part of liftrl."""

import json
import shutil
import sys
from pathlib import Path
from statistics import fmean

import pytest
from judge_server import completion, findings, judge_server
from peft import LoraConfig
from tiny import tiny_model_dir, tiny_problems, tiny_trainer
from wandb_file import read_history, wandb_files

from liftrl.eval import DriftCallback
from liftrl.eval.runs.checkpoints import find_base_model
from liftrl.eval.runs.files import read_drift, read_drift_settings, read_traces
from liftrl.rewards import LiftReward
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.scripts import track as track_script
from liftrl.scripts.main import main
from liftrl.train import LiftGRPOTrainer
from liftrl.train.run.lock import locked

SMALL = ["--samples", "2", "--max_tokens", "64"]


def stock_run(folder, **arguments):
    args = {"save_strategy": "steps", "save_steps": 1, "max_completion_length": 16, "learning_rate": 3e-2}

    def variety(completions, **_):
        return [float(len(set(each[0]["content"]))) for each in completions]

    tiny_trainer(folder, args=args, reward_funcs=variety, **arguments).train()
    write_jsonl(folder / "held_out.jsonl", tiny_problems(4, held_out=True))
    return folder


@pytest.fixture(scope="module")
def lora_run(tmp_path_factory):
    return stock_run(tmp_path_factory.mktemp("lora"), peft_config=LoraConfig(r=2, target_modules="all-linear"))


@pytest.fixture
def run(lora_run, tmp_path):
    return shutil.copytree(lora_run, tmp_path / "run")


def track(run, *words):
    return main(["track", str(run), *SMALL, "--report_to", "none", *words])


def steps(run, temperature=1):
    return [row["step"] for row in read_drift(run / "track" / f"temperature-{temperature}")]


@pytest.mark.slow
def test_track_evaluates_the_base_and_each_adapter_at_each_temperature(run, capsys):
    assert track(run, "--temperatures", "0", "0.7", "--report_to", "wandb") == 0
    assert steps(run, 0) == steps(run, 0.7) == [0, 1, 2]
    rows = read_drift(run / "track/temperature-0.7")
    assert len({row["entropy"] for row in rows}) == 3
    greedy = read_traces(run / "track/temperature-0", 2)
    assert greedy[0].completion == greedy[1].completion
    insight = json.loads((run / "track/insight.json").read_text())
    assert (insight["overall"]["traces"], insight["aha"]["pairs"]) == (48, 8)
    assert "Aha events" in capsys.readouterr().out and (run / "track/report.html").exists()
    (file,) = wandb_files(run)
    key = "drift-T0.7/entropy"
    logged = [(entry["train/global_step"], entry[key]) for entry in read_history(file) if key in entry]
    assert logged == [(row["step"], row["entropy"]) for row in rows]


@pytest.mark.slow
def test_a_half_written_checkpoint_waits_and_finished_work_is_not_repeated(run, capsys):
    weights = run / "checkpoint-1/adapter_model.safetensors"
    whole = weights.read_bytes()
    weights.write_bytes(whole[:-9])
    assert track(run) == 0 and steps(run) == [0, 2]
    assert "checkpoint-1: adapter_model.safetensors is cut short" in capsys.readouterr().err

    weights.write_bytes(whole)
    assert track(run) == 0 and steps(run) == [0, 1, 2]
    assert [line for line in capsys.readouterr().err.splitlines() if "Evaluated" in line] == [
        "Evaluated step 1 at temperature 1."
    ]

    with (run / "checkpoint-2/trainer_state.json").open("a") as state:
        state.write("\n")
    assert track(run) == 0 and steps(run) == [0, 1, 2]
    assert "Evaluated step 2" in capsys.readouterr().err

    before = read_drift(run / "track/temperature-1")
    assert track(run, "--samples", "3") == 2
    assert "samples was 2 and is now 3" in capsys.readouterr().err
    assert track(run, "--system_prompt", "1", "--temperatures", "0.5") == 2
    assert read_drift(run / "track/temperature-1") == before


@pytest.mark.slow
def test_traces_that_a_judge_failed_on_are_labelled_by_the_next_call(run, capsys):
    shutil.rmtree(run / "checkpoint-1")
    cut_off = iter([completion("{", "length")])
    with judge_server(lambda request: next(cut_off, None) or findings(request)) as server:
        judge = ["--judge_model", "stub", "--judge_base_url", server.url, "--judge_cache_dir", "none"]
        assert track(run, *judge) == 0
        assert [row["unlabelled"] for row in read_drift(run / "track/temperature-1")] == [1, 0]
        asked = len(server.requests)
        capsys.readouterr()
        assert track(run, *judge) == 0
    assert [row["unlabelled"] for row in read_drift(run / "track/temperature-1")] == [0, 0]
    assert len(server.requests) == asked + 1 and "Evaluated" not in capsys.readouterr().err


@pytest.mark.slow
def test_watch_follows_a_live_run_to_its_last_checkpoint(run, tmp_path, monkeypatch):
    to_come = [(run / name).rename(tmp_path / name) for name in ("checkpoint-2", "checkpoint-1")]
    seen = []

    class Clock:
        @staticmethod
        def sleep(_):
            seen.append(steps(run))
            shutil.move(to_come.pop(), run)

    monkeypatch.setattr(track_script, "time", Clock)
    assert track(run, "--watch") == 0
    assert (seen, steps(run)) == ([[], [0, 1]], [0, 1, 2])


@pytest.mark.parametrize("command", ["track", "study"])
def test_a_folder_takes_one_such_command_at_a_time(run, capsys, command):
    with locked(run / command, command):
        assert main([command, str(run), *SMALL]) == 2
    assert f"in use by another `liftrl {command}`" in capsys.readouterr().err


@pytest.mark.slow
def test_a_full_fine_tune_of_a_local_model_needs_its_base_named(tmp_path, capsys):
    run = stock_run(tmp_path)
    assert track(run) == 2 and "--base_model" in capsys.readouterr().err
    assert track(run, "--base_model", str(tiny_model_dir())) == 0
    assert len({row["entropy"] for row in read_drift(run / "track/temperature-1")}) == 3


def test_a_warmed_up_base_is_the_one_inside_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("base", "run/base"):
        write_jsonl(tmp_path / folder / "config.json", [{}])
    write_jsonl(tmp_path / "run/run.json", [{"base_model": "base"}])
    assert find_base_model(tmp_path / "run") == str(tmp_path / "run/base")


def test_the_model_card_names_a_hub_base(tmp_path):
    (tmp_path / "README.md").write_text("---\nbase_model: org/model\ntags:\n- trl\n---\n# Card\n---\n")
    assert find_base_model(tmp_path) == "org/model"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("track {run}/absent", "is not a folder"),
        ("track {run}/checkpoint-1", "is one checkpoint"),
        ("track {run}/..", "--dataset_name"),
        ("track {run}/.. --dataset_name {run}/held_out.jsonl", "no whole checkpoint"),
        ("study {run} --samples 1", "--samples 2"),
        ("study {run}/checkpoint-1", "--output_dir"),
        ("probe {run}", "holds no evaluation"),
    ],
)
def test_bad_input_gets_its_fix(lora_run, words, message, capsys):
    assert main(words.format(run=lora_run).split()) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("command", ["track", "study", "probe"])
def test_prompts_longer_than_the_context_are_named_before_weights_are_loaded(run, command, capsys, monkeypatch):
    monkeypatch.setattr("transformers.PreTrainedModel.from_pretrained", None)
    lengths = {"short": 9, "tight": 1000, "long": 1500, "huge": 300_000}
    rows = [{"problem_id": name, "prompt": "1" * n, "answer": "1", "completion": "1"} for name, n in lengths.items()]
    write_jsonl(run / "long.jsonl", rows)
    flags = [*SMALL, "--system_prompt", "none", "--dataset_name"] * (command != "probe")
    assert main([command, str(run), *flags, str(run / "long.jsonl")]) == 2
    error = capsys.readouterr().err
    assert "(1,502 tokens)" in error and "(over 1,024 tokens)" in error and "short'" not in error
    assert ("'tight' (1,002 tokens)" in error) == (command != "probe")


@pytest.mark.slow
def test_track_samples_and_grades_as_the_runs_own_drift_did(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", [str(tmp_path), *sys.path])
    Path("tracked_verifier.py").write_text(
        "def as_wanted(completions, wanted, **_):\n    return [0.5 * each for each in wanted]\n"
    )
    name, run = "tracked_verifier.as_wanted", tmp_path / "run"
    train, held_out = (
        [{"prompt": row["prompt"], "wanted": n % 2} for n, row in enumerate(tiny_problems(4, held_out=held))]
        for held in (False, True)
    )
    tiny_trainer(
        run,
        LiftGRPOTrainer,
        {"save_strategy": "steps", "save_steps": 1, "max_steps": 1, "top_k": 1, "max_completion_length": 12},
        train,
        reward_funcs=LiftReward(correctness=name, right_at=0.5),
        callbacks=[DriftCallback(held_out, samples=2, seed=7), DriftCallback(held_out, name="brief", max_tokens=3)],
        peft_config=LoraConfig(r=2, target_modules="all-linear"),
    ).train()
    del sys.modules["tracked_verifier"]
    for command in ("track", "study"):
        assert main([command, str(run)]) == 2 and "--correctness" in capsys.readouterr().err
    assert "tracked_verifier" not in sys.modules

    assert main(["track", str(run), "--report_to", "none", "--correctness", name]) == 0
    folder = run / "track/temperature-1"
    settings = read_drift_settings(folder)
    assert [settings[key] for key in ("filters", "seed", "lift_reference")] == [{"top_k": 1}, 7, "evidence"]
    assert [row["accuracy"] for row in read_drift(folder)] == [0.5, 0.5]
    assert [row.completion for row in read_traces(folder, 1)] == [row.completion for row in read_traces(run, 1)]
    assert {row.tokens for row in read_traces(folder / "sets/brief", 1)} == {3}


@pytest.mark.slow
def test_a_track_folder_keeps_the_settings_that_it_began_with(run, capsys):
    assert track(run, "--top_p", "0.5", "--seed", "3", "--lift_reference", "paper") == 0
    assert track(run) == 0
    assert track(run, "--top_p", "1") == 2 and "filters was {'top_p': 0.5}" in capsys.readouterr().err


@pytest.mark.parametrize("words", ["track {run}", "study {run}", "study {run}/checkpoint-2 --output_dir {run}/study"])
def test_a_run_with_tools_is_not_sampled_without_them(run, words, capsys):
    state = json.loads((path := run / "checkpoint-2/trainer_state.json").read_text())
    path.write_text(json.dumps(state | {"log_history": [{"step": 2, "tools/call_frequency": 1.0}]}))
    assert main(words.format(run=run).split()) == 2 and "tools or an environment" in capsys.readouterr().err


@pytest.mark.slow
def test_a_study_counts_the_passes_that_it_stores_and_is_not_overwritten(run, capsys):
    def stored_passes():
        return [json.loads(line) for line in (run / "study/study_traces.jsonl").read_text().splitlines()]

    problems = list({row["problem_id"]: row for row in tiny_problems(24, held_out=True)}.values())
    write_jsonl(run / "held_out.jsonl", problems)
    words = ["study", str(run), *SMALL, "--cues", "verify", "Check it.", "--style", "continue", "--style", "rewind"]
    assert main(words) == 0
    assert main(words) == 2 and "--overwrite" in capsys.readouterr().err

    # The model is seldom right, so each problem's first answer becomes its gold answer.
    said = {row["problem_id"]: parse_trace(row["completion"]).answer for row in stored_passes()[::2]}
    write_jsonl(run / "held_out.jsonl", [{**row, "answer": said[row["problem_id"]] or "0"} for row in problems])
    assert main([*words, "--overwrite"]) == 0
    study = json.loads((run / "study/study.json").read_text())
    always = study["policies"][-1]
    assert (always["policy"], always["cue"], always["style"]) == ("always", "Check it.", "rewind")
    seconds = [row["second_passes"][3] for row in stored_passes()]
    pairs = [(row, one if one["answered"] else row) for row, one in zip(stored_passes(), seconds, strict=True)]
    assert 0 < always["right_to_wrong"] == pytest.approx(fmean(a["correct"] and not b["correct"] for a, b in pairs))
    assert always["accuracy"] == pytest.approx(fmean(second["correct"] for _, second in pairs))
    assert always["extra_tokens"] == pytest.approx(fmean(second["tokens"] for second in seconds))
    assert {row["policy"] for row in study["policies"]} == {"off", "entropy", "random", "resample", "always"}
    assert study["model"].endswith("checkpoint-2") and (run / "study/report.html").exists()
    assert "reconsider:\n  mode:" in capsys.readouterr().out


def test_probe_finds_a_word_on_the_surface_of_a_real_model(tmp_path, capsys):
    rows = [
        {**problem, "completion": f"<think>{'1+1=2' if right else '7*7=9'}</think>", "correct": right}
        for problem in tiny_problems(30)
        for right in (True, False)
    ]
    write_jsonl(tmp_path / "traces.jsonl", rows)
    assert main(["probe", str(tiny_model_dir()), str(tmp_path / "traces.jsonl"), "--output_dir", str(tmp_path)]) == 0
    correct, *behaviors = json.loads((tmp_path / "probe.json").read_text())["targets"]
    assert (correct["name"], correct["verdict"], len(correct["layers"])) == ("correct", "surface", 2)
    assert correct["auroc"] > 0.95 and len(behaviors) >= 9
    assert "tokens alone" in capsys.readouterr().out


@pytest.mark.slow
def test_probe_takes_a_runs_last_model_and_evaluation(run):
    assert track(run) == 0 and main(["probe", str(run), "--max_traces", "6"]) == 0
    result = json.loads((run / "probe.json").read_text())
    assert result["model"].endswith("checkpoint-2") and result["source"].endswith("step-000002.jsonl")
    assert result["traces"] == 6
