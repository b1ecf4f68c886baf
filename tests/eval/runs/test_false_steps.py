from types import SimpleNamespace

import pytest
from tiny import tiny_model_dir

from liftrl.eval.drift.log import DriftLog
from liftrl.eval.runs.evaluation import Sampling, evaluate, gradable_problems
from liftrl.eval.runs.false_steps import step_checker
from liftrl.eval.runs.files import read_traces
from liftrl.rewards import LiftReward, RuleLabeller
from liftrl.train.sampling.models import load_codec


@pytest.mark.parametrize("variant", ["lift", "outcome", "brier"])
def test_drift_finds_false_steps_by_the_runs_scorer_whether_or_not_it_is_paid(variant, tmp_path):
    codec = load_codec(str(tiny_model_dir()), None, None, None)
    replies = [("Ben", 1), ("Ben", 1), ("Ben", 1), ("Cy", 1), ("Cy", 2)]
    texts = [f"<think>Ada's boss is {boss}.</think><answer>{answer}</answer>" for boss, answer in replies]
    samples = [SimpleNamespace(ids=codec.tokens(text), entropies=[]) for text in texts]
    sampler = SimpleNamespace(sample=lambda *_, **__: samples)
    problems = gradable_problems([{"problem_id": 0, "prompt": "1?", "answer": "1", "facts": ["Ada's boss is Ben."]}])
    reward = LiftReward(variant=variant, alignment="references", references={"model": "exact"})
    checker = step_checker(vars(reward.config))
    traces = evaluate(problems, sampler, codec, Sampling(5, 1, 64, 0), RuleLabeller(), 0, reward, checker)
    log = DriftLog({"lift_reference": "baseline"})
    row, _ = log.add(traces)
    assert (row["false_step_rate"], row["false_steps_by"]) == (0.25, 'references:{"model": "exact"}')
    log.save(tmp_path)
    assert read_traces(tmp_path, 0) == traces
