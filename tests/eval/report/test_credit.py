import html
import json
import re
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scripted import PROBLEM, attempt, scripted
from simulated_runs import write_run
from wandb_file import read_history, read_records, wandb_files

from liftrl.eval.report import log_report, write_report
from liftrl.eval.report.credit import MOST_ROLLOUTS, MOST_STEPS, choose_groups

MARKUP = '<script>alert("hi")</script> {{ 7 * 7 }} \x1b[31m'


def rollout(prompt, correct, advantage, credits=(0.0,), text="A step."):
    steps = [{"pass": 1, "text": text, "values": {"mine": 0.5 + credit}, "credit": credit} for credit in credits]
    return {
        "prompt": prompt,
        "completion": text,
        "answer": text,
        "correct": correct,
        "confidence": None,
        "term/outcome": float(correct),
        "advantage": advantage,
        "credit/first_pass": advantage,
        "credit/second_pass": None,
        "credit/steps": json.dumps(steps),
    }


def group(prompt, mixed=True, credit=0.1, **options):
    return [
        rollout(prompt, not mixed, -0.5 * mixed, [-credit], **options),
        rollout(prompt, True, 0.5 * mixed, [credit], **options),
    ]


def write_table(folder, step, rows):
    (folder / "completions").mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.Table.from_pylist(rows), folder / f"completions/completions_{step:05d}.parquet")


def test_the_page_shows_the_credit_that_a_real_trainer_gave(tmp_path):
    from tiny import tiny_trainer

    from liftrl.rewards import LiftReward
    from liftrl.train import LiftGRPOTrainer

    def sound(batch):
        return [[None if "sure" in step else float("84" in step) for step in item.steps] for item in batch]

    script = [
        (attempt(1, 0.7, "12*7=80. I am not sure."), attempt(89, 0.6, "12*7=84.")),
        (attempt(89, 0.9, "12*7=84."), None),
        (attempt(1, 0.2, "12*7=70."), None),
        (attempt(89, None, "12*7=84."), None),
    ]
    args = {"max_steps": 1, "per_device_train_batch_size": 4, "log_completions": True, "num_completions_to_print": 0}
    reward = LiftReward(paid=[], scorers={"sound": sound}, weights={"sound": 1})
    tiny_trainer(tmp_path, LiftGRPOTrainer, args, [PROBLEM], reward_funcs=reward, rollout_func=scripted(script)).train()

    page = write_report(tmp_path).read_text()
    articles = [" ".join(re.sub("<[^>]*>", " ", part).split()) for part in page.split("<article>")[1:]]
    assert "no held-out evaluation" in page and PROBLEM["prompt"] in page
    assert [article.split()[0] for article in articles] == ["right", "right", "wrong", "wrong"]
    # Three of the five checked steps are sound, β is 0.3, and a lone step of 8 tokens gets 6/8 of its lead.
    assert "task advantage +0.650" in articles[0] and "1.000 outcome" in articles[0]
    assert "1 12*7=84. sound 1.00 +0.090" in articles[0]
    assert "confidence 70% · task advantage -0.650 · second pass +1.300" in articles[2]
    assert "1 12*7=80. sound 0.00 -0.135 2 I am not sure. unchecked 0 second pass, 1 12*7=84." in articles[2]
    assert (page.count("rgba(10, 160, 110, 0.26)"), page.count("rgba(225, 80, 30, 0.35)")) == (3, 2)


@pytest.mark.parametrize(("confidence", "warned"), [(None, True), (0.5, False)])
def test_the_page_repeats_the_warnings_of_the_rewards_first_steps(tmp_path, confidence, warned):
    from tiny import tiny_trainer

    from liftrl.rewards import LiftReward
    from liftrl.train import LiftGRPOTrainer

    script = [(attempt(answer, confidence), None) for answer in (89, 1)] * 4
    args = {"per_device_train_batch_size": 8, "num_generations": 2, "save_strategy": "steps"}
    args |= {"log_completions": True, "num_completions_to_print": 0}
    for steps, checkpoint in ((3, None), (4, str(tmp_path / "checkpoint-3"))):  # One more step is too few to warn anew.
        pieces = {"reward_funcs": LiftReward(beta=0), "rollout_func": scripted(script)}
        trainer = tiny_trainer(tmp_path, LiftGRPOTrainer, args | {"max_steps": steps}, [PROBLEM] * 4, **pieces)
        trainer.train(resume_from_checkpoint=checkpoint)
    assert (tmp_path / "checkpoint-4").is_dir()
    (tmp_path / "checkpoint-9").mkdir()  # As a run that is saving leaves it.

    page = write_report(tmp_path).read_text()
    assert page.count("the reward warned") == warned
    assert bool(re.search("At step 1, the reward warned: .* no rollout has stated a confidence", page)) == warned


