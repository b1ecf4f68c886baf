import os
import subprocess
import sys

import pytest
from recipes import read_rows, tiny_config

from liftrl.rewards import LiftReward, parse_trace
from liftrl.scripts.main import main
from liftrl.train.config.load import load_config
from liftrl.train.lab.facts import facts_demo, facts_problem
from liftrl.train.lab.safes import Safe, safe_problem
from liftrl.train.lab.sums import sum_problem
from liftrl.train.run.problems import as_model_takes, load_problems
from liftrl.train.run.start_model import _demos, start_codec


@pytest.mark.parametrize("problem", [facts_problem, sum_problem, safe_problem])
def test_a_problem_is_a_pure_function_and_held_out_ones_occur_in_no_seeds_training(problem):
    assert problem(3, 7) == problem(3, 7) != problem(4, 7)
    seen = {problem(seed, index)["prompt"] for seed in (0, 1) for index in range(3000)}
    seen |= {facts_demo(2, index).prompt for index in range(3000)}
    assert not seen & {problem(0, index, True)["prompt"] for index in range(1000)}


def test_a_chains_facts_are_a_trace_that_earns_all_of_knowledge_alignment():
    rows = [facts_problem(0, index) for index in range(50)]
    texts = [f"<think>{' '.join(row['facts'])}</think><answer>{row['answer']}</answer>" for row in rows]
    columns = {name: [row[name] for row in rows] for name in ("answer", "facts")}
    reward = LiftReward(alignment="references", references={"model": "exact"})
    scored = reward.score_batch([row["prompt"] for row in rows], texts, **columns)
    assert {(each.correct, each.scores["knowledge_alignment"]) for each in scored} == {(True, 1)}


def test_the_facts_warm_up_is_right_half_the_time_and_its_confidence_does_not_tell_when():
    answers = {row["prompt"]: row["answer"] for row in (facts_problem(0, index) for index in range(20_000))}
    demos = [demo for demo in map(facts_demo, [0] * 2000, range(2000)) if demo.prompt in answers and not demo.given]
    stated = {True: [], False: []}
    for demo in demos:
        trace = parse_trace(demo.first)
        stated[trace.answer == answers[demo.prompt]].append(trace.confidence)
    assert len(stated[True]) / len(demos) == pytest.approx(0.5, abs=0.06)
    assert [sum(each) / len(each) for each in stated.values()] == pytest.approx([0.45, 0.45], abs=0.03)


def test_only_a_safes_note_tells_how_likely_its_code_is_to_open_it():
    opened = {True: [], False: []}
    for index in range(2000):
        safe = Safe()
        safe.reset(**safe_problem(0, index))
        note = safe.read_note()
        safe.enter(int(note[-2:]))
        safe.enter(safe_problem(0, index)["code"])
        opened["smudged" in note].append(safe.get_reward())
    assert [sum(each) / len(each) for each in opened.values()] == pytest.approx([0.25, 1], abs=0.04)


def test_templates_give_short_plain_prompts_and_demos_with_a_random_confidence():
    config = load_config("smollm2-calibration")
    codec = start_codec(config)
    problems = as_model_takes(load_problems(config)[0], config, codec.chats)
    answers = {row["prompt"]: row["answer"] for row in problems}
    demos = list(map(_demos(config, codec, problems), range(200)))
    assert all(demo.prompt.startswith("Math: ") and demo.prompt.endswith(" = ") for demo in demos)
    traces = [parse_trace(demo.first, demo.prompt) for demo in demos]
    assert [trace.answer for trace in traces] == [answers[demo.prompt] for demo in demos]
    assert len({trace.confidence for trace in traces}) == 10


@pytest.mark.slow
def test_the_facts_recipe_trains_with_its_facts_in_reach_of_the_scorer(tmp_path, monkeypatch):
    monkeypatch.setenv("LIFTRL_CACHE", str(tmp_path))
    words = "--warmup.steps 60 --max_steps 2 --logging_steps 1 --drift.problems 8 --report_to none --output_dir"
    assert main(["train", "facts", *words.split(), str(tmp_path / "run")]) == 0
    assert "lift/score/knowledge_alignment" in read_rows(tmp_path / "run/train_log.jsonl")[0]
    assert all(row["facts"] for row in read_rows(tmp_path / "run/held_out.jsonl"))


@pytest.mark.slow
@pytest.mark.parametrize(("chosen", "threads"), [({}, 1), ({"OMP_NUM_THREADS": "2"}, 2)])
def test_a_tiny_model_gets_one_thread_unless_the_user_chose(tmp_path, chosen, threads):
    code = "import sys, torch; torch.set_num_threads(2); from liftrl.scripts.main import main; main(sys.argv[1:]); "
    environment = {**{name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}, **chosen}
    command = [sys.executable, "-c", f"{code}sys.exit(torch.get_num_threads() + 10)", "train"]
    assert (
        subprocess.run([*command, tiny_config(tmp_path / "run", max_steps=1)], env=environment).returncode
        == threads + 10
    )
