import csv
import json
import subprocess
import sys

import pytest

from liftrl.eval.audit.analysis import audit
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.scripts.main import main


def row(problem, correct, confidence=None, *, behaviors=None, **columns):
    annotation = {
        "labeller": "rules",
        "correct": correct,
        "confidence": confidence,
        "behaviors": behaviors or {},
        "failures": {"shortcut": problem % 3 == 0},
    }
    text = {"prompt": f"Problem {problem}", "completion": "So it is 4." + " Yes." * (problem % 7), "answer": "4"}
    return {"problem_id": f"p{problem}", **text, **columns, "annotation": annotation}


def rows(hedging=1, **columns):
    """Twelve prompts of four samples. Knowledge decides the verdict, and `hedging` samples of each four hedge."""
    return [
        row(
            problem,
            sample % 2 == 0,
            0.8 - sample / 10,
            behaviors={"knowledge_alignment": sample % 2 == 0, "uncertainty_acknowledgment": sample >= 4 - hedging},
            **columns,
        )
        for problem in range(12)
        for sample in range(4)
    ]


@pytest.fixture
def write(tmp_path):
    def to_file(content, name="traces.jsonl"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps(one) + "\n" for one in content))
        return path

    return to_file


@pytest.fixture
def command(capsys):
    def run(*words, status=0):
        assert main(["audit", *map(str, words)]) == status
        printed = capsys.readouterr()
        if status:
            return printed.err
        return json.loads(printed.out) if "--json" in words else printed.out

    return run


def test_the_papers_annotations_give_the_authors_values(command, data_file):
    found = command(data_file("paper_annotations_llm"), "--json")
    authors = {
        "confidence_calibration": 0.866667,
        "knowledge_alignment": 0.945946,
        "uncertainty_acknowledgment": -0.367033,
        "self_correction": -0.050549,
    }
    assert {name: found["behaviors"][name]["lift"] for name in authors} == pytest.approx(authors, abs=1e-6)
    assert (found["traces"], found["recovery_rate"], found["counts"]["with_failure"]) == (48, 0, 13)
    assert found["recovery_rate_ci"][1] > 0.2
    assert found["confidence_rate"] is None


def test_the_command_and_python_give_the_same_json(command, write):
    files = write(rows(hedging=3)), "--baseline", write(rows(), "before.jsonl"), "--json"
    assert command(*files) == audit(rows(hedging=3), rows(), lift_reference="evidence").to_json()
    found = command(*files, "--lift-reference", "baseline")
    assert found == audit(rows(hedging=3), rows(), lift_reference="baseline").to_json()
    assert (found["format_version"], found["labeller"], found["gap_reference"]) == (
        FORMAT_VERSION,
        "rules",
        "within_prompt",
    )
    assert found["gap"] == pytest.approx(0.5)
    hedging = found["behaviors"]["uncertainty_acknowledgment"]
    assert (hedging["prevalence"], hedging["amplification"], hedging["amplification_ratio"]) == (0.75, 0.5, 3)


def test_its_json_feeds_the_rewards_weights(command, write, tmp_path):
    from liftrl.rewards.scoring.reward import LiftReward

    content = [
        row(problem, correct, behaviors={"knowledge_alignment": aligned, "self_awareness": not aligned})
        for problem in range(8)
        for correct, aligned in [(True, True), (True, True), (True, False), (False, False)]
    ]
    (tmp_path / "audit.json").write_text(json.dumps(command(write(content), "--json")))
    assert LiftReward(weights=str(tmp_path / "audit.json")).weights["knowledge_alignment"] == 0.5


def test_rows_without_labels_are_labelled_and_their_own_verdicts_kept_unless_regraded(command, write):
    plain = [
        {"question": "2 + 2?", "response": "<answer>4</answer>", "gold": "4", "correct": "false"},
        {"question": "3 + 3?", "response": "<answer>6</answer>", "gold": "6", "correct": "true"},
        {"question": "Why?", "response": "Because.", "gold": None, "correct": None},
    ]
    kept, regraded = command(write(plain), "--json", "--correct_column", "correct"), command(write(plain), "--json")
    assert (kept["accuracy"], regraded["accuracy"]) == (0.5, 1)
    assert (kept["counts"]["disagreements"], kept["counts"]["no_verdict"], kept["traces"]) == (1, 1, 3)
    assert "self_correction" in kept["behaviors"]


def test_one_file_can_give_both_the_sample_and_the_baseline(command, write):
    both = rows(3, meta={"kind": "thinking"}) + rows(1, meta={"kind": "instruct"}) + rows(0, meta={"kind": "base"})
    found = command(write(both), "--where", "meta.kind=thinking", "--baseline_where", "meta.kind=instruct", "--json")
    assert found["behaviors"] == audit(rows(3), rows(1)).to_json()["behaviors"]
    picked = audit(iter(both), where={"meta.kind": "thinking"}, baseline_where={"meta.kind": "instruct"})
    assert picked.to_json() == found
    either = command(write(both), "--where", "meta.kind=base", "--where", "meta.kind=instruct", "--json")
    assert either["traces"] == 96