def test_a_term_that_pays_no_rollout_of_a_group_is_left_out(tmp_path):
    rows = [
        rollout("2+2?", False, 0.0) | {"term/self_awareness": 0.0, "term/calibration": calibration}
        for calibration in (0.75, 0.0)
    ]
    write_table(tmp_path, 1, rows)
    (found,), _ = choose_groups(tmp_path)
    assert [one.terms for one in found.rollouts] == [{"outcome": 0, "calibration": paid} for paid in (0.75, 0)]


def test_a_telling_group_is_taken_from_each_end_of_the_run(tmp_path):
    dull = [*group("tied", mixed=False), *group("no credit", credit=1e-17)]
    for step, rows in {
        1: dull,
        2: dull + group("early"),
        3: group("middle"),
        99999: group("late"),
        100000: dull,
    }.items():
        write_table(tmp_path, step, rows)
    groups, _ = choose_groups(tmp_path)
    assert [(one.step, one.prompt) for one in groups] == [(2, "early"), (99999, "late")]
    assert [one.verdict for one in groups[0].rollouts] == ["right", "wrong"]


def test_neighbouring_groups_of_one_prompt_are_kept_apart(tmp_path):
    write_table(tmp_path, 1, group("same", mixed=False) + group("same"))
    (tmp_path / "run.json").write_text(json.dumps({"config": {"num_generations": 2}}))
    assert [one.task_advantage for one in choose_groups(tmp_path)[0][0].rollouts] == [0.5, -0.5]


def test_a_large_group_keeps_its_extremes(tmp_path):
    write_table(tmp_path, 1, [rollout("long", True, n, [0.0] * 500 + [-0.2]) for n in range(64)])
    (found,), _ = choose_groups(tmp_path)
    first, last = found.rollouts[0], found.rollouts[-1]
    assert (len(found.rollouts), first.task_advantage, last.task_advantage) == (MOST_ROLLOUTS, 63, 0)
    assert (first.steps[-1].number, first.steps[-1].credit, first.steps_left_out) == (501, -0.2, 501 - MOST_STEPS)


def test_old_and_damaged_tables_leave_the_rest_of_the_report(tmp_path):
    run = write_run(tmp_path / "run", 0, problems=8, steps=(0,))
    write_table(run, 1, [{"prompt": "2+2?", "completion": "4", "advantage": 0.0}])
    (run / "completions/completions_00002.parquet").write_bytes(b"PAR1")
    page = write_report(run).read_text()
    assert "Credit by step" not in page and "completions_00002.parquet cannot be read" in page


def test_a_models_text_stays_text_in_the_page_and_in_wandb(tmp_path, monkeypatch):
    import wandb

    for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
        monkeypatch.setenv(name, str(tmp_path / "store"))
    write_table(tmp_path / "run", 7, group(MARKUP, text=MARKUP))
    with wandb.init(dir=tmp_path, mode="offline"):
        log_report(tmp_path / "run")

    (path,) = wandb_files(tmp_path)
    assert [row["report/credit.nrows"] for row in read_history(path)] == [2]
    entries = [entry for record in read_records(path) for entry in record.artifact.manifest.contents]
    files = {entry.path: Path(entry.local_path).read_text() for entry in entries}
    table = json.loads(files["report/credit.table.json"])
    rows = [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]
    assert [(row["step"], row["correct"], row["task_advantage"]) for row in rows] == [(7, True, 0.5), (7, False, -0.5)]
    best, worst = (files[row["steps"]["path"]] for row in rows)
    assert "+0.100" in best and "mine 0.60" in best and "rgba(10," in best and "rgba(225," in worst
    for document in (best, write_report(tmp_path / "run").read_text()):
        assert "<script" not in document and "\x1b" not in document
        assert MARKUP.replace("\x1b", r"\x1b") in html.unescape(document)
