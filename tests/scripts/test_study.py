"""`liftrl study`: resuming, second passes that give nothing, and grading by a function."""

import json
import shutil

import pytest
from tiny import tiny_model_dir, tiny_problems

from liftrl.eval.runs.evaluation import Sampling
from liftrl.eval.study import run as study_run
from liftrl.eval.study.passes import Design, GradedPass, StudiedSample
from liftrl.eval.study.result import study_result
from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.stored_files import read_stored, read_stored_rows
from liftrl.scripts.main import main

PROBLEMS = [{**row, "problem_id": f"p{n}", "wanted": n % 2} for n, row in enumerate(tiny_problems(6, held_out=True))]
VERIFIER = "def as_wanted(completions, wanted, **_):\n    return [0.5 * each for each in wanted]\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("liftrl.rewards.base.plugins._loaded", {})
    shutil.copytree(tiny_model_dir(), "model")
    write_jsonl("problems.jsonl", PROBLEMS)
    (tmp_path / "own.py").write_text(VERIFIER)
    return tmp_path


def study(*words, to="study"):
    flags = (
        "--dataset_name problems.jsonl --system_prompt none --samples 2 --max_tokens 48 --cues verify --batch_size 4"
    )
    return main(["study", "model", *flags.split(), "--output_dir", to, *words])


def interrupted(*words):
    """A study that is stopped in its second batch."""
    sample = study_run.sample_passes

    def once(problems, start, *rest):
        if start:
            raise KeyboardInterrupt
        return sample(problems, start, *rest)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(study_run, "sample_passes", once)
        assert study(*words) == 130


@pytest.mark.slow
def test_a_resumed_study_is_the_unbroken_one_and_a_log_shows_its_progress(folder, capsys):
    assert study(to="whole") == 0
    assert [line for line in capsys.readouterr().err.splitlines() if "Studied" in line] == [
        f"Studied {done} of 6 problems." for done in (2, 4, 6)
    ]
    interrupted()
    with (folder / "study" / study_run.PARTIAL_FILE).open("a") as torn:
        torn.write('{"samples": [{"entr')
    capsys.readouterr()
    assert study() == 0
    log = capsys.readouterr().err
    assert "Resuming after 2 of 6" in log and "Studied 2 " not in log
    for name in ("study.json", "study_traces.jsonl"):
        assert (folder / "study" / name).read_bytes() == (folder / "whole" / name).read_bytes()
    assert not (folder / "study" / study_run.PARTIAL_FILE).exists()


@pytest.mark.slow
def test_a_resume_after_an_edit_is_refused_and_loses_nothing(folder, capsys):
    graded = ["--plugin", "own.py", "--correctness", "as_wanted"]
    interrupted(*graded)
    kept = (partial := folder / "study" / study_run.PARTIAL_FILE).read_bytes()
    for name, old, new, named in [
        ("problems.jsonl", "What is", "Tell me", "problems"),
        ("problems.jsonl", '"wanted":1', '"wanted":0', "columns"),
        ("model/chat_template.jinja", "{{ message.content }}", "{{ message.content }}!", "chat_template"),
        ("model/config.json", '"rope_theta": 10000.0', '"rope_theta": 500.0', "model_config"),
        ("own.py", "0.5", "1.0", "correctness_code"),
    ]:
        text = (folder / name).read_text()
        (folder / name).write_text(text.replace(old, new))
        assert study(*graded) == 2 and named in capsys.readouterr().err.partition("other settings")[2]
        (folder / name).write_text(text)
    for flag, value in {"top_p": "0.5", "seed": "1", "cues": "Again.", "second_max_tokens": "9"}.items():
        assert study(*graded, f"--{flag}", value) == 2 and "other settings" in capsys.readouterr().err
    assert partial.read_bytes() == kept
    assert study(*graded, "--seed", "1", "--overwrite") == 0 and "Resuming" not in capsys.readouterr().err


def test_a_function_grades_problems_that_have_no_gold_answer(folder):
    write_jsonl("problems.jsonl", [{"prompt": row["prompt"], "wanted": row["wanted"]} for row in PROBLEMS])
    assert study("--plugin", "own.py", "--correctness", "as_wanted", "--right_at", "0.5") == 0
    assert [row["correct"] for row in read_stored_rows("study/study_traces.jsonl")] == [False, False, True, True] * 3
    assert read_stored("study/study.json")["accuracy"] == 0.5


def test_a_second_pass_that_would_not_fit_does_not_end_the_study(folder):
    config = json.loads((folder / "model/config.json").read_text())
    (folder / "model/config.json").write_text(json.dumps(config | {"max_position_embeddings": 80}))
    assert study("--cues", "x" * 80) == 0
    result = read_stored("study/study.json")
    assert any("12 of 12 second passes" in text and "no room" in text for text in result["warnings"])
    assert {(row["gain"], row["extra_tokens"]) for row in result["policies"] if row["cue"]} == {(0, 0)}


def test_the_first_answer_stands_unless_a_second_pass_gives_one():
    right, wrong, silent = (
        GradedPass("", True, 9, True, True),
        GradedPass("", False, 9, True, True),
        GradedPass("", False, 9),
    )
    ungraded = GradedPass("", None, 9, True, True)
    pairs = [(right, silent), (right, wrong), (wrong, right), (wrong, silent), (right, GradedPass()), (right, ungraded)]
    pairs += [(ungraded, right), (wrong, right)]  # This problem is left out.
    samples = [StudiedSample(n, first, [second]) for n, (first, second) in enumerate(pairs)]
    result = study_result(samples, Design(Sampling(2, 1.0, 9, 0), ["verify"], ["continue"], "both", 9))
    always = result["policies"][-1]
    figures = [always[key] for key in ("accuracy", "wrong_to_right", "right_to_wrong", "extra_tokens")]
    assert figures == pytest.approx([4 / 6, 1 / 6, 1 / 6, 45 / 6])
    assert result["problems"] == 3 and "1 of 4 problems are left out" in result["warnings"][0]
