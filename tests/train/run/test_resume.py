import errno
import json
import os
import resource
import shutil
import subprocess
import sys

import pytest
from recipes import read_rows, tiny_config
from tiny import tiny_trainer

from liftrl.rewards import LiftReward, register_scorer
from liftrl.scripts.main import main
from liftrl.train import Reconsider
from liftrl.train.run import start_model
from liftrl.train.run.checkpoints import why_incomplete

pytestmark = pytest.mark.slow

# Three steps an epoch, so that checkpoints fall inside epochs, between them, and in later ones.
SETTINGS = {"max_steps": 8, "save_steps": 1, "reconsider": {"cue": ["verify", "reconsider"], "max_tokens": 40}}
KILL_WHILE_SAVING = """
import os, signal, sys, torch
from liftrl.scripts.main import main
save = torch.save
def dying(value, path, *args, **kwargs):
    save(value, path, *args, **kwargs)
    if "checkpoint-5" in str(path):
        os.truncate(path, 100)
        os.kill(os.getpid(), signal.SIGKILL)
torch.save = dying
main(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resume") / "whole"
    assert main(["train", tiny_config(folder, **SETTINGS)]) == 0
    return folder


def stopped_after(whole, folder, step):
    """The folder as a crash just after that step's checkpoint would leave it, but for its later drift rows."""
    shutil.copytree(whole, folder)
    for path in (folder / "final", *(folder / f"checkpoint-{later}" for later in range(step + 1, 9))):
        shutil.rmtree(path)
    (folder / "run.json").write_text(json.dumps({**json.loads((folder / "run.json").read_text()), "status": "running"}))
    return tiny_config(folder, **SETTINGS)


def assert_same_run(one, other):
    for name in ("drift.jsonl", "final/model.safetensors"):
        assert (one / name).read_bytes() == (other / name).read_bytes(), name
    logs = [
        [(row["step"], row["reward"]) for row in read_rows(run / "train_log.jsonl") if "reward" in row]
        for run in (one, other)
    ]
    assert logs[0] == logs[1]


def test_after_kill_9_in_a_save_the_same_command_gives_the_uninterrupted_run(whole, tmp_path):
    config = tiny_config(tmp_path / "run", **SETTINGS, report_to="wandb")
    assert subprocess.run([sys.executable, "-c", KILL_WHILE_SAVING, "train", config]).returncode == -9
    started = json.loads((tmp_path / "run/run.json").read_text())["wandb_id"]
    assert main(["train", config]) == 0
    assert_same_run(whole, tmp_path / "run")
    assert (tmp_path / "run/set-aside/checkpoint-5").exists()
    assert [path.name.split("-")[-1] for path in (tmp_path / "run/wandb").glob("offline-run-*")] == [started] * 2


@pytest.mark.parametrize("step", [0, 2, 3, 8])
def test_a_run_resumes_exactly_from_any_step(whole, tmp_path, step):
    assert main(["train", stopped_after(whole, tmp_path / "run", step)]) == 0
    assert_same_run(whole, tmp_path / "run")


@pytest.mark.parametrize("step", [6, 8])
def test_a_resume_after_a_cut_drift_file_has_every_steps_traces(whole, tmp_path, step):
    config = stopped_after(whole, tmp_path / "run", step)
    os.truncate(tmp_path / "run/drift.jsonl", (whole / "drift.jsonl").stat().st_size // 2)
    assert main(["train", config]) == 0
    assert_same_run(whole, tmp_path / "run")
    assert all(
        path.read_bytes() == (tmp_path / "run/traces" / path.name).read_bytes() for path in whole.glob("traces/*")
    )
    assert not (tmp_path / "run/final/drift").exists()


@pytest.mark.parametrize(("finished", "message"), [(True, "holds a finished run"), (False, "Another run wrote to")])
def test_a_run_that_got_there_while_this_one_started_is_left_alone(
    whole, tmp_path, monkeypatch, capsys, finished, message
):
    folder, start, before = tmp_path / "run", start_model.start_codec, {}

    def contents():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}

    def overtaken(config):
        shutil.copytree(whole, folder) if finished else stopped_after(whole, folder, 2)
        before.update(contents())
        return start(config)

    monkeypatch.setattr(start_model, "start_codec", overtaken)
    assert main(["train", tiny_config(folder, **SETTINGS)]) == 2
    assert message in capsys.readouterr().err and contents() == before


@pytest.mark.parametrize(
    ("step", "share", "place"), [(7, 0.9, "checkpoint-8"), (7, 1.5, "checkpoint-8/optimizer.pt"), (8, 0.9, "final")]
)
def test_a_cap_on_file_size_is_explained_and_the_run_resumes(whole, tmp_path, capsys, step, share, place):
    config, limits = stopped_after(whole, tmp_path / "run", step), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(
        resource.RLIMIT_FSIZE, (int(share * (whole / "final/model.safetensors").stat().st_size), limits[1])
    )
    try:
        assert main(["train", config]) == 2
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    said = capsys.readouterr().err.splitlines()[-1]
    assert all(words in said for words in (str(tmp_path / "run" / place), "File too large", "ulimit -f"))
    assert main(["train", config]) == 0
    assert_same_run(whole, tmp_path / "run")


