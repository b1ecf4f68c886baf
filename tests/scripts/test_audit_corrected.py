import csv
import json
import random

import pytest
from judge_server import error, findings, judge_server, user_text

from liftrl.eval.audit import audit
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.judge import Judge, JudgeConfig
from liftrl.scripts.main import main

DOUBT = "uncertainty_acknowledgment"
# The rules see the first kind of doubt, and miss the second.
PLAIN, IMPLIED, NONE = "I am not sure about this.", "Who can say.", "That is all."


def traces(model, kinds):
    """100 problems with two samples each, whose kinds of doubt take turns."""
    return [
        {
            "problem_id": f"p{n // 2}",
            "model": model,
            "completion": f"<think>Try {n}. {kinds[n % len(kinds)]}</think><answer>{int(n % 3 > 0)}</answer>",
            "answer": "1",
        }
        for n in range(200)
    ]


def judged(rows, count=60):
    labels = ({DOUBT: NONE not in row["completion"]} for row in rows)
    marked = [{**row, "annotation": {"labeller": "j", "behaviors": b}} for row, b in zip(rows, labels, strict=True)]
    return random.Random(0).sample(marked, count)


BEFORE, AFTER = traces("old", [PLAIN, NONE, NONE, NONE, NONE]), traces("new", [PLAIN, IMPLIED, IMPLIED, NONE, NONE])


@pytest.mark.slow
def test_the_command_corrects_the_labels_that_the_sample_holds_and_says_which(tmp_path, capsys):
    write_jsonl(tmp_path / "all.jsonl", BEFORE + AFTER)
    write_jsonl(tmp_path / "better.jsonl", judged(BEFORE + AFTER, 120))
    words = ["audit", str(tmp_path / "all.jsonl"), "--where", "model=new", "--baseline_where", "model=old"]
    words += ["--lift-reference", "paper"]
    assert main(words) == 0
    assert "are by rule, uncorrected" in " ".join(capsys.readouterr().out.split())

    words += ["--corrected_by", str(tmp_path / "better.jsonl")]
    assert main([*words, "--csv", str(tmp_path / "out.csv"), "--report", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert "]^" in printed and max(map(len, printed.splitlines())) <= 80
    found = json.loads((tmp_path / "out/audit.json").read_text())
    doubt = found["behaviors"][DOUBT]
    assert (doubt["uncorrected"]["prevalence"], doubt["uncorrected"]["amplification"]) == (0.2, 0)
    assert doubt["prevalence_ci"][0] < 0.6 < doubt["prevalence_ci"][1]
    assert 0 < doubt["amplification_ci"][0] < 0.4 < doubt["amplification_ci"][1]
    assert found["gap_ci"][0] > 0 and found["gap_corrected"] == [DOUBT] and found["corrected_by"] == "j"
    assert found["behaviors"]["planning"]["corrected"] == []
    with (tmp_path / "out.csv").open() as file:
        by = {(row["label"], row["metric"]): row["labeller"] for row in csv.DictReader(file)}
    assert (by[DOUBT, "lift"], by["planning", "lift"]) == ("rules, corrected by j", "rules")
    assert "corrected by j on a sample" in (tmp_path / "out/report.html").read_text()


def test_a_baseline_with_no_sample_is_never_subtracted_from_a_corrected_share():
    found = audit(AFTER, traces("old", [PLAIN, IMPLIED, IMPLIED, NONE, NONE]), corrected_by=judged(AFTER)).to_json()
    doubt = found["behaviors"][DOUBT]
    assert doubt["prevalence"] > 0.45 and doubt["amplification"] == 0 and "amplification" not in doubt["corrected"]
    assert any("The baseline has too few better labels" in note for note in found["notes"])


def test_a_reply_that_recurs_is_judged_once_and_each_group_uses_its_own_sample():
    rows = [{**row, "step": step} for step in (0, 1) for row in AFTER]
    found = audit(rows, by="step", corrected_by=judged(rows[200:])).to_json()
    assert [group["behaviors"][DOUBT]["counts"]["judged"] for group in found["groups"].values()] == [0, 60]
    assert audit(AFTER * 2, corrected_by=judged(AFTER)).to_json()["behaviors"][DOUBT]["counts"]["judged"] == 60


def test_rows_without_text_match_where_the_id_and_sample_name_one_trace():
    rows = [{**row, "sample": n % 2} for n, row in enumerate(AFTER)]
    bare = [{key: row[key] for key in ("problem_id", "sample", "annotation")} for row in judged(rows)]
    assert audit(rows, corrected_by=bare).to_json() == audit(rows, corrected_by=judged(rows)).to_json()


def test_a_sample_that_an_editor_saved_in_another_form_still_matches():
    rows = [{**row, "completion": "Caf\xe9\n" + row["completion"]} for row in AFTER]
    saved = [{**row, "completion": row["completion"].replace("\xe9\n", "e\u0301\r\n")} for row in judged(rows)]
    assert audit(rows, corrected_by=saved).summary.behaviors[DOUBT].counts["judged"] == 60


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"problem_id": "other"}, "1 of the 60 rows to correct by match no audited trace"),
        ({"completion": "Edited."}, "match no audited trace"),
        ({"model": "old"}, "match no audited trace"),
        ({"completion": None}, "could be the labels of"),
        ({"annotation": None}, "has no annotation"),
    ],
)
def test_a_row_that_does_not_match_one_trace_is_an_error(change, message):
    first, *rest = judged(AFTER)
    with pytest.raises(InputError, match=message):
        audit(AFTER, corrected_by=[{**first, **change}, *rest])


