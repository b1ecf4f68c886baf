import copy
import json
import pickle
import shutil
import subprocess
import sys
import zipfile

import pytest
import torch
import wandb
from judge_server import judge_server, top
from recipes import tiny_config
from tiny import tiny_args, tiny_problems, tiny_trainer
from trl import GRPOConfig
from wandb_file import read_records, wandb_files

from liftrl.eval import DriftCallback
from liftrl.rewards.base.secret_arguments import keep_secrets
from liftrl.rewards.base.secrets import REDACTED, SECRETS_VARIABLE, redact, secrets_environment
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.trainer import LiftGRPOTrainer

MARK = "Vq7secret"


def leaks(folder):
    """The files that hold a secret, in their bytes, in a zip's members or in a W&B log's records."""
    found = []
    for path in filter(lambda path: path.is_file(), folder.rglob("*")):
        parts = [path.read_bytes()]
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                parts += map(archive.read, archive.namelist())
        elif path.suffix == ".wandb":
            parts += [record.SerializeToString() for record in read_records(path)]
        found += [str(path.relative_to(folder))] * any(MARK.encode() in part for part in parts)
    return found


def unfinish(run):
    for name in ("final", "checkpoint-2"):
        shutil.rmtree(run / name)
    (run / "run.json").write_text(json.dumps({**json.loads((run / "run.json").read_text()), "status": "running"}))


@pytest.mark.slow
def test_no_secret_reaches_a_file_or_wandb_and_the_run_resumes(tmp_path, monkeypatch, caplog):
    written = tmp_path / "written"
    run, homes = written / "run", ("LIFTRL_CACHE", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR", "WANDB_DATA_DIR")
    written.mkdir()
    for name in homes:
        monkeypatch.setenv(name, str(written / name))
    with judge_server() as server:
        judge = {"model": "m", "base_url": server.url, "cache_dir": str(written / "judge")}
        config = tiny_config(
            tmp_path / "config",
            output_dir=str(run),
            save_steps=1,
            report_to="wandb",
            warmup={"steps": 1},
            judge=judge | {"extra_body": {"top_k": 3, "headers": {"X-Own": f"{MARK}-header"}}},
            drift={"problems": 2, "samples": 1, "every": 2, "labeller": "judge"},
            vllm_server_base_url=f"http://me:{MARK}-login@127.0.0.1:1",
        )
        words = ["--hub_token", f"{MARK}-hub", f"--model_init_kwargs.token={MARK}-model"]
        words += ["--judge.extra_body", f"{{api_key: {MARK}-judge}}"]
        with (written / "output.log").open("w") as log:
            command = [sys.executable, "-m", "liftrl.scripts", "train", config, *words]
            subprocess.run(command, stdout=log, stderr=log, cwd=written, check=True)
        assert server.requests[-1]["api_key"] == f"{MARK}-judge"
        assert main(["export", str(run), "-o", str(written / "exported")]) == 0
        assert b"--hub_token" in wandb_files(run)[0].read_bytes()
        assert json.loads((run / "run.json").read_text())["config"]["hub_token"] == REDACTED
        assert leaks(written) == []

        for source, again, sent in (
            (config, ["--judge.extra_body.api_key", f"{MARK}-changed"], f"{MARK}-changed"),
            (str(run), [], None),
        ):
            unfinish(run)
            shutil.rmtree(written / "judge")
            server.requests.clear()
            assert main(["train", source, *again, "--report_to", "none"]) == 0
            assert (server.requests[-1].get("api_key"), server.requests[-1]["top_k"]) == (sent, 3)
            assert REDACTED not in json.dumps(server.requests)
    assert "--judge.extra_body.api_key" in caplog.text
    assert leaks(written) == []


@pytest.mark.slow
@pytest.mark.parametrize("kind", [LiftGRPOTrainer, None], ids=["lift", "stock"])
def test_a_trainer_made_in_python_saves_and_logs_no_secret(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(sys, "argv", ["mine.py", "--hub_token", f"{MARK}-hub"])
    monkeypatch.setenv("WANDB_DIR", str(tmp_path))
    wandb.finish()
    wandb.teardown()
    secrets = {"hub_token": f"{MARK}-hub", "model_init_kwargs": {"token": f"{MARK}-model"}}
    args = {"max_steps": 1, "save_strategy": "steps", "save_steps": 1, "report_to": "wandb", **secrets}
    callbacks = [] if kind else [DriftCallback(tiny_problems(1, held_out=True), samples=1)]
    trainer = tiny_trainer(tmp_path / "run", kind, args, callbacks=callbacks)
    trainer.train()
    trainer.save_model(str(tmp_path / "final"))
    wandb.finish()
    wandb.teardown()
    assert wandb_files(tmp_path)
    assert leaks(tmp_path) == []
    assert trainer.args.hub_token == f"{MARK}-hub"
    saved = torch.load(tmp_path / "final" / "training_args.bin", weights_only=False)
    assert (type(saved), saved.hub_token, saved.max_steps) == (GRPOConfig, None, 1)


def test_copies_of_the_arguments_keep_the_secret_in_memory_only(tmp_path):
    args = tiny_args(tmp_path, model_init_kwargs={"token": MARK})
    keep_secrets(args)
    for each in (copy.copy(args), copy.deepcopy(args)):
        assert each.model_init_kwargs == {"token": MARK}
        assert MARK not in repr(pickle.dumps(each)) + each.to_json_string() + str(each)


def test_a_child_process_gets_the_secrets_that_its_file_lacks(monkeypatch):
    values = load_config("lab", ["--hub_token", MARK, "--judge", f"{{model: m, extra_body: {{key: {MARK}}}}}"]).values
    assert "hub_token" not in load_config(redact(values)).values
    monkeypatch.setenv(SECRETS_VARIABLE, secrets_environment(values)[SECRETS_VARIABLE])
    assert load_config(redact(values)).values == values


@pytest.mark.parametrize(
    "words",
    [["--hub_token", f"{MARK}-a", f"{MARK}-b"], ["--judge.model", "m", "--judge.base_url", f"ftp://h/?key={MARK}-c"]],
)
def test_an_error_quotes_no_secret(words, capsys):
    assert main(["train", "lab", *words]) == 2
    said = capsys.readouterr().err
    assert REDACTED in said and MARK not in said


@pytest.mark.slow
def test_a_critics_key_reaches_its_server_and_no_file(tmp_path):
    written = tmp_path / "written"
    with judge_server(lambda request: top(Yes=0.9, No=0.1)) as server:
        critic = {"model": "m", "base_url": server.url, "cache_dir": str(written / "cache"), "reference": "none"}
        reward = {"alignment": "critic", "critic": critic | {"extra_body": {"api_key": MARK}}}
        assert main(["train", tiny_config(tmp_path / "config", output_dir=str(written / "run"), reward=reward)]) == 0
    assert server.requests[-1]["api_key"] == MARK and leaks(written) == []