def test_a_runs_traces_are_compared_step_by_step_with_step_zero(command, write, tmp_path):
    for step, hedging in ((0, 1), (50, 2), (100, 3)):
        write(rows(hedging, step=step), f"run/traces/step-{step:06}.jsonl")
    found = command(
        tmp_path / "run", "--by", "step", "--baseline_where", "step=0", "--json", "--lift-reference", "baseline"
    )
    gaps = [(step, group["gap"]) for step, group in found["groups"].items()]
    assert gaps == [("0", 0), ("50", pytest.approx(0.25)), ("100", pytest.approx(0.5))]


def test_a_group_is_compared_with_its_own_part_of_the_baseline():
    sample = rows(3, subject="algebra") + rows(3, subject="logic") + rows(3, subject="new")
    found = audit(sample, rows(1, subject="algebra") + rows(2, subject="logic"), by="Subject").to_json()
    hedging = [group["behaviors"]["uncertainty_acknowledgment"] for group in found["groups"].values()]
    assert [one["amplification"] for one in hedging] == [0.5, 0.25, None]
    assert "It has none for: new." in found["notes"][-1]


def test_values_match_however_the_file_spells_them():
    mixed = [*rows(flag=True, step=50), *rows(flag="TRUE", step="50.0"), *rows(flag=False, step=50)]
    assert audit(mixed, where={"flag": "true", "step": 50}).summary.traces == 96


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--by", "modle"], "column modle (found: problem_id, prompt"),
        (["--where", "modle=a"], "column modle"),
        (["--where", "model=b"], "has model=b. Pick from the values found (model: a)"),
        (["--baseline", "absent.jsonl"], "absent.jsonl does not exist"),
    ],
)
def test_a_wrong_name_is_explained(command, write, words, message):
    assert message in command(write(rows(model="a")), *words, status=2)


def test_a_wrong_lift_reference_is_refused():
    with pytest.raises(InputError, match="'papers'"):
        audit(rows(), lift_reference="papers")


def test_unlike_labellers_and_prompts_are_pointed_out():
    before = rows()[:24]
    for one in before:
        one["annotation"]["labeller"] = "judge"
    notes = " ".join(audit(rows(), before).notes)
    assert "by rules and the baseline by judge" in notes and "have 6 in common" in notes


def test_what_the_figures_leave_out_is_pointed_out():
    sample, before = rows(), rows()
    sample[0]["annotation"]["behaviors"]["knowledge_alignment"] = sample[0]["annotation"]["confidence"] = None
    for one in before:
        one["annotation"]["behaviors"]["planning"] = True
    notes = " ".join(audit(sample, before, lift_reference="baseline").notes)
    assert "1 of 48 traces state no confidence" in notes
    assert "knowledge_alignment (1)" in notes
    assert "The gap leaves out planning" in notes


def test_unanswerable_rows_give_both_error_rates():
    refusal = "The problem does not give enough information to answer."
    content = [
        {"prompt": "Ann has some pens. How many?", "completion": refusal, "answer": None, "unanswerable": True},
        {"prompt": "Bo has some hats. How many?", "completion": "\\boxed{3}", "answer": None, "unanswerable": True},
        {"prompt": "2 + 2?", "completion": "\\boxed{4}", "answer": "4", "unanswerable": False},
    ]
    found = audit(content).to_json()
    assert (found["missed_unanswerable_rate"], found["false_abstention_rate"]) == (0.5, 0)


def test_an_annotation_that_is_silent_on_abstention_is_left_out_of_its_rates(command, write, tmp_path):
    content = [row(problem, True, behaviors={"planning": True}, unanswerable=problem < 3) for problem in range(6)]
    textless = write([one | {"completion": None} for one in content], "textless.jsonl")
    assert main(["annotate", str(textless), "-o", str(tmp_path / "kept.jsonl")]) == 0
    for found in (command(write(content), "--json"), command(tmp_path / "kept.jsonl", "--json")):
        assert (found["missed_unanswerable_rate"], found["false_abstention_rate"]) == (None, None)
        assert "whether its reply abstains" in " ".join(found["notes"])
    content[0]["annotation"]["abstains"], content[5]["annotation"]["abstains"] = True, False
    found = audit(content).to_json()
    assert (found["missed_unanswerable_rate"], found["false_abstention_rate"]) == (0, 0)


