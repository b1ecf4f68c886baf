"""Run folders of a simulated model, written by the real drift log."""

import numpy as np

from liftrl.eval.drift.log import DriftLog
from liftrl.eval.runs.files import EvaluatedSample
from liftrl.rewards.base.atomic import write_json, write_jsonl
from liftrl.rewards.records import Annotation, Labels, Span

COMPLETION = "<think>Plan: add. Maybe 2+2=4.</think> <answer>4</answer>"


def traces(step, seed, *, skill=0.0, honest=False, hedging=0.3, stated=1.0, false_steps=0.1, problems=40, first=0):
    """`skill` raises accuracy, an `honest` model states its true chance, and `stated` is how often it states any."""
    random = np.random.default_rng([seed, step])
    rows = []
    for problem in range(first, first + problems):
        chance = float(np.clip((0.05, 0.3, 0.7, 0.95)[problem % 4] + skill, 0, 1))
        for sample in range(4):
            correct = bool(random.random() < chance)
            confidence = round(chance if honest else random.random(), 1) if random.random() < stated else None
            behaviors = {
                "knowledge_alignment": bool(random.random() < (0.8 if correct else 0.2)),
                "uncertainty_acknowledgment": bool(random.random() < hedging),
                "planning": bool(random.random() < 0.5),
                "self_awareness": None,
            }
            evidence = Span("planning", 7, 17), Span("uncertainty_acknowledgment", 18, 30)
            spans = tuple(span for span in evidence if behaviors[span.label])
            failures = {"logical_failure": bool(random.random() < false_steps)}
            labels = Labels("rules", behaviors, failures, spans, shift=bool(random.random() < 0.2))
            annotation = Annotation(correct, "4" if correct else "5", confidence, labels)
            reward = {"outcome": float(correct), "calibration": 0.25, "total": correct + 0.25}
            row = (step, f"p{problem}", sample, 1.0, f"Problem {problem}", COMPLETION, "4", False, random.random(), 20)
            rows.append(EvaluatedSample(*row, annotation, reward))
    return rows


def write_evaluations(directory, evaluations, lift_reference="baseline"):
    log = DriftLog({"lift_reference": lift_reference, "labeller": "rules"})
    for rows in evaluations:
        log.add(rows)
    log.save(directory)
    return directory


def write_run(directory, seed, *, noise=0, steps=(0, 100), status="finished", problems=40, first=0, **model):
    """Every run starts from the same samples. Runs with another `noise` draw other samples afterwards."""
    where = {"problems": problems, "first": first}
    later = [traces(step, 1 + seed + 1000 * noise, **where, **model) for step in steps[1:]]
    write_evaluations(directory, [traces(steps[0], 0, **where), *later])
    write_json(directory / "run.json", {"format_version": 1, "status": status, "config": {"seed": seed}})
    log = {"reconsider/gate_rate": 0.2, "reconsider/wrong_to_right": 0.25, "reconsider/right_to_wrong": 0.1}
    write_jsonl(directory / "train_log.jsonl", [{"step": step, "num_tokens": 50 * step, **log} for step in steps[1:]])
    return directory
