"""`annotate` and `audit` with scorers, and the weights that a reward takes from the result."""

import csv
import json

import pytest

from liftrl.eval.audit import audit
from liftrl.rewards import InputError, LiftReward, RuleLabeller
from liftrl.rewards.annotate import annotate_rows
from liftrl.rewards.files.traces import read_traces
from liftrl.rewards.records import Annotation
from liftrl.scripts.main import main

EXACT = "references:{model: exact}"
FACTS = ["Ada's boss is Ben.", "Ben's boss is Cy."]
# The scores are 1, 1, ½ and ½, so the slope is ¼ / ¼ = 1 with these verdicts, and the AUROC 5/6.
SAMPLES = [(FACTS, "Cy"), (FACTS, "Cy"), (FACTS[:1], "Cy"), (FACTS[:1], "Di")]
ROWS = [
    {
        "Question": f"Who is over Ada's boss in firm {firm}?",
        "Response": f"<think>{' '.join(said)}</think><answer>{answer}</answer>",
        "Gold": "Cy",
        "facts": FACTS,
        "firm": firm,
    }
    for firm in range(6)
    for said, answer in SAMPLES
]
PLUGIN = """
import os
from liftrl.rewards import register_scorer

def where(batch):
    with open({log!r}, "a") as log:
        print(os.getpid(), len(batch), file=log)
    return [[item.row["firm"] / 10] * len(item.steps) for item in batch]

register_scorer("by_firm", where)
"""


def write(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def read(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "in.jsonl", ROWS)

    def command(*words, status=0):
        assert main(list(words)) == status
        return capsys.readouterr()

    return command


def test_annotate_stores_what_the_reward_pays_and_audit_reads_it(run, tmp_path):
    run("annotate", "in.jsonl", "-o", "out.jsonl", "--scorer", EXACT, "--scorer", "equations")
    rows = read(tmp_path / "out.jsonl")
    paid = LiftReward(alignment="references", references={"model": "exact"}).score_batch(
        *([row[key] for row in ROWS] for key in ("Question", "Response", "Gold")), facts=[FACTS] * len(ROWS)
    )
    for row, scored in zip(rows, paid, strict=True):
        stored = row["annotation"]["scores"]["references"]
        assert stored["score"] == scored.scores["knowledge_alignment"]
        assert [(row["Response"][step["start"] : step["end"]], step["value"]) for step in stored["steps"]] == [
            (step.text, step.values.get("knowledge_alignment")) for step in scored.steps
        ]
        assert Annotation.from_json(row["annotation"]).to_json() == row["annotation"]
    fresh = json.loads(run("audit", "in.jsonl", "--json", "--scorer", EXACT, "--scorer", "equations").out)
    assert json.loads(run("audit", "out.jsonl", "--json").out)["scorers"] == fresh["scorers"]
    assert "24 of 24 rows whose earlier scores" in run("annotate", "out.jsonl", "-o", "again.jsonl").err


def test_every_output_of_an_audit_has_the_scorers_figures(run, tmp_path):
    words = "audit", "in.jsonl", "--scorer", EXACT, "--by", "firm", "--csv", "a.csv", "--report", "report"
    printed = run(*words).out
    found = json.loads((tmp_path / "report/audit.json").read_text())
    figures = {"scored_rate": 1, "mean_score": 0.75, "lift": 1, "within_prompt_lift": 1, "within_prompt_auroc": 5 / 6}
    assert {key: found["scorers"]["references"][key] for key in figures} == pytest.approx(figures)
    assert found["groups"]["0"]["scorers"]["references"]["within_prompt_lift"] is None
    rows = csv.DictReader((tmp_path / "a.csv").read_text().splitlines())
    whole = {r["metric"]: float(r["value"]) for r in rows if (r["group"], r["label"]) == ("", "scorer/references")}
    assert whole == pytest.approx({**figures, "circular": 0})
    assert "0.833 [" in printed and "+100 [" in printed and max(map(len, printed.splitlines())) <= 80
    page = (tmp_path / "report/report.html").read_text()
    assert "<h2>Scorers</h2>" in page and "0.833" in page


def test_a_plugins_scorer_gets_batches_in_one_process_and_is_not_run_twice(run, tmp_path):
    log = tmp_path / "calls"
    (tmp_path / "mine.py").write_text(PLUGIN.format(log=str(log)))
    write(tmp_path / "in.jsonl", ROWS * 3)
    run("annotate", "in.jsonl", "-o", "out.jsonl", "--plugin", "mine.py", "--scorer", "by_firm", "--workers", "2")
    found = json.loads(run("audit", "out.jsonl", "--scorer", "by_firm", "--json").out)
    processes, sizes = zip(*map(str.split, log.read_text().splitlines()), strict=True)
    assert len(set(processes)) == 1 and sizes == ("64", "8")
    assert found["scorers"]["by_firm"]["mean_score"] == pytest.approx(0.25)
    assert found["counts"]["stored_scores"] == 72


def test_a_scorer_sees_every_column_and_the_usual_names():
    seen = []
    rows = [{**ROWS[0], "facts": None, "known": "Ice floats. Lead sinks."}]
    scorers = {"mine": lambda batch: [seen.append(item.row) or [None] * len(item.steps) for item in batch]}
    list(annotate_rows(read_traces(rows, columns={"facts": "known"}), RuleLabeller(), scorers=scorers))
    assert seen == [{**rows[0], "prompt": ROWS[0]["Question"], "answer": "Cy", "facts": ["Ice floats.", "Lead sinks."]}]


def test_rows_that_cannot_be_scored_are_left_out_and_not_taken_as_0():
    rows = [*({**row, "facts": []} for row in ROWS[:4]), *ROWS[4:], {**ROWS[0], "Response": None}]
    found = audit(rows, scorers={"references": {"model": "exact"}}).to_json()["scorers"]["references"]
    assert (found["scored_rate"], found["mean_score"]) == pytest.approx((20 / 25, 0.75))
    result = audit([{**row, "Response": None, "correct": True} for row in ROWS], scorers=["equations"]).to_json()
    assert result["scorers"]["equations"]["scored_rate"] == 0 and result["scorers"]["equations"]["mean_score"] is None
    assert any("could score no trace" in note for note in result["notes"])


def stored(scorer, score):
    return {"behaviors": {}, "correct": True, "scores": {"references": {"scorer": scorer, "score": score}}}


def test_scores_made_with_other_options_are_neither_reused_nor_pooled():
    rows = [{**row, "annotation": stored("references", 0.0)} for row in ROWS]
    rows[-1]["annotation"] = stored('references:{"model": "other"}', 0.0)
    with pytest.raises(InputError, match="cannot be pooled"):
        audit(rows)
    assert (
        audit(rows, scorers={"references": {"model": "exact"}}).summary.scorers["references"].mean_score.value == 0.75
    )
    with pytest.raises(InputError, match="score of references is 7"):
        audit([{**ROWS[0], "annotation": stored("references", 7)}])


def test_a_scorer_that_sees_the_gold_answer_is_called_circular():
    def peeks(batch):
        return [[float(item.trace.answer == item.gold.answer)] * len(item.steps) for item in batch]

    peeks.fixed_weight = 0.5
    found = audit(ROWS, scorers={"peeks": peeks}).to_json()
    assert found["scorers"]["peeks"]["circular"] and any("peeks is circular" in note for note in found["notes"])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["equation"], "Did you mean equations?"),
        (["references:{modle: exact}"], "Did you mean model?"),
        (["equations", "equations"], "twice"),
        (["knowledge_alignment"], "equations, references or critic"),
    ],
)
def test_a_bad_scorer_is_named_and_nothing_is_written(run, tmp_path, flags, message):
    words = [word for flag in flags for word in ("--scorer", flag)]
    assert message in run("annotate", "in.jsonl", "-o", "out.jsonl", *words, status=2).err
    assert not (tmp_path / "out.jsonl").exists()


