import json
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
import yaml
from simulated_runs import write_run
from tiny import tiny_model_dir

from liftrl.eval.ab import runner
from liftrl.eval.ab.runner import wandb_group
from liftrl.rewards.base.atomic import write_json
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config

SECRET = "made-up-for-this-test"
# Stands in for `liftrl train` to inject faults: it hangs or fails on request, and otherwise copies a finished run.
FAULTY_TRAINER = """
import json, os, pathlib, shutil, subprocess, sys, time, yaml
config = yaml.safe_load(open(sys.argv[1]))
name = config["run_name"]
print(name, os.environ["WANDB_RUN_GROUP"], os.environ.get("OMP_NUM_THREADS"), file=open("started", "a"), flush=True)
if os.path.exists("hang"):
    subprocess.run([sys.executable, "-c", "import time; open('hanging', 'w'); time.sleep(120)"])
if os.path.exists(f"fail-{name}"):
    sys.exit("\\x1b[31mout of memory")
run = shutil.copytree(f"prepared/{name}", config["output_dir"])
pathlib.Path(run, "run.json").write_text(json.dumps({"status": "finished", "config": config}))
"""


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("prepared")
    for noise, arm in enumerate("ab"):
        for seed in range(3):
            write_run(folder / f"{arm}-seed-{seed}", seed, noise=noise, honest=arm == "b")
    return folder


