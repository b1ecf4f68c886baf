import json
import shutil

import pytest
from recipes import read_rows, tiny_config

from liftrl.scripts.main import main


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path / "cache"))


@pytest.mark.slow
def test_the_lab_recipe_warms_up_once_trains_and_is_never_overwritten(tmp_path, capsys, caplog):
    small = ["train", "lab", "--warmup.steps", "3", "--max_steps", "2", "--per_device_train_batch_size", "8"]
    small += ["--max_completion_length", "12", "--drift.problems", "4", "--generator.count", "8", "--report_to", "none"]
    run = tmp_path / "run"
    assert main([*small, "--output_dir", str(run)]) == 0
    assert "Brier skill" in capsys.readouterr().out
    assert [row["step"] for row in read_rows(run / "drift.jsonl")] == [0, 2]
    assert (run / "report.html").exists()
    assert (run / "final" / "model.safetensors").exists()

    assert "cached" not in caplog.text
    assert main([*small, "--output_dir", str(tmp_path / "other"), "--seed", "5"]) == 0
    assert "cached" in caplog.text
    assert (run / "traces/step-000000.jsonl").read_bytes() == (tmp_path / "other/traces/step-000000.jsonl").read_bytes()

    before = (run / "drift.jsonl").stat().st_mtime_ns
    assert main([*small, "--output_dir", str(run)]) == 2
    assert "finished run" in capsys.readouterr().err
    assert (run / "drift.jsonl").stat().st_mtime_ns == before


@pytest.mark.slow
def test_a_warmed_up_lora_run_can_be_tracked_after_it_is_moved_and_the_cache_is_gone(tmp_path):
    config = tiny_config(tmp_path / "run", use_peft=True, lora_target_modules="all-linear", warmup={"steps": 2})
    assert main(["train", config]) == 0
    shutil.rmtree(tmp_path / "cache")
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert (moved / "final" / "adapter_config.json").exists()
    assert main(["track", str(moved), "--samples", "1", "--max_tokens", "8"]) == 0
    assert [row["step"] for row in read_rows(next(moved.glob("track/*/drift.jsonl")))] == [0, 2]


@pytest.mark.slow
def test_the_completions_table_holds_the_breakdown_and_audits_as_first_passes(tmp_path, capsys):
    assert main(["train", tiny_config(tmp_path / "run", reconsider={"mode": "always", "max_tokens": 20})]) == 0
    assert main(["annotate", str(tmp_path / "run/completions"), "-o", str(tmp_path / "labelled.jsonl")]) == 0
    rows = read_rows(tmp_path / "labelled.jsonl")
    assert len(rows) == 16
    assert [row["annotation"]["confidence"] for row in rows] == [row["confidence"] for row in rows]
    assert all(row["term/calibration"] is not None and row["second_pass_reward"] is not None for row in rows)
    logged = read_rows(tmp_path / "run/train_log.jsonl")[0]
    assert logged["reconsider/gate_rate"] == 1
    assert {"reconsider/wrong_to_right", "reconsider/right_to_wrong", "lift/weight/knowledge_alignment"} <= set(logged)


@pytest.mark.parametrize(
    ("content", "words", "message"),
    [
        ("question,points\nWhy?,1\n", [], "no answer column"),
        ("question,answer\n", [], "no rows"),
        ("question,answer\nOne?,1\nTwo?,2\n", [], "a batch takes 2"),
        ("question,answer\nOne?,\nTwo?,\n", [], "No gold answer"),
        ("question,answer\nOne?,1\n", ["--per_device_train_batch_size", "6"], "does not divide"),
        ("question,answer\n" + "".join(f"Is it {n}?,{n}\n" for n in range(9)), [], "cannot be loaded"),
    ],
)
def test_bad_input_gets_one_message_before_a_model_loads_or_a_folder_is_made(tmp_path, capsys, content, words, message):
    (tmp_path / "train.csv").write_text(content)
    config = tiny_config(tmp_path / "run", model_name_or_path=str(tmp_path), dataset_name=str(tmp_path / "train.csv"))
    assert main(["train", config, *words]) == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run").exists()


def test_a_text_only_model_given_images_is_refused_by_row(tmp_path, capsys):
    assert main(["train", tiny_config(tmp_path / "run", dataset_name="generated:pictures")]) == 2
    assert "'picture-0-" in capsys.readouterr().err


def test_a_folder_of_other_work_is_left_alone(tmp_path, capsys):
    (tmp_path / "run" / "checkpoint-5").mkdir(parents=True)
    assert main(["train", tiny_config(tmp_path / "run")]) == 2
    assert "other work (checkpoint-5)" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {
            "dataset_name": "generated:rush_hour",
            "generator": {"count": 6, "difficulty": "easy"},
            "reward": {"partial_credit": 0.1},
        },
        {"generator": {"count": 8, "unanswerable": 0.5}},
        {"dataset_name": "clues.jsonl"},
    ],
    ids=["rush_hour", "unanswerable", "crossword"],
)
def test_each_kind_of_problem_goes_through_train_track_and_audit(tmp_path, monkeypatch, capsys, settings):
    monkeypatch.chdir(tmp_path)
    clues = [
        {"clue": f"{word[::-1]} sent back (4)", "answer": word, "enumeration": "4"}
        for word in ("STAR", "LIVE", "PART", "WOLF")
    ]
    (tmp_path / "clues.jsonl").write_text("\n".join(map(json.dumps, clues)))
    assert main(["train", tiny_config(tmp_path / "run", max_steps=1, max_completion_length=8, **settings)]) == 0
    assert read_rows(tmp_path / "run/train_log.jsonl")[0]["lift/unreadable_gold_rate"] == 0
    assert main(["track", "run", "--samples", "1", "--max_tokens", "8"]) == 0
    capsys.readouterr()
    assert main(["audit", "run/traces/step-000001.jsonl", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["traces"] == 2 * len(read_rows(tmp_path / "run/held_out.jsonl"))
