import pytest
from PIL import Image
from trace_files import paper_row

from liftrl.rewards import annotate, workers
from liftrl.rewards.annotate import Counts, annotate_rows
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.traces import read_traces
from liftrl.rewards.records import Labels, Verdict
from liftrl.rewards.rules import RuleLabeller


def row(said, answer, correct=None, **columns):
    return {"prompt": "2 + 2?", "completion": f"Answer: {said}", "answer": answer, "correct": correct, **columns}


def verdicts(rows, labeller=None, **options):
    counts = Counts()
    annotated = annotate_rows(read_traces(rows), labeller or RuleLabeller(), counts=counts, **options)
    return [annotation.correct for _, annotation in annotated], counts


def test_changing_the_gold_answer_changes_no_behaviour():
    text = "<think>2 + 2 = 4. I am not sure.</think><answer>4</answer><confidence>0.9</confidence>"
    rows = read_traces([{"prompt": "2 + 2?", "completion": text, "answer": gold} for gold in "45"])
    (_, right), (_, wrong) = annotate_rows(rows, RuleLabeller())
    assert (right.correct, wrong.correct, right.answer, right.confidence) == (True, False, "4", 0.9)
    assert right.labels.behaviors == wrong.labels.behaviors


def test_a_proved_equality_beats_a_files_wrong_and_only_regrading_beats_its_right():
    rows = [row(4, 4, False), row(5, 4, True), row(5, None, True)]
    for regrade, expected, overruled in ((False, [True, True, True], 1), (True, [True, False, True], 0)):
        correct, counts = verdicts(rows, regrade=regrade)
        assert (correct, counts.disagreements, counts.compared, counts.overruled) == (expected, 2, 2, overruled)
        assert "2 of 2 rows where the file's verdict" in " ".join(counts.notes())


def test_a_verdict_in_a_named_column_or_a_stored_annotation_stands():
    stored = {"labeller": "rules", "correct": False, "behaviors": {"planning": True}}
    for rows in (
        read_traces([row(4, 4, False)], columns={"correct": "correct"}),
        read_traces([row(4, 4) | {"annotation": stored}]),
    ):
        assert [annotation.correct for _, annotation in annotate_rows(rows, RuleLabeller())] == [False]


@pytest.mark.parametrize("regrade", [False, True])
def test_a_programs_verdict_is_the_files_or_unknown(regrade, caplog):
    program = "def double(n):\n    return 2 * n"
    rows = [row(program, program, False), row("def double(n): return n + n", program, True), row(program, program)]
    correct, counts = verdicts(rows, regrade=regrade)
    assert (correct, counts.programs, caplog.text) == ([False, True, None], 3, "")


def test_the_verdict_of_a_runs_correctness_function_is_never_regraded_as_text():
    stored = {
        "format_version": 3,
        "finished": True,
        "annotation": {"labeller": "rules", "correct": False, "behaviors": {}},
    }
    assert verdicts([row(4, 4) | stored], regrade=True, relabel=True)[0] == [False]


def test_a_row_without_a_verdict_is_graded_if_it_can_be_and_is_never_taken_as_wrong():
    rows = [row(4, 4, True), row(5, 4), row(4, None), row(4, "\\boxed{"), row(4, 4, completion=None)]
    correct, counts = verdicts(rows)
    assert correct == [True, False, None, None, None]
    assert (counts.rows, counts.graded, counts.no_verdict, counts.unreadable_gold, counts.no_text) == (5, 1, 3, 1, 1)
    assert counts.places["unreadable_gold"] == ["the data set, row 4"]


@pytest.mark.parametrize(("said", "was_right", "lucky"), [(5, True, False), (4, False, None), (4, True, True)])
def test_a_stored_lucky_guess_lasts_only_as_long_as_its_verdict(said, was_right, lucky):
    stored = {"correct": was_right, "behaviors": {}, "failures": {"lucky_guess": was_right}}
    ((_, regraded),) = annotate_rows(read_traces([row(said, 4, annotation=stored)]), RuleLabeller(), regrade=True)
    assert regraded.labels.failures["lucky_guess"] is lucky


def test_an_empty_reply_is_wrong():
    assert verdicts([row(4, 4, completion="")])[0] == [False]


def test_a_task_column_that_names_a_benchmark_does_not_stop_the_run():
    correct, counts = verdicts([row(4, 4, task="gsm8k"), row(4, 4, task="math")])
    assert (correct, counts.unknown_task) == ([True, True], 1)