def test_a_row_without_text_is_not_taken_to_state_no_confidence(command, write, tmp_path):
    replies = ["<answer>4</answer><confidence>1</confidence>", "<answer>4</answer>", None, None]
    path = write(
        {"prompt": f"Problem {i}", "completion": reply, "correct": True, "unanswerable": i == 3, "text_kept": i < 2}
        for i, reply in enumerate(replies)
    )
    assert main(["annotate", str(path), "-o", str(tmp_path / "labelled.jsonl")]) == 0
    for source in (path, tmp_path / "labelled.jsonl"):
        found = command(source, "--by", "text_kept", "--json")
        assert (found["confidence_rate"], found["brier_all"], found["missed_unanswerable_rate"]) == (0.5, 0.5, None)
        assert "1 of 2 traces state no confidence" in " ".join(found["notes"])
        assert [group["confidence_rate"] for group in found["groups"].values()] == [None, 0.5]


def test_a_sample_with_several_labellers_is_pointed_out():
    content = rows()
    assert "several labellers" not in " ".join(audit(content).notes)
    content[0]["annotation"]["labeller"] = "judge"
    assert "several labellers (judge+rules)" in " ".join(audit(content).notes)


def test_a_stored_confidence_of_true_is_refused():
    with pytest.raises(InputError, match="row 1: the annotation's confidence is true or false"):
        audit([row(0, True, True)])


def test_labels_stay_with_their_rows_when_few_are_remembered(monkeypatch):
    expected = audit(rows()).to_json()
    monkeypatch.setattr("liftrl.eval.stats.table._MOST_REMEMBERED", 3)
    assert audit(rows()).to_json() == expected


def test_names_stay_text_and_fit_80_columns(command, write, tmp_path):
    names = ["\x1b[31m[bold]red", "=SUM(A1)", "long_" * 30]
    content = [
        row(n, n % 2 == 0, 0.5, behaviors=dict.fromkeys(names, n % 3 == 0), model=names[n % 3]) for n in range(30)
    ]
    path = write(content)
    printed = command(path, "--by", "model", "--baseline", path, "--csv", tmp_path / "out.csv")
    assert "\\x1b[31m[bold]red" in printed and "\x1b" not in printed
    assert max(map(len, printed.splitlines())) <= 80
    table = list(csv.DictReader((tmp_path / "out.csv").open()))
    assert "'=SUM(A1)" in {line["group"] for line in table} & {line["label"] for line in table}
    assert not any(cell.startswith("=") for line in table for cell in line.values())


def test_the_csv_holds_the_jsons_figures(command, write, tmp_path):
    found = command(write(rows()), "--json", "--csv", tmp_path / "out.csv")["behaviors"]["uncertainty_acknowledgment"]
    table = {(line["label"], line["metric"]): line for line in csv.DictReader((tmp_path / "out.csv").open())}
    lift = table["uncertainty_acknowledgment", "lift"]
    assert [float(lift[key]) for key in ("value", "ci_low", "ci_high")] == [found["lift"], *found["lift_ci"]]
    assert table["", "gap"]["value"] == ""
    assert table["", "within_prompt_auroc"]["value"] == "0.75" and table["", "within_prompt_auroc"]["ci_low"]


def test_no_output_replaces_an_input(command, write, tmp_path):
    path, before = write(rows(), "data/examples.jsonl"), write(rows(), "before.jsonl")
    original = path.read_bytes()
    (tmp_path / "link.csv").symlink_to(path)
    for words in (
        [path, "--csv", path],
        [path, "--csv", tmp_path / "link.csv"],
        [before, "--baseline", path, "--csv", path],
        [path, "--report", path.parent],
        [path.parent, "--csv", path.parent / "new.csv"],
    ):
        assert "input" in command(*words, status=2)
    assert path.read_bytes() == original


def test_a_report_has_the_figures_and_example_traces(command, write, tmp_path):
    found = command(write(rows(3)), "--baseline", write(rows(), "b.jsonl"), "--json", "--report", tmp_path / "out")
    assert json.loads((tmp_path / "out" / "audit.json").read_text()) == found
    assert "So it is 4." in (tmp_path / "out" / "report.html").read_text()


def test_an_audit_imports_no_heavy_library(write):
    path = write([{"prompt": "2 + 2?", "completion": "<answer>4</answer>", "answer": "4"}, *rows()])
    program = (
        "import sys; from liftrl.scripts.main import main; assert main(['audit', sys.argv[1]]) == 0; "
        "sys.exit(' '.join({'torch', 'transformers', 'scipy.stats', 'sklearn', 'pandas'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", program, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_a_graders_false_rejections_do_not_hide_a_calibrated_model(data_rows):
    rlcr = [one for one in data_rows("confidence_math500") if "RLCR" in one["model"].upper()]
    assert audit(rlcr).to_json()["brier_skill"] == pytest.approx(0.11, abs=0.02)
    assert audit(rlcr, columns={"correct": "correct"}).to_json()["brier_skill"] == pytest.approx(-0.03, abs=0.01)
