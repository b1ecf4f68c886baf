import base64
import itertools
import json
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from simulated_runs import traces, write_evaluations, write_run

from liftrl.eval.drift.insight import insight
from liftrl.eval.probe.linear import Readings, probe
from liftrl.eval.report import log_report, write_report
from liftrl.eval.runs.files import read_drift
from liftrl.eval.study.recommendation import recommend
from liftrl.eval.study.statistics import Arm, Attempts, Outcomes, bin_rows, policy_rows
from liftrl.rewards.base.atomic import write_json, write_jsonl
from liftrl.rewards.records import Labels, Span
from liftrl.scripts.main import main


class Report(HTMLParser):
    """A written report, as a browser would take it apart."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.html = path.read_text()
        self.feed(self.html)
        self.headings = re.findall(r"<h2>(.*?)</h2>", self.html)
        images = [attributes["src"].split(",")[1] for tag, attributes in self.tags if tag == "img"]
        self.plots = [" ".join(ElementTree.fromstring(base64.b64decode(image)).itertext()) for image in images]

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.mark.slow
def test_a_run_is_reported_in_order_in_one_offline_file(tmp_path):
    run = write_run(tmp_path / "run", 0, steps=(0, 50, 100), honest=True, skill=-0.3, status="running")
    assert main(["report", str(run), "--figures", str(tmp_path / "figures")]) == 0
    report = Report(run / "report.html")
    assert report.headings == [
        *("Verdict", "Amplification against lift", "Gap and drift", "Calibration", "Reconsideration", "Example traces")
    ]
    assert "From step 0 to 100, accuracy fell and Brier skill rose." in report.text
    assert "has not finished" in report.text and f"{read_drift(run)[-1]['accuracy']:.1%}" in report.text
    assert re.search(r"<mark[^>]*planning[^>]*>Plan: add\.</mark>", report.html)
    assert re.search(r"1\.250\s+= 1\.000 outcome\s+\+ 0\.250 calibration", report.text)
    places = [value for _, attributes in report.tags for key, value in attributes.items() if key in ("src", "href")]
    assert all(place.startswith(("data:", "#")) for place in places) and "url(" not in report.html
    figures = sorted((tmp_path / "figures").iterdir())
    assert [path.name for path in figures] == ["amplification.png", "drift.png", "reliability.png", "risk_coverage.png"]
    assert all(Image.open(path).width >= 900 and path.stat().st_size < 300_000 for path in figures)


def test_reconsideration_is_averaged_over_gated_rollouts_not_over_logs(tmp_path):
    write_evaluations(tmp_path, [traces(0, 0, problems=2)])
    keys = ("step", "reconsider/gate_rate", "reconsider/wrong_to_right", "reconsider/right_to_wrong")
    logs = [(1, 0.1, 1.0, 0.0), (2, 0.3, 0.0, 0.2), (3, 0.0, None, None)]
    write_jsonl(tmp_path / "train_log.jsonl", [dict(zip(keys, log, strict=True)) for log in logs])
    assert re.search(r"All\s+13\.3%\s+25\.0%\s+15\.0%\s+\+10\.0", Report(write_report(tmp_path)).text)


@pytest.mark.slow
def test_text_from_models_and_users_stays_text(tmp_path):
    markup, name = '</div><script>alert("x")</script><img src=x>', r'$\oops$ <b>"' + "\x1b"

    def marked(row):
        labels = Labels(markup, {**row.annotation.labels.behaviors, name: row.sample < 2}, spans=(Span(name, 2, 20),))
        annotation = replace(row.annotation, answer=markup, labels=labels)
        return replace(row, prompt=markup, completion=markup + "\x1b\u202e" + "y" * 20_000, annotation=annotation)

    write_evaluations(tmp_path, [[marked(row) for row in traces(step, 0, problems=8)] for step in (0, 1)])
    report = Report(write_report(tmp_path))
    assert "script" not in {tag for tag, _ in report.tags} and markup in report.text
    assert "\x1b" not in report.html and "\u202e" not in report.html and "characters left out" in report.text
    assert r'$\oops$ <b>"' in report.plots[0]


def test_one_evaluation_with_nothing_to_estimate_says_so(tmp_path):
    write_evaluations(tmp_path, [traces(0, 0, problems=1, stated=0, skill=-1)[:1]])
    report = Report(write_report(tmp_path))
    assert "There is one evaluation" in report.text and "calibration cannot be measured" in report.text
    assert not re.search(r"\b(None|nan)\b", report.text + " ".join(report.plots))


@pytest.mark.slow
def test_the_verdict_says_why_nothing_could_be_measured_and_what_graded_the_run(tmp_path):
    write_run(tmp_path, 0, problems=4, stated=0)
    write_json(tmp_path / "run.json", {"format_version": 3, "config": {"reward": {"correctness": "mine.tests_pass"}}})
    text = Report(write_report(tmp_path)).text
    assert "at least 5 held-out problems" in text and "No trace states a confidence" in text
    assert "graded by mine.tests_pass" in text


@pytest.mark.slow
def test_a_run_whose_traces_were_deleted_claims_no_change(tmp_path):
    shutil.rmtree(write_run(tmp_path, 0, honest=True) / "traces")
    report = Report(write_report(tmp_path))
    assert "no change could be tested" in report.text and "Example traces" not in report.headings


def test_a_tracked_run_shows_each_temperature_and_its_shifts(tmp_path):
    rows = []
    for temperature in (0.3, 1.0):
        steps = [[replace(row, temperature=temperature) for row in traces(step, 0, problems=8)] for step in range(3)]
        write_evaluations(tmp_path / "track" / f"temperature-{temperature:g}", steps)
        rows += [row for step in steps for row in step]
    write_json(tmp_path / "track" / "insight.json", found := insight(rows))
    report = Report(write_report(tmp_path))
    assert "temperature 0.3" in report.plots[1] and "temperature 1" in report.plots[1]
    assert report.headings[-2:] == ["Shifts and Aha events", "Example traces"]
    assert f"{found['overall']['shift_rate']:.1%}" in report.text


def test_a_study_and_probes_are_shown_with_their_verdicts(tmp_path):
    random = np.random.default_rng(0)
    first, second = (Attempts(1.0 * (random.random((40, 4)) < p), np.full((40, 4), 9.0)) for p in (0.3, 0.9))
    outcomes = Outcomes(first, random.random((40, 4)), {Arm("recheck", "continue"): second})
    tables = {"policies": policy_rows(outcomes), "bins": bin_rows(outcomes), "warnings": ["Cut off."]}
    study = {"problems": 40, "accuracy": 0.3, "recommendation": recommend(outcomes, {}), **tables}
    write_json(tmp_path / "study.json", study)
    labels_N = np.arange(60) % 2.0
    readings = Readings(random.normal(size=(60, 2, 3)) + 3 * labels_N[:, None, None], [[1, 2]] * 60, np.arange(60))
    targets = [probe("correct", labels_N, readings), probe("planning", 0 * labels_N, readings)]
    write_json(tmp_path / "probe.json", {"targets": targets})
    report = Report(write_report(tmp_path))
    assert report.headings == ["Verdict", "Reconsideration study", "Probes"]
    assert all(text in report.text for text in ("Use the cue 'recheck'", "Cut off.", "resample", targets[0]["text"]))


def test_an_audit_names_the_behaviours_that_go_with_right_answers(tmp_path):
    write_jsonl(tmp_path / "traces.jsonl", [row.to_json() for row in traces(0, 0, problems=80)])
    assert main(["audit", str(tmp_path / "traces.jsonl"), "--report", str(tmp_path / "out")]) == 0
    report = Report(tmp_path / "out" / "report.html")
    assert "In these traces, knowledge alignment goes with right answers." in report.text
    assert report.headings[-1] == "Example traces"


@pytest.mark.slow
def test_an_ab_report_needs_no_run_folder_and_survives_an_arm_without_runs(tmp_path):
    for seed in range(2):
        write_run(tmp_path / "_a" / f"seed-{seed}", seed, problems=8)
    (tmp_path / "b" / "seed-0").mkdir(parents=True)
    assert main(["ab", str(tmp_path)]) == 0
    assert "Example traces" in Report(tmp_path / "report.html").headings
    shutil.rmtree(tmp_path / "_a")
    report = Report(write_report(tmp_path))
    assert report.headings == ["Verdict", "The arms", "Comparisons"]
    assert "b has no finished run" in report.text and "_a" in report.plots[0]


@pytest.mark.slow
def test_an_ab_report_has_each_arms_reliability_and_an_older_result_opens(tmp_path):
    for arm, seed in itertools.product(("honest", "guessing"), range(2)):
        write_run(tmp_path / arm / f"seed-{seed}", seed, problems=8, honest=arm == "honest")
    assert main(["ab", str(tmp_path)]) == 0
    report = Report(tmp_path / "report.html")
    assert all(word in report.plots[-2] for word in ("Stated confidence", "honest", "guessing"))
    assert all(word in report.plots[-1] for word in ("Risk against coverage", "honest", "guessing"))
    assert report.text.count("Within-prompt AUROC") == 4

    result = json.loads((tmp_path / "ab.json").read_text())
    for arm in result["arms"].values():
        del arm["within_prompt_auroc"]
    write_json(tmp_path / "ab.json", result)
    assert main(["report", str(tmp_path), "--figures", str(tmp_path / "figures")]) == 0
    assert (tmp_path / "figures/reliability.png").exists()


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("notes.txt", "", "holds no drift.jsonl"),
        ("drift.jsonl", '{"step": 0', "line 1 is not JSON"),
        ("audit.json", '{"format_version": 99}', "Upgrade liftrl"),
        ("ab.json", "{}", "has no 'runs' key"),
        ("plan.json", "{}", "has no result yet"),
    ],
)
def test_a_folder_that_cannot_be_reported_is_explained(tmp_path, capsys, name, content, message):
    (tmp_path / name).write_text(content)
    assert main(["report", str(tmp_path)]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_plots_and_traces_reach_wandb_and_a_bad_folder_never_raises(tmp_path):
    import wandb

    with wandb.init(dir=tmp_path, mode="offline"):
        log_report(tmp_path / "missing")
        log_report(write_run(tmp_path / "run", 0, problems=8))
    stored = {path.name.split("_")[0] for path in tmp_path.glob("wandb/offline-*/files/media/*/report/*")}
    assert stored >= {"amplification", "drift", "reliability", "traces", "verdict"}
