import json
import os
import random
import shutil
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from judge_server import error, findings, judge_server
from tiny import tiny_model_dir, tiny_problems, tiny_trainer
from transformers import TrainerCallback
from wandb_file import read_history, read_run_id, wandb_files

from liftrl.eval.drift import log as drift_log
from liftrl.eval.drift.callback import DriftCallback
from liftrl.eval.runs.files import read_drift, read_traces, trace_steps
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.problems import read_problems
from liftrl.rewards.judge import Judge, JudgeConfig
from liftrl.rewards.rules import RuleLabeller
from liftrl.train.run.checkpoints import why_incomplete

STEPS = {"max_steps": 3, "save_strategy": "steps", "save_steps": 1, "max_completion_length": 64}


def callback(**options):
    problems = options.pop("problems", None) or tiny_problems(4, held_out=True)
    return DriftCallback(problems, **{"every": 2, "samples": 2, **options})


def train(folder, *callbacks, resume=None, **args):
    trainer = tiny_trainer(folder, args={**STEPS, **args}, callbacks=list(callbacks))
    trainer.train(resume_from_checkpoint=resume and str(resume))
    return trainer


def steps(folder):
    return [row["step"] for row in read_drift(folder)]


def drift_bytes(folder):
    return (folder / "drift.jsonl").read_bytes()


class StopAt(TrainerCallback):
    """Stops from `on_log`, after `on_step_end` has passed, as early stopping does."""

    def __init__(self, step):
        self.step = step

    def on_log(self, args, state, control, **_):
        control.should_training_stop |= state.global_step == self.step


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    return folder, train(folder, callback())


def test_rows_run_from_step_zero_to_a_last_step_that_is_no_multiple(whole):
    folder, _ = whole
    assert steps(folder) == trace_steps(folder) == [0, 2, 3]
    first = read_drift(folder)[0]
    assert first.keys() >= {"accuracy", "brier", "brier_skill", "ece", "confidence_auroc", "gap_ci", "behaviors"}
    assert (first["traces"], first["gap"]) == (8, 0)


def test_a_row_is_made_of_the_traces_beside_it(whole):
    row, traces = read_drift(whole[0])[-1], read_traces(whole[0], 3)
    assert row["accuracy"] == pytest.approx(np.mean([trace.annotation.correct for trace in traces]))
    assert row["entropy"] == pytest.approx(np.mean([trace.entropy for trace in traces]))
    assert all(trace.reward["total"] >= trace.annotation.correct for trace in traces)
    assert len({trace.completion for trace in traces}) > 4


def test_training_is_the_same_with_and_without_the_callback(whole, tmp_path):
    without, start = train(tmp_path).model.state_dict(), tiny_trainer(tmp_path).model.state_dict()
    trained = whole[1].model.state_dict()
    assert all(torch.equal(trained[name], without[name]) for name in trained)
    assert not all(torch.equal(trained[name], start[name]) for name in trained)


def test_random_state_and_training_mode_are_left_alone(tmp_path):
    class Noisy(RuleLabeller):
        def label(self, *arguments):
            random.random(), np.random.rand()
            return super().label(*arguments)

    seen = []

    class Look(TrainerCallback):
        def on_step_end(self, args, state, control, model, **_):
            seen.append((random.getstate(), np.random.get_state()[1:3], torch.get_rng_state(), model.training))

    train(tmp_path, Look(), callback(labeller=Noisy()), Look(), max_steps=1)
    np.testing.assert_equal(*[(python, numpy, state.numpy(), mode) for python, numpy, state, mode in seen])
    assert seen[1][3] and steps(tmp_path) == [0, 1]


def test_step_zero_does_not_depend_on_the_training_seed(whole, tmp_path):
    train(tmp_path, callback(), seed=7, max_steps=1)
    assert read_traces(tmp_path, 0) == read_traces(whole[0], 0)


def test_an_early_stop_is_evaluated_and_a_resume_from_it_equals_the_whole_run(whole, tmp_path):
    train(tmp_path, callback(), StopAt(1))
    assert steps(tmp_path) == [0, 1]
    train(tmp_path, callback(), resume=tmp_path / "checkpoint-1")
    assert drift_bytes(tmp_path) == drift_bytes(whole[0])
    assert trace_steps(tmp_path) == [0, 2, 3]
    assert not list(tmp_path.glob("earlier-drift-*"))


