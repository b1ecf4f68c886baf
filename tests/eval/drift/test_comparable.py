"""Evaluations that were read in different ways are never compared as if the model had changed."""

import json
import shutil

import pytest
from own_tags import BRACKETS
from recipes import read_rows
from stored_runs import edit_json, stored_run
from tiny import tiny_model_dir, tiny_problems, tiny_trainer

from liftrl.eval import DriftCallback
from liftrl.eval.drift.log import DriftLog
from liftrl.eval.runs.files import read_drift, read_traces, traces_path
from liftrl.eval.runs.saved.model import find_model
from liftrl.rewards import LiftReward
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.scripts.main import main

LABEL = "knowledge_alignment"


def as_other_rules_left_it(folder):
    """Make a folder one of format 1, whose rules found the behaviour in every trace."""
    rows = read_drift(folder)
    write_jsonl(folder / "drift.jsonl", [{**row, "format_version": 1} for row in rows])
    for path in (folder / "traces").iterdir():
        traces = read_rows(path)
        for trace in traces:
            trace["annotation"]["behaviors"][LABEL] = True
        write_jsonl(path, traces)


@pytest.mark.slow
def test_track_labels_an_earlier_versions_traces_anew_before_it_adds_a_checkpoint(tmp_path, monkeypatch):
    run = stored_run(tmp_path / "stored", version=1)
    monkeypatch.chdir(run.parent)
    words, folder = ["track", "run", "--samples", "1", "--report_to", "none"], run / "track/temperature-1"
    assert main(words) == 0
    whole = read_drift(folder)
    write_jsonl(folder / "drift.jsonl", whole[:-1])
    traces_path(folder, 4).unlink()
    as_other_rules_left_it(folder)
    earlier = (folder / "drift.jsonl").read_bytes()

    assert main(words) == 0
    assert read_drift(folder) == whole
    assert (folder / "earlier-drift-1/drift.jsonl").read_bytes() == earlier


@pytest.mark.slow
def test_a_resumed_run_measures_drift_from_its_baseline_as_todays_rules_read_it(tmp_path, monkeypatch, caplog):
    run = stored_run(tmp_path / "stored", version=1)
    monkeypatch.chdir(run.parent)
    for name in ("final", "checkpoint-4"):
        shutil.rmtree(run / name)
    edit_json(run / "run.json", lambda record: record.update(status="running"))
    expected, stored = read_drift(run)[0]["behaviors"][LABEL]["prevalence"], DriftLog.from_checkpoint

    def by_other_rules(*arguments):
        log = stored(*arguments)
        for trace in log.baseline:
            trace.annotation.labels.behaviors[LABEL] = True
        return log

    monkeypatch.setattr(DriftLog, "from_checkpoint", by_other_rules)
    assert main(["train", "config.yaml"]) == 0
    assert read_drift(run)[-1]["behaviors"][LABEL]["baseline_prevalence"] == expected < 1
    assert "earlier rows keep the old one" in caplog.text


@pytest.fixture(scope="module")
def own_run(tmp_path_factory):
    """A trainer of the user's own, with its own marks and prompt, and only a named set."""
    folder = tmp_path_factory.mktemp("own")
    drift = DriftCallback(tiny_problems(2, held_out=True), name="near", samples=1, max_tokens=9, system_prompt="1")
    args = {"max_steps": 1, "save_strategy": "steps", "max_completion_length": 8}
    tiny_trainer(folder, args=args, reward_funcs=LiftReward(tags=BRACKETS), callbacks=[drift]).train()
    return folder


@pytest.mark.slow
def test_track_takes_the_marks_and_settings_of_a_runs_evaluations_and_refuses_other_marks(own_run, caplog, capsys):
    write_jsonl(own_run / "far.jsonl", tiny_problems(1))
    words = ["track", str(own_run), "--base_model", str(tiny_model_dir()), "--report_to", "none"]
    assert main([*words, "--set", f"far={own_run / 'far.jsonl'}"]) == 0
    traces = read_traces(own_run / "track/temperature-1/sets/near", 1)
    assert [(trace.tags.to_json(), trace.tokens <= 9) for trace in traces] == [(BRACKETS, True)] * 2
    assert "far.jsonl do not get the system prompt" in caplog.text

    assert main([*words, "--tags", json.dumps({"answer": ["((", "))"]})]) == 2
    assert "tags was" in capsys.readouterr().err


def test_a_run_with_only_named_sets_is_prompted_as_they_were(own_run):
    profile = find_model(own_run).profile
    assert (profile.prompting.system_prompt, profile.prompting.tags.to_json(), profile.max_tokens) == ("1", BRACKETS, 9)