def test_a_changed_config_is_named_and_not_mixed_in(whole, tmp_path, capsys):
    config = stopped_after(whole, tmp_path / "run", 2)
    assert main(["train", config, "--reward.beta", "0.1", "--learning_rate", "1", "--save_total_limit", "9"]) == 2
    assert "started: learning_rate, reward" in capsys.readouterr().err


def test_a_run_that_is_not_to_resume_is_neither_resumed_nor_overwritten(whole, tmp_path, capsys):
    config = stopped_after(whole, tmp_path / "run", 2)
    assert main(["train", config, "--resume_from_checkpoint", "false"]) == 2
    record = json.loads((tmp_path / "run/run.json").read_text())
    record["config"]["save_only_model"] = True
    (tmp_path / "run/run.json").write_text(json.dumps(record))
    assert main(["train", config]) == 2
    assert capsys.readouterr().err.count("cannot resume") == 2


@pytest.mark.parametrize(
    "name",
    ["model.safetensors", "optimizer.pt", "rng_state.pth", "trainer_state.json", "drift/traces/step-000000.jsonl"],
)
def test_a_checkpoint_with_a_short_or_missing_file_is_not_whole(whole, tmp_path, name):
    checkpoint = shutil.copytree(whole / "checkpoint-2", tmp_path / "checkpoint-2")
    assert why_incomplete(checkpoint, need_optimizer=True) is None
    (checkpoint / name).write_bytes((checkpoint / name).read_bytes()[:-5])
    assert why_incomplete(checkpoint, need_optimizer=True) == f"{name} is cut short"
    (checkpoint / name).unlink()
    assert why_incomplete(checkpoint, need_optimizer=True)


def test_a_full_disk_loses_no_checkpoint(whole, tmp_path, monkeypatch, capsys):
    import torch

    config, save = tiny_config(tmp_path / "run", **SETTINGS, save_total_limit=1), torch.save

    def full(value, path):
        if "checkpoint-3" in str(path):
            raise OSError(errno.ENOSPC, "No space left on device")
        save(value, path)

    with monkeypatch.context() as patch:
        patch.setattr(torch, "save", full)
        assert main(["train", config]) == 2
    assert "No space left" in capsys.readouterr().err
    assert why_incomplete(tmp_path / "run/checkpoint-2", need_optimizer=True) is None
    assert main(["train", config]) == 0
    assert_same_run(whole, tmp_path / "run")


@pytest.mark.filterwarnings("ignore:A training log")
def test_a_wandb_failure_loses_no_checkpoint(tmp_path, monkeypatch):
    import wandb

    def broken(*_, **__):
        raise wandb.Error("the service has gone")

    monkeypatch.setattr(wandb.Run, "log", broken)
    assert main(["train", tiny_config(tmp_path / "run", report_to="wandb")]) == 0
    assert why_incomplete(tmp_path / "run/checkpoint-2", need_optimizer=True) is None


def test_the_stock_trainers_resume_restores_the_weights_and_the_gate(tmp_path):
    def train(folder, checkpoint=None):
        reward, args = LiftReward(), {"max_steps": 4, "save_strategy": "steps", "save_steps": 2}
        trainer = tiny_trainer(folder, args=args, reward_funcs=reward, rollout_func=Reconsider(max_tokens=40))
        trainer.train(resume_from_checkpoint=checkpoint)
        stored = {key: value for key, value in trainer.state.stateful_callbacks.items() if "liftrl" in key}
        stored.pop("liftrl.warnings.lift", None)  # The watch of the first steps starts again at a resume.
        return reward.weights, stored

    weights, state = train(tmp_path / "whole")
    assert len(state["liftrl.reconsider"]["buffer"]) == 32
    assert state["liftrl.lift_reward"]["gains_seen"] > 0
    assert train(tmp_path / "resumed", str(tmp_path / "whole/checkpoint-2")) == (weights, state)


def test_a_run_resumes_from_its_folder_with_the_config_that_it_began_with(whole, tmp_path):
    stopped_after(whole, tmp_path / "run", 2)
    assert main(["train", str(tmp_path / "run")]) == 0
    assert_same_run(whole, tmp_path / "run")


def test_a_scorer_gets_columns_of_any_kind_and_a_change_to_them_is_refused(tmp_path, capsys):
    seen = []
    register_scorer("spy", lambda batch: [seen.append(item.row) or [None] * len(item.steps) for item in batch])
    rows = [
        {"prompt": f"What is {n}*2+3?", "answer": n * 2 + 3, "completions": "x", "level": n % 2 or "hard"}
        for n in range(8)
    ]
    file = tmp_path / "rows.jsonl"
    file.write_text("\n".join(map(json.dumps, rows)))
    config = tiny_config(tmp_path / "run", dataset_name=str(file), reward={"scorers": ["spy"]})
    assert main(["train", config]) == 0
    assert {(row["level"], row["source_completions"]) for row in seen} == {(1, "x"), ("hard", "x")}

    record = tmp_path / "run/run.json"
    record.write_text(json.dumps({**json.loads(record.read_text()), "status": "running"}))
    file.write_text(file.read_text().replace('"x"', '"y"'))
    assert main(["train", config]) == 2
    assert "the columns in" in capsys.readouterr().err