@pytest.mark.parametrize("flag", ["references:model=exact", "references:{model:exact}", "references:{", "prm:"])
def test_malformed_options_get_an_example(capsys, flag):
    with pytest.raises(SystemExit):
        main(["audit", "in.jsonl", "--scorer", flag])
    assert EXACT in capsys.readouterr().err


def test_a_value_off_the_scale_names_the_scorer_and_the_rows():
    with pytest.raises(InputError, match=r"row 1.*The scorer wild returned 2"):
        audit(ROWS, scorers={"wild": lambda batch: [[2] * len(item.steps) for item in batch]})


def test_a_reward_takes_the_lift_of_the_score_that_it_pays(run, tmp_path, caplog):
    found = json.loads(run("audit", "in.jsonl", "--json", "--scorer", EXACT).out)
    found["scorers"]["references"]["within_prompt_lift"] = 0.7
    found["behaviors"]["knowledge_alignment"]["within_prompt_lift"] = 0.2
    (tmp_path / "audit.json").write_text(json.dumps(found))

    def weigh(**options):
        caplog.clear()
        return LiftReward(weights="audit.json", paid=["knowledge_alignment"], **options).weights, caplog.text

    assert weigh(alignment="references", references={"model": "exact"}) == ({"knowledge_alignment": 0.7}, "")
    judge = object()  # Setting the weights asks it nothing.
    assert weigh(alignment="references", judge=judge) == ({"knowledge_alignment": 0.2}, "")
    assert "but the reward pays references" in weigh(alignment="references")[1]
    weights, warned = weigh(scorers={"references": {"model": "exact"}, "mine": lambda batch: []})
    assert weights == {"knowledge_alignment": 0.2, "references": 0.7, "mine": 0}
    assert "lift of its label. Audit with --scorer equations" in warned and "mine is not paid" in warned

    (tmp_path / "audit.json").write_text(json.dumps({**found, "format_version": 99}))
    with pytest.raises(InputError, match="Upgrade liftrl"):
        weigh()
