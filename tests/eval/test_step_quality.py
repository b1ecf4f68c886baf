import csv
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from liftrl.eval.audit import audit
from liftrl.eval.step_quality import Solution, step_quality
from liftrl.rewards import InputError
from liftrl.scripts.main import main

steps = st.lists(st.tuples(st.sampled_from([None, 0.0, 0.3, 0.8, 1.0]), st.integers(1, 3)), min_size=1, max_size=3)
SOUND = ["First 6*7=42.", "Then 42+8=50. That is all of it.", "The answer is 50."]
FLAWED = ["First 6*7=42.", "Then 42+8=51. That is all of it, and more.", "The answer is 51."]
LAYOUTS = {
    "ProcessBench": lambda steps, wrong: {"steps": steps, "label": -1 if wrong is None else wrong},
    "BIG-Bench Mistake": lambda steps, wrong: {"steps": steps, "mistake_index": wrong},
    "TRL": lambda steps, wrong: {"completions": steps, "labels": [n != wrong for n in range(len(steps))]},
}


def rows(layout="ProcessBench"):
    pairs = [(SOUND, None), (FLAWED, 1), ([*SOUND[:1], "Add 9.", "The answer is 51."], 1)]
    return [
        {"problem": f"({'abcdef'[n]}) What is 6*7+8?", "answer": "50", "half": n % 2, **LAYOUTS[layout](*pair)}
        for n in range(6)
        for pair in pairs
    ]


@pytest.mark.slow
@given(st.lists(st.tuples(steps, st.booleans()), max_size=8))
def test_the_aurocs_count_pairs_at_the_same_position(drawn):
    solutions = [Solution(str(n), flawed, *list(zip(*own, strict=True))[::-1]) for n, (own, flawed) in enumerate(drawn)]
    known = [(at, flawed and at == len(own) - 1, *step) for own, flawed in drawn for at, step in enumerate(own)]
    known = [step for step in known if step[2] is not None]
    pairs = [(a, b) for a in known for b in known if a[0] == b[0] and b[1] and not a[1]]
    found = step_quality(solutions)
    wins = [[(1 + np.sign(a[2] - b[2])) / 2, (1 + np.sign(b[3] - a[3])) / 2] for a, b in pairs]
    assert [found.auroc, found.length_auroc] == (pytest.approx(np.mean(wins, axis=0)) if pairs else [None, None])
    assert found.checked == len(known)


@pytest.mark.slow
def test_the_interval_of_the_lead_covers_zero_for_a_scorer_as_good_as_length():
    rng, covered = np.random.default_rng(0), 0
    for seed in range(40):
        solutions = []
        for n in range(60):
            wrong = np.arange(count := rng.integers(1, 4)) == count - 1
            solutions.append(Solution(str(n), True, wrong + rng.normal(size=count), rng.normal(size=count) - wrong))
        low, high = step_quality(solutions, seed).lead_ci
        covered += low <= 0 <= high
    assert covered >= 35


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_audit_sets_a_scorer_beside_the_labelled_steps(layout):
    found = audit(rows(layout), by="half", scorers=["equations"]).to_json()
    steps = found["scorers"]["equations"]["steps"]
    assert (steps["labelled"], steps["checked"], steps["flawed"]) == (42, 24, 12)
    assert (steps["first_error_found"], steps["auroc"], steps["length_auroc"], steps["lead"]) == (0.5, 1, 1, 0)
    assert steps["auroc_ci"][0] < 0.9 and steps["lead_ci"][0] < 0 < steps["lead_ci"][1]
    assert found["groups"]["0"]["scorers"]["equations"]["steps"]["flawed"] == 6


def test_the_command_shows_them_from_stored_scores_too(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows()))
    assert main(["annotate", "in.jsonl", "-o", "out.jsonl", "--scorer", "equations"]) == 0
    assert main(["audit", "out.jsonl", "--csv", "a.csv", "--report", "report"]) == 0
    assert "24 of 42" in capsys.readouterr().out
    with open("a.csv") as file:
        assert {row["metric"]: row["value"] for row in csv.DictReader(file) if "/steps" in row["label"]}[
            "auroc"
        ] == "1.0"
    assert "Against the labelled steps" in (tmp_path / "report" / "report.html").read_text()


def test_rows_without_labels_have_no_such_figures_and_a_label_out_of_range_is_named():
    unlabelled = [{key: value for key, value in row.items() if key != "label"} for row in rows()]
    assert "steps" not in audit(unlabelled, scorers=["equations"]).to_json()["scorers"]["equations"]
    gold = [{**{key: row[key] for key in ("problem", "steps")}, "label": 50} for row in rows()]
    found = audit(gold, scorers=["equations"], columns={"answer": "label"}).to_json()
    assert "steps" not in found["scorers"]["equations"]
    assert any("is a verdict" in note for note in audit(rows()[1::3], scorers=["equations"]).notes)
    with pytest.raises(InputError, match="label is 3 in 3 steps"):
        audit([{**rows()[0], "label": 3}], scorers=["equations"])


@pytest.mark.slow
def test_every_labelled_step_of_processbench_is_found(data_file, data_rows):
    steps = audit(str(data_file("steps_processbench")), scorers=["equations"]).to_json()["scorers"]["equations"][
        "steps"
    ]
    labelled = sum(row["label"] + 1 or len(row["steps"]) for row in data_rows("steps_processbench"))
    assert (steps["labelled"], steps["flawed"]) == (labelled, 595)