def test_a_checkpoint_alone_is_enough_to_resume_into_another_folder(whole, tmp_path):
    checkpoint = shutil.copytree(whole[0] / "checkpoint-1", tmp_path / "copy")
    state = json.loads((checkpoint / "trainer_state.json").read_text())
    state["stateful_callbacks"]["liftrl.drift"]["directory"] = str(tmp_path / "gone")
    (checkpoint / "trainer_state.json").write_text(json.dumps(state))
    train(tmp_path / "new", callback(), resume=checkpoint)
    assert drift_bytes(tmp_path / "new") == drift_bytes(whole[0])
    assert read_traces(tmp_path / "new", 0) == read_traces(whole[0], 0)


def test_resuming_elsewhere_brings_the_earlier_traces_along(whole, tmp_path):
    train(tmp_path, callback(), resume=whole[0] / "checkpoint-2")
    assert read_traces(tmp_path, 2) == read_traces(whole[0], 2)
    assert drift_bytes(tmp_path) == drift_bytes(whole[0])


def test_a_checkpoint_holds_its_baseline_before_it_looks_whole(whole, tmp_path):
    class Crash(TrainerCallback):
        def on_save(self, args, state, control, **_):
            if state.global_step == 2:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, Crash(), callback(), save_total_limit=1)
    assert read_traces(tmp_path / "checkpoint-2/drift", 0) == read_traces(whole[0], 0)
    state = json.loads((tmp_path / "checkpoint-2/trainer_state.json").read_text())
    assert state["stateful_callbacks"]["liftrl.drift"].keys() == {"format_version", "directory"}
    shutil.rmtree(tmp_path / "traces")
    tiny_trainer(
        tmp_path, args={**STEPS, "restore_callback_states_from_checkpoint": True}, callbacks=[callback()]
    ).train(True)
    assert drift_bytes(tmp_path) == drift_bytes(whole[0])


def test_a_checkpoint_whose_baseline_cannot_be_written_never_looks_whole(tmp_path, monkeypatch):
    write = drift_log.write_jsonl

    def full(path, rows):
        if "checkpoint-2" in path.parts:
            raise OSError(28, "No space left on device")
        write(path, rows)

    monkeypatch.setattr(drift_log, "write_jsonl", full)
    with pytest.raises(OSError, match="No space"):
        train(tmp_path, callback(), save_total_limit=1)
    assert [path.parent.name for path in tmp_path.glob("*/trainer_state.json")] == ["checkpoint-1"]


def test_a_checkpoint_that_lost_its_baseline_is_refused(whole, tmp_path):
    checkpoint = shutil.copytree(whole[0] / "checkpoint-2", tmp_path / "copy")
    shutil.rmtree(checkpoint / "drift/traces")
    with pytest.raises(InputError, match=r"step-000000\.jsonl is missing"):
        train(tmp_path, callback(), resume=checkpoint)


def test_a_checkpoint_saved_without_the_callback_starts_a_new_baseline(whole, tmp_path, caplog):
    train(tmp_path, StopAt(2), resume=whole[0] / "checkpoint-1")
    assert why_incomplete(tmp_path / "checkpoint-2", need_optimizer=True) is None
    train(tmp_path, callback(), resume=tmp_path / "checkpoint-2")
    assert steps(tmp_path) == [2, 3] and "saved without DriftCallback" in caplog.text


@pytest.mark.parametrize("kept", [0, 100, "a row", None])
def test_a_cut_or_missing_drift_file_costs_no_traces(whole, tmp_path, kept):
    folder = shutil.copytree(whole[0], tmp_path / "run")
    content = drift_bytes(folder)
    (folder / "drift.jsonl").unlink()
    if kept is not None:
        (folder / "drift.jsonl").write_bytes(content[: content.index(b"\n") + 1 if kept == "a row" else kept])
    drift_log.DriftLog.from_checkpoint(folder / "checkpoint-2").take_over(folder, folder)
    assert steps(folder) == trace_steps(folder) == [0, 2] and not list(folder.glob("earlier-drift-*"))
    assert read_traces(folder, 2) == read_traces(whole[0], 2)


