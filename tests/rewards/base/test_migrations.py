import json
import shutil
from pathlib import Path

import pytest
from recipes import read_rows

from liftrl.rewards.base.stored_files import read_run
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.scripts.main import main
from liftrl.train.config.drift import DriftConfig
from liftrl.train.config.load import load_config
from liftrl.train.reconsider.config import ReconsiderConfig
from liftrl.train.run.folder import RunFolder

RELEASES = Path(__file__).parents[2] / "releases"
TODAY = ReconsiderConfig().mode, DriftConfig().lift_reference


@pytest.fixture(params=[1, 2])
def version(request):
    return request.param


@pytest.fixture(autouse=True)
def stored(request, tmp_path, monkeypatch):
    version = request.getfixturevalue("version") if "version" in request.fixturenames else 2
    monkeypatch.chdir(shutil.copytree(RELEASES / f"format-{version}", tmp_path / "stored"))


def interrupt(**config):
    for name in ("final", "checkpoint-4"):
        shutil.rmtree(Path("run", name))
    record = json.loads(Path("run/run.json").read_text())
    Path("run/run.json").write_text(json.dumps({**record, "status": "running", "config": record["config"] | config}))


def settings(source, *words):
    config = load_config(source, words)
    return config.reconsider.mode, config.drift.lift_reference


@pytest.mark.slow
@pytest.mark.parametrize("sources", [("config.yaml", "config.yaml"), ("run", "config.yaml")], ids="-".join)
def test_an_old_run_keeps_its_defaults_through_two_resumes(version, sources):
    for source in sources:
        interrupt()
        assert settings("run") == settings("config.yaml") == ("entropy", "baseline")
        assert main(["train", source]) == 0
        assert json.loads(Path("run/run.json").read_text())["format_version"] == FORMAT_VERSION
        assert read_rows(Path("run/train_log.jsonl"))[-2]["reconsider/gate_rate"] > 0


def test_a_new_run_of_the_same_file_gets_todays_defaults_unless_it_starts_from_the_old_checkpoint():
    assert settings("config.yaml", "--output_dir", "new") == TODAY
    from_old = ("--output_dir", "new", "--resume_from_checkpoint", "run/checkpoint-2")
    assert settings("config.yaml", *from_old) == ("entropy", "baseline")


def test_a_setting_that_is_changed_is_still_refused(capsys):
    interrupt()
    assert main(["train", "config.yaml", "--reconsider.mode", "auto"]) == 2
    assert "changed since it started: reconsider.mode" in capsys.readouterr().err


def test_a_run_of_a_recipe_that_spelled_out_auto_resumes_by_the_recipe_that_does_not():
    interrupt(reconsider={"mode": "auto", "max_tokens": 48})
    assert settings("run") == settings("config.yaml") == ("auto", "baseline")
    assert RunFolder(load_config("config.yaml")).checkpoint.name == "checkpoint-2"


@pytest.mark.slow
def test_an_old_run_resumes_from_its_own_base_and_loses_its_clear_secret(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path / "cache"))
    interrupt(warmup={"steps": 5}, hub_token="old-secret")
    assert "hub_token" not in read_run("run")["config"]
    assert load_config("run").grpo["hub_token"] == "old-secret"
    assert main(["train", "run"]) == 2
    assert "base is missing" in capsys.readouterr().err
    shutil.copytree("model", "run/base")
    assert main(["train", "run"]) == 0
    assert Path("run/base/model.safetensors").read_bytes() == Path("model/model.safetensors").read_bytes()
    assert not (tmp_path / "cache").exists()
    assert "old-secret" not in Path("run/run.json").read_text()