def test_a_sample_with_no_labels_is_refused_and_one_too_small_is_named():
    with pytest.raises(InputError, match="has a behaviour's label"):
        audit(AFTER, corrected_by=[{**AFTER[0], "annotation": {"behaviors": {DOUBT: None}}}])
    result = audit(AFTER, corrected_by=judged(AFTER, 1))
    assert result.summary.corrected_by is None and any("Nothing is corrected" in note for note in result.notes)


def test_a_label_that_only_the_baselines_sample_has_is_shown_with_no_change():
    sample = [{**row, "annotation": {"behaviors": {"mine": PLAIN in row["completion"]}}} for row in BEFORE[::3]]
    found = audit(AFTER, BEFORE, corrected_by=sample).to_json()
    assert found["behaviors"]["mine"]["amplification"] is None
    assert found["baseline"]["behaviors"]["mine"]["prevalence"] == pytest.approx(0.2, abs=0.05)


def test_a_sample_that_the_rules_labelled_is_named_as_no_correction():
    sample = [{**row, "annotation": {"labeller": "rules", "behaviors": {DOUBT: False}}} for row in AFTER[3::5]]
    assert any("the rules' own" in note for note in audit(AFTER, corrected_by=sample).notes)


def test_a_judge_is_asked_about_its_sample_only(tmp_path, capsys):
    write_jsonl(tmp_path / "all.jsonl", AFTER)
    words = ["audit", str(tmp_path / "all.jsonl"), "--json", "--judge_sample", "0.3"]
    assert main(words) == 2 and "there is no judge" in capsys.readouterr().err
    with judge_server(lambda asked: findings(asked, **({} if NONE in user_text(asked) else {DOUBT: ""}))) as server:
        assert main([*words, "--judge_model", "j", "--judge_base_url", server.url, "--judge_cache_dir", "none"]) == 0
    doubt = json.loads(capsys.readouterr().out)["behaviors"][DOUBT]
    assert 40 < len(server.requests) == doubt["counts"]["judged"] < 80
    assert doubt["uncorrected"]["prevalence"] == 0.2 < doubt["prevalence_ci"][0] < 0.6 < doubt["prevalence_ci"][1]


def test_a_judge_that_refuses_the_traces_with_a_behaviour_gives_no_biased_figure():
    def respond(asked):
        return error(400, "too long") if IMPLIED in user_text(asked) else findings(asked)

    with judge_server(respond) as server:
        judge = Judge(JudgeConfig("j", server.url, cache_dir=None))
        found = audit(traces("new", [IMPLIED, IMPLIED, NONE]), labeller=judge, judge_sample=0.2).to_json()
    assert found["counts"]["failed_labels"] == judge.usage.failed > 10
    assert found["behaviors"][DOUBT]["prevalence"] is None  # The traces that it did label would give 0 for 0.67.
    assert any("the labeller failed on" in note for note in found["notes"])


def test_the_papers_own_rows_correct_themselves_to_no_change(data_file, data_rows):
    path = data_file("paper_annotations_llm")
    plain, corrected = (audit(path, corrected_by=rows).to_json() for rows in (None, data_rows(path.stem)[::2]))
    for name, one in corrected["behaviors"].items():
        assert one["prevalence"] == pytest.approx(plain["behaviors"][name]["prevalence"]) and one["corrected"]