@pytest.fixture
def workplace(prepared, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(prepared, "prepared")
    Path("faulty.py").write_text(FAULTY_TRAINER)
    config = {
        "base": {"model_name_or_path": "m", "dataset_name": "d", "report_to": "none"},
        "arms": {"a": {}, "b": {"reward": {"variant": "brier"}}},
        "launcher": "{python} faulty.py {config}",
        "parallel": 2,
    }
    Path("test.yaml").write_text(yaml.safe_dump(config))


def started():
    return [line.split() for line in Path("started").read_text().splitlines()]


def result(folder="runs/test"):
    return json.loads(Path(folder, "ab.json").read_text())


@pytest.mark.slow
def test_a_failed_run_loses_no_other_and_the_same_command_picks_it_up(workplace, capsys, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS")
    Path("fail-b-seed-0").touch()
    assert main(["ab", "test.yaml"]) == 1
    said = capsys.readouterr().err
    assert "b/seed-0: FAILED" in said and "out of memory" in said and "\x1b" not in said
    assert [len(runs) for runs in result()["runs"].values()] == [3, 2]
    assert len({group for _, group, _ in started()}) == 1
    assert all(1 <= int(threads) <= max(1, psutil.cpu_count() // 2) for *_, threads in started())

    Path("fail-b-seed-0").unlink()
    assert main(["ab", "test.yaml"]) == 0
    assert [name for name, *_ in started()[6:]] == ["b-seed-0"]
    assert "b is better than a." in capsys.readouterr().out
    assert "b is better than a." in Path("runs/test/report.html").read_text()

    assert main(["ab", "test.yaml", "--learning_rate", "0.1"]) == 2
    assert "changed: learning_rate" in capsys.readouterr().err
    assert len(started()) == 7

    Path("runs/test").rename("moved")
    assert main(["ab", "moved", "--control", "b"]) == 0
    assert result("moved")["verdicts"][0]["headline"] == "a is worse than b."


def test_runs_that_another_test_finished_just_before_the_lock_are_checked(workplace, capsys, monkeypatch):
    locked = runner._locked

    def overtaken(directory):
        write_run(directory / "a/seed-0", 0, problems=2)
        return locked(directory)

    monkeypatch.setattr(runner, "_locked", overtaken)
    assert main(["ab", "test.yaml"]) == 2
    assert "trained with another config" in capsys.readouterr().err and not Path("runs/test/plan.json").exists()


@pytest.mark.slow
def test_a_test_that_an_earlier_release_began_goes_on_with_its_settings(workplace, capsys):
    config = yaml.safe_load(Path("test.yaml").read_text())
    config["arms"]["b"]["top_k"] = 1
    Path("test.yaml").write_text(yaml.safe_dump(config))
    assert main(["ab", "test.yaml"]) == 2

    run = shutil.copytree("prepared/a-seed-0", Path("runs/test/a/seed-0"))
    stored = {**load_config(config["base"]).values, "seed": 0}
    write_json(run / "run.json", {"format_version": 2, "status": "finished", "config": stored})
    write_json(Path("runs/test/plan.json"), {"format_version": 2, "arms": ["a", "b"], "seeds": [0, 1, 2]})
    for seeds in ("0 1", "0 1 2"):
        assert main(["ab", "test.yaml", "--seeds", *seeds.split()]) == 0
    assert "goes on as it began" in capsys.readouterr().err and len(started()) == 5
    for path in Path("runs/test").glob("*/seed-*.yaml"):
        assert (load_config(path).reconsider.mode, load_config(path).drift.lift_reference) == ("entropy", "baseline")
    assert result()["verdicts"][0]["verdict"] == "no verdict"


def test_a_launcher_that_does_not_wait_is_a_failure(workplace, capsys):
    assert main(["ab", "test.yaml", "--launcher", "true", "--seeds", "0"]) == 1
    assert "must wait for its job" in capsys.readouterr().err


@pytest.mark.slow
def test_a_running_test_holds_its_folder_and_sigterm_ends_all_it_started(workplace, capsys):
    Path("hang").touch()
    process = subprocess.Popen([sys.executable, "-m", "liftrl.scripts", "ab", "test.yaml", "--parallel", "1"])
    try:
        while not Path("hanging").exists():
            assert process.poll() is None
            time.sleep(0.05)
        family = psutil.Process(process.pid).children(recursive=True)
        assert main(["ab", "test.yaml"]) == 2
        assert "in use by another" in capsys.readouterr().err
    finally:
        process.send_signal(signal.SIGTERM)
    assert process.wait() == 130
    assert len(family) == 2
    assert all(not member.is_running() or member.status() == psutil.STATUS_ZOMBIE for member in family)


def test_finished_runs_are_compared_by_name(workplace, capsys):
    named = [f"{arm}={','.join(f'prepared/{arm}-seed-{seed}' for seed in range(3))}" for arm in "ab"]
    assert main(["ab", "--runs", *named, "--output_dir", "out"]) == 0
    assert result("out")["verdicts"][0]["verdict"] == "better"
    assert main(["ab", "--runs", named[0], "b=nowhere"]) == 2
    assert "nowhere is not a folder" in capsys.readouterr().err
    assert main(["ab", "--runs", *named, "--max_steps", "3"]) == 2
    assert "--max_steps has no use here" in capsys.readouterr().err
    assert main(["ab", "--runs", *named, "--output_dir", "prepared/a-seed-0"]) == 2
    assert "holds other work" in capsys.readouterr().err


@pytest.mark.slow
def test_real_runs_share_their_start_and_their_wandb_group(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("train", "datasets"):
        Path(f"{name}.py").write_text("raise SystemExit('the working directory shadowed an import')")
    Path("mine.py").write_text(
        "from liftrl.rewards.rules import register_behavior\nregister_behavior('adds', lambda t: '+' in t.text)"
    )
    base = {
        "model_name_or_path": str(tiny_model_dir()),
        "dataset_name": "generated:arithmetic",
        "system_prompt": None,
        "generator": {"count": 16},
        "max_steps": 1,
        "logging_steps": 1,
        "num_generations": 4,
        "max_completion_length": 64,
        "drift": {"problems": 6, "samples": 2},
    }
    arms = {"outcome": {"reward": {"variant": "outcome"}}, "lift": {}}
    Path("test.yaml").write_text(yaml.safe_dump({"base": base, "arms": arms, "seeds": [0], "parallel": 2}))
    # A process of its own, so that the plugin's behaviour does not stay registered for other tests.
    command = [sys.executable, "-P", "-m", "liftrl.scripts", "ab", "test.yaml", "--plugin", "mine.py"]
    assert subprocess.run([*command, "--hub_token", SECRET]).returncode == 0
    assert [path for path in Path().rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()] == []
    assert not any("Secrets are not stored" in path.read_text() for path in Path("runs/test").glob("*/seed-0.log"))

    one, other = (Path("runs/test", arm, "seed-0/drift.jsonl").read_text().splitlines()[0] for arm in arms)
    assert one == other and "adds" in json.loads(one)["behaviors"]
    assert result()["verdicts"][0]["verdict"] == "no verdict"
    assert result()["arms"]["lift"]["rollout_tokens"]["mean"] > 0
    logs = [path.read_bytes() for path in Path("runs/test").rglob("run-*.wandb")]
    assert len(logs) == 3 and all(wandb_group(Path("runs/test")).encode() in log for log in logs)
    assert sum(b"report/ab" in log and b"report/arms" in log for log in logs) == 1
