"""What each format version stored still opens: a run of `liftrl train config.yaml`, annotations and an audit."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from recipes import read_rows

from liftrl.eval.runs.files import read_traces
from liftrl.rewards import LiftReward
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.rewards.scoring.weights import OnlineLift
from liftrl.scripts.main import main


@pytest.fixture(autouse=True, params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).with_name(f"format-{request.param}"), tmp_path / "stored"))


def audited(path, capsys):
    assert main(["audit", path, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_its_traces_give_the_figures_that_it_stored(capsys):
    found, last = audited("run/traces/step-000004.jsonl", capsys), read_rows(Path("run/drift.jsonl"))[-1]
    for key in ("traces", "accuracy", "brier", "confidence_auroc"):
        assert found[key] == pytest.approx(last[key])
    for name, figures in last["behaviors"].items():
        assert found["behaviors"][name]["prevalence"] == pytest.approx(figures["prevalence"])


def test_its_annotations_are_taken_as_they_are(capsys):
    right = [row["annotation"]["correct"] for row in read_rows(Path("annotated.jsonl"))]
    assert audited("annotated.jsonl", capsys)["accuracy"] == pytest.approx(sum(right) / len(right))


def test_its_audit_gives_weights():
    lift = json.loads(Path("audit.json").read_text())["behaviors"]["knowledge_alignment"]["within_prompt_lift"]
    assert LiftReward(weights="audit.json").weights["knowledge_alignment"] == lift


@pytest.mark.slow
def test_its_run_is_reported_and_tracked():
    assert main(["report", "run"]) == 0
    assert "step 0 to 4" in Path("run/report.html").read_text()
    assert main(["track", "run", "--samples", "1", "--report_to", "none"]) == 0
    assert [row["step"] for row in read_rows(next(Path("run/track").glob("*/drift.jsonl")))] == [0, 2, 4]


@pytest.mark.slow
def test_its_checkpoint_resumes_with_its_weights_and_its_baseline():
    before = read_rows(Path("run/drift.jsonl"))
    baseline = read_traces("run", 0)
    shutil.rmtree("run/traces")
    state = json.loads(Path("run/checkpoint-2/trainer_state.json").read_text())["stateful_callbacks"]
    for name in ("final", "checkpoint-4"):
        shutil.rmtree(Path("run", name))
    Path("run/run.json").write_text(json.dumps({**json.loads(Path("run/run.json").read_text()), "status": "running"}))

    assert main(["train", "config.yaml"]) == 0
    after = read_rows(Path("run/drift.jsonl"))
    assert after[:2] == before[:2] and after[2]["step"] == 4
    assert read_rows(Path("run/checkpoint-4/drift/drift.jsonl")) == after
    # Today's rules label the baseline anew, so that drift is measured by one set of rules.
    kept = read_traces("run/checkpoint-4/drift", 0)
    assert [replace(row, annotation=row.annotation.correct) for row in kept] == [
        replace(row, annotation=row.annotation.correct) for row in baseline
    ]
    weight = OnlineLift(0.803, *state["liftrl.lift_reward"]["sums"]["knowledge_alignment"]).weight
    assert read_rows(Path("run/train_log.jsonl"))[2]["lift/weight/knowledge_alignment"] == pytest.approx(weight)


@pytest.mark.slow
def test_its_checkpoint_resumes_under_the_rules_that_it_began_with(request):
    for name in ("final", "checkpoint-4"):
        shutil.rmtree(Path("run", name))
    Path("run/run.json").write_text(json.dumps({**json.loads(Path("run/run.json").read_text()), "status": "running"}))
    assert main(["train", "config.yaml"]) == 0
    rules = json.loads(Path("run/checkpoint-4/trainer_state.json").read_text())["stateful_callbacks"]["liftrl.credit"]
    expected = ("sampled", False) if request.node.callspec.params["stored"] == 1 else ("regression", True)
    assert (rules["confidence_rule"], rules["step_credit"]) == expected