def test_another_runs_traces_are_never_taken_for_this_ones(whole, tmp_path, caplog):
    folder = shutil.copytree(whole[0], tmp_path / "run")
    (folder / "drift.jsonl").write_text("{")
    shutil.copy(folder / "traces/step-000003.jsonl", folder / "traces/step-000002.jsonl")
    drift_log.DriftLog.from_checkpoint(folder / "checkpoint-2").take_over(folder, folder)
    assert (trace_steps(folder), trace_steps(folder / "earlier-drift-1")) == ([0], [0, 2, 3])
    assert "traces of step 2 are not in" in caplog.text


def test_a_resumed_step_that_is_due_is_made_up_for(whole, tmp_path):
    train(tmp_path, callback(every=5), StopAt(2))
    train(tmp_path, callback(), resume=tmp_path / "checkpoint-2")
    assert drift_bytes(tmp_path) == drift_bytes(whole[0])


def test_changed_settings_are_named_on_resume(whole, tmp_path):
    with pytest.raises(InputError, match="samples was 2 and is now 3"):
        train(tmp_path, callback(samples=3), resume=whole[0] / "checkpoint-2")


def test_a_fresh_run_moves_earlier_drift_aside(whole, tmp_path, caplog):
    folder = shutil.copytree(whole[0], tmp_path / "run")
    train(folder, callback(problems=tiny_problems(2, held_out=True)), max_steps=1)
    assert len(read_problems(folder / "held_out.jsonl")) == 2
    assert drift_bytes(folder / "earlier-drift-1") == drift_bytes(whole[0])
    assert (trace_steps(folder / "earlier-drift-1"), trace_steps(folder)) == ([0, 2, 3], [0, 1])
    assert "earlier-drift-1" in caplog.text


def test_a_failed_write_loses_no_checkpoint_and_is_made_up_for(whole, tmp_path, monkeypatch, caplog):
    write = drift_log.write_jsonl

    def full_once(path, rows):
        if path.name == "step-000002.jsonl" and not (tmp_path / "checkpoint-2").exists():
            raise OSError(28, "No space left on device")
        write(path, rows)

    monkeypatch.setattr(drift_log, "write_jsonl", full_once)
    train(tmp_path, callback())
    assert "No space left" in caplog.text
    assert (tmp_path / "checkpoint-2" / "trainer_state.json").exists()
    assert (drift_bytes(tmp_path), trace_steps(tmp_path)) == (drift_bytes(whole[0]), [0, 2, 3])


def test_a_wandb_failure_loses_no_checkpoint(tmp_path, monkeypatch):
    import wandb

    calls = []

    def down(metrics, **_):
        if "drift/accuracy" in metrics:
            calls.append(metrics)
            raise wandb.errors.CommError("down")

    monkeypatch.setattr(wandb, "run", SimpleNamespace(url=None))
    monkeypatch.setattr(wandb, "log", down)
    trainer = tiny_trainer(tmp_path, args={**STEPS, "max_steps": 1}, callbacks=[callback()])
    trainer.args.report_to = ["wandb"]
    trainer.train()
    assert len(calls) == 2
    assert (tmp_path / "checkpoint-1" / "trainer_state.json").exists()


def test_a_judge_outage_costs_one_evaluations_labels_and_not_the_run(tmp_path):
    def down_after_step_zero(request):
        return error(503) if (tmp_path / "drift.jsonl").exists() else findings(request)

    with judge_server(down_after_step_zero) as server:
        judge = Judge(JudgeConfig(model="stub", base_url=server.url, max_retries=0, cache_dir=None))
        train(tmp_path, callback(labeller=judge), max_steps=1)
    first, last = read_drift(tmp_path)
    assert (first["unlabelled"], last["unlabelled"], last["gap"]) == (0, 8, None)
    assert "failed on 8 of 8 traces" in last["warnings"][0] and last["accuracy"] is not None
    assert (tmp_path / "checkpoint-1" / "trainer_state.json").exists()


def test_training_problems_are_left_out_which_is_in_every_row_but_said_once(tmp_path, caplog):
    seen = [{**row, "prompt": f" {row['prompt'][0]['content'].upper()}"} for row in tiny_problems(2)]
    train(tmp_path, callback(problems=[*seen, *tiny_problems(3, held_out=True)], every=1), max_steps=2)
    words, rows = "2 of 5 held-out problems also occur in training", read_drift(tmp_path)
    assert [(row["prompts"], any(words in text for text in row["warnings"])) for row in rows] == [(3, True)] * 3
    assert sum(words in record.message for record in caplog.records if record.name.startswith("liftrl")) == 1
    with pytest.raises(InputError, match="none is left to evaluate"):
        train(tmp_path, callback(problems=seen))