def test_stored_annotations_are_taken_as_they_are_and_keep_their_place_in_order():
    stored = {"correct": False, "behaviors": {"planning": True}, "labeller": "mine"}
    rows = [paper_row(True), row(5, 4), row(4, 4, annotation=stored), paper_row(None)]

    def run(**options):
        annotated = annotate_rows(read_traces(rows), RuleLabeller(), **options)
        return [(annotation.labels.labeller[:5], annotation.correct) for _, annotation in annotated]

    assert run() == [("paper", True), ("rules", False), ("mine", False), ("paper", None)]
    assert run(regrade=True) == [("paper", True), ("rules", False), ("mine", True), ("paper", None)]
    assert run(relabel=True) == [("paper", True), ("rules", False), ("rules", True), ("paper", None)]


def test_images_reach_a_labeller_that_can_see_and_are_not_opened_for_the_rules():
    class Sighted:
        name = "sighted"

        def label(self, traces, correct=None, images=None):
            return [Labels(self.name, grounding={"seen": len(each) == 1}) for each in images]

    rows = [row(4, 4), row(4, 4, image=Image.new("RGB", (2, 2)))]
    assert [each.labels.grounding["seen"] for _, each in annotate_rows(read_traces(rows), Sighted())] == [False, True]
    assert verdicts([row(4, 4, image="gone.png")])[0] == [True]
    with pytest.raises(InputError, match=r"row 1: image gone\.png cannot be read"):
        verdicts([row(4, 4, image="gone.png")], Sighted())


def test_time_outs_and_failed_labels_are_counted(monkeypatch):
    class Down:
        name = "down"

        def label(self, traces, correct=None, images=None):
            return [Labels(self.name, {"planning": None}) for _ in traces]

    monkeypatch.setattr(annotate, "grade", lambda attempts: [Verdict(False, timed_out=True)])
    _, counts = verdicts([row(4, 4, True)], Down())
    assert (counts.timeouts, counts.failed_labels, counts.disagreements) == (1, 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize("count", [1, 2])
def test_rows_are_read_no_further_ahead_than_a_few_batches(count):
    source = iter([row(4, 4)] * 5000)
    annotated = annotate_rows(read_traces(source), RuleLabeller(), workers=count)
    assert next(annotated)[1].correct is True
    annotated.close()
    assert len(list(source)) > 4000


def test_a_behaviour_that_workers_would_not_know_is_refused(monkeypatch):
    monkeypatch.setattr(workers, "behavior_names", lambda: ["only_here"])
    with pytest.raises(InputError, match="do not know only_here"):
        verdicts([row(4, 4)], workers=2)


def test_the_papers_sample_gives_its_authors_lift(data_file):
    annotations = [each for _, each in annotate_rows(read_traces(data_file("paper_annotations_llm")), RuleLabeller())]

    def accuracy(present):
        correct = [each.correct for each in annotations if each.labels.behaviors["knowledge_alignment"] is present]
        return sum(correct) / len(correct)

    assert accuracy(True) - accuracy(False) == pytest.approx(0.945946, abs=1e-6)


def test_traces_that_are_empty_or_only_an_answer_are_reported():
    bare = ["4", "B", "\\frac{1}{2}", "The answer is \\boxed{4}.", "<answer>4</answer><confidence>0.9</confidence>"]
    worked = ["2 + 2 = 4. Answer: 4", "<think>Add.</think>\\boxed{4}", "I do not know how."]
    _, counts = verdicts([row(4, 4, completion=text) for text in ("", " \n", *bare, *worked)])
    assert (counts.empty, counts.only_answer) == (2, len(bare))
    assert sum("--completion_column" in note for note in counts.notes()) == 2


def test_an_answer_picked_out_of_prose_overrules_no_verdict(data_rows):
    rows = data_rows("groups_prose_facts")
    hedged = [rows[line - 1] for line in (100, 151, 279, 310)]
    assert verdicts(hedged)[0] == [False] * 4


def test_a_sheets_comma_counts_as_a_decimal_mark_and_as_a_list(tmp_path):
    rows = (f'A?,"3,75",<answer>{said}</answer>' for said in ("3.75", "3.7"))
    (tmp_path / "rows.csv").write_text("\n".join(["question,answer,response", *rows]))
    assert verdicts(tmp_path / "rows.csv")[0] == [True, False]