def test_group_scaling_is_refused_before_the_first_evaluation(tmp_path):
    with pytest.raises(InputError, match='scale_rewards="none"'):
        train(tmp_path, callback(), scale_rewards="group")
    assert not read_drift(tmp_path)


def test_unreadable_gold_is_named_and_left_out(tmp_path, caplog):
    problems = [*tiny_problems(2, held_out=True), {"problem_id": "blank", "prompt": "1+1", "answer": ""}]
    train(tmp_path, callback(problems=problems), max_steps=1)
    assert "1 of 3 held-out problems are left out" in caplog.text and "'blank'" in caplog.text
    assert read_drift(tmp_path)[0]["prompts"] == 2


@pytest.mark.parametrize("option", [{"every": 0}, {"samples": 1.5}, {"temperature": -1}, {"lift_reference": "x"}])
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=f"drift.{next(iter(option))}"):
        callback(**option)


def run_script(folder, body, launcher=(), **environment):
    (folder / "problems.json").write_text(json.dumps([tiny_problems(), tiny_problems(3, held_out=True)]))
    head = f"""
        import json
        from datasets import Dataset
        from trl import GRPOConfig, GRPOTrainer
        from liftrl.eval import DriftCallback
        from liftrl.rewards import LiftReward
        from liftrl.train import Reconsider

        model = {str(tiny_model_dir())!r}
        problems, held_out_problems = map(Dataset.from_list, json.load(open("problems.json")))
        small = dict(use_cpu=True, bf16=False, max_steps=2, num_generations=4, max_completion_length=64, save_steps=1)
    """
    (folder / "train.py").write_text(textwrap.dedent(head) + textwrap.dedent(body))
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("WANDB_")}
    done = subprocess.run(
        [sys.executable, *launcher, "train.py"],
        cwd=folder,
        env={**inherited, "WANDB_ERROR_REPORTING": "false", **environment},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stderr


@pytest.mark.slow
def test_the_snippet_logs_drift_to_offline_wandb_without_a_login_and_resumes_its_run(tmp_path):
    body = """
        import wandb

        for checkpoint in (None, "run/checkpoint-1"):
            GRPOTrainer(
                model,
                reward_funcs=LiftReward(),
                rollout_func=Reconsider(),
                callbacks=[DriftCallback(held_out_problems)],
                args=GRPOConfig("run", scale_rewards="none", report_to="wandb", **small),
                train_dataset=problems,
            ).train(checkpoint)
            wandb.finish()
    """
    said = run_script(tmp_path, body, HOME=str(tmp_path), NETRC=str(tmp_path / "no-netrc"))
    assert "wandb sync" in said
    first, resumed = wandb_files(tmp_path)
    assert read_run_id(first) == read_run_id(resumed)
    logged = [entry for entry in read_history(first) if "drift/accuracy" in entry]
    assert [entry["train/global_step"] for entry in logged] == [0, 2]
    start = read_drift(tmp_path / "run")[0]
    assert logged[0]["drift/entropy"] == start["entropy"]
    assert logged[0]["drift/gap_ci_low"] == start["gap_ci"][0]
    assert logged[0]["drift/prevalence/planning"] == start["behaviors"]["planning"]["prevalence"]
    assert logged[0]["drift/examples.nrows"] == 3


@pytest.mark.slow
def test_two_processes_share_uneven_and_empty_shards(tmp_path):
    body = """
        for count in (3, 1):
            GRPOTrainer(
                model,
                reward_funcs=LiftReward(),
                callbacks=[DriftCallback(held_out_problems.select(range(count)), samples=2)],
                args=GRPOConfig(f"run{count}", scale_rewards="none", per_device_train_batch_size=2, **small),
                train_dataset=problems,
            ).train()
    """
    run_script(
        tmp_path, body, ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
    )
    for count in (3, 1):
        wanted = [(row["problem_id"], sample) for row in tiny_problems(count, held_out=True) for sample in (0, 1)]
        assert steps(tmp_path / f"run{count}") == [0, 2]
        assert [(row.problem_id, row.sample) for row in read_traces(tmp_path / f"run{count}", 2)] == wanted
