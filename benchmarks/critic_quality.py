"""How well the critic finds wrong steps.

    python benchmarks/critic_quality.py $DATA solution group lucky long prose

`solution` and `group` show it a worked solution or a right sample of ProcessBench. `lucky` sets flawed solutions that
end rightly beside sound ones, `long` reads Thought Anchors' long traces, and `prose` checks prose against facts.
A hash of its id orders the problems. The first 20, `--development`, chose the critic's wording and its threshold, and
no figure is reported on those. Every answer is kept in `--cache`, so a stopped run resumes.
"""

import argparse
import hashlib
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from references_quality import held_out, read, within_problems, word_overlap
from sklearn.metrics import roc_auc_score

from liftrl.eval.step_quality import solution_of, step_quality
from liftrl.rewards.files.layouts.step_labels import StepLabels
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold, StepValue
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scorers.critic.answers import Answers
from liftrl.rewards.scorers.critic.scorer import CLEAR_ERROR, checked
from liftrl.rewards.scorers.protocol import Peer
from liftrl.rewards.scorers.steps import make_item

DEVELOPMENT = 20
FALL = (
    0.25  # In a long trace, the first error is the step that loses most right continuations, and at least this share.
)


class Resumable(Critic):
    """The critic, with its answers kept in a file."""

    def keep_in(self, path):
        lines = path.read_text().splitlines() if path.exists() else []
        self.path, self.known = path, dict(map(json.loads, lines))
        return self

    def ask(self, traces, policy=None):
        def key(question):
            return hashlib.sha256(f"{self._model} {question}".encode()).hexdigest()[:20]

        if new := [asked for each in traces if (asked := [q for q in each if key(q) not in self.known])]:
            found = zip(new, super().ask(new), strict=True)
            fresh = {key(q): value for asked, got in found for q, value in zip(asked, got.values, strict=True)}
            with self.path.open("a") as file:
                file.writelines(json.dumps(pair) + "\n" for pair in fresh.items())
            self.known |= fresh
        return [Answers([self.known[key(question)] for question in each]) for each in traces]


def shuffled(rows):
    return sorted(rows, key=lambda row: hashlib.sha256(row["problem_id"].encode()).digest())


def item_of(row, text=None, peer=None):
    trace = parse_trace("\n\n".join(row["steps"]) if text is None else text, row.get("problem", row.get("prompt")))
    if peer is None:
        return make_item(trace, Gold(solution=row.get("solution")), row)
    return replace(make_item(trace, Gold(), {}), group=(Peer(item_of(peer).trace, True),))


def up_to_the_error(critic, row, item):
    """A question shows no later step, so those after the first wrong one need not be asked."""
    labelled = StepLabels(row["steps"][: row["label"] + 1], True).ranges_in(item.trace.text)
    pieces, questions = critic.plan(item)
    (answers,) = critic.ask([questions[: sum(item.ranges[piece[0]][0] < labelled[-1][1] for piece in pieces)]])
    values = checked(item, pieces, Answers([*answers.values, *[None] * (len(pieces) - len(answers.values))])).values
    steps = [StepValue(*span, value) for span, value in zip(item.ranges, values, strict=True)]
    return solution_of(row["problem_id"], labelled, True, steps)


def report(solutions):
    print(json.dumps(step_quality(solutions).to_json()))
    sound = np.array([value for each in solutions for value in each.values[:-1] if value is not None])
    wrong = np.array([each.values[-1] for each in solutions if each.values[-1] is not None])
    for limit in (CLEAR_ERROR, 0.5):
        print(f"Under {limit}: {np.mean(wrong < limit):.0%} of wrong steps, {np.mean(sound < limit):.0%} of sound ones")
    for name, values in (("wrong", wrong), ("sound", sound)):
        print(
            f"The middle of each twentieth of {name} steps:",
            np.quantile(values, np.arange(0.025, 1, 0.05)).round(2).tolist(),
        )


def with_solutions(data):
    """The flawed solutions of school and competition problems that have a worked one, in their hashed order."""
    rows = read(data, "steps_processbench")
    return shuffled(r for r in rows if r["label"] >= 0 and r.get("solution") and r["benchmark"] != "olympiadbench")


def solution(data, critic, args):
    rows = with_solutions(data)
    rows = rows[:DEVELOPMENT] if args.development else rows[DEVELOPMENT:][: args.count]
    report([up_to_the_error(critic, row, item_of(row)) for row in rows])


def group(data, critic, args):
    rows, right = read(data, "steps_processbench"), defaultdict(list)
    for row in rows:
        right[row["problem_id"]] += [row] * row["final_answer_correct"]
    tuned_on = {row["problem_id"] for row in with_solutions(data)[:DEVELOPMENT]}
    flawed = shuffled(row for row in rows if row["label"] >= 0 and row["problem_id"] not in tuned_on)
    pairs = [(row, peers[0]) for row in flawed if (peers := [p for p in right[row["problem_id"]] if p is not row])]
    report([up_to_the_error(critic, row, item_of(row, peer=peer)) for row, peer in pairs[: args.count]])


def right_answers(data, count):
    """The lucky GSM8K and MATH solutions that have a worked one, and as many sound ones from the same benchmarks."""
    tuned_on = {row["problem_id"] for row in with_solutions(data)[:DEVELOPMENT]}
    rows = [row for row in read(data, "steps_processbench") if row["final_answer_correct"] and row.get("solution")]
    lucky, sound = [], []
    for benchmark in ("gsm8k", "math"):
        own = shuffled(row for row in rows if row["benchmark"] == benchmark and row["problem_id"] not in tuned_on)
        flawed = [row for row in own if row["label"] >= 0][: count - len(lucky)]
        lucky, sound = lucky + flawed, sound + [row for row in own if row["label"] < 0][: len(flawed)]
    return lucky, sound


def lowest(found):
    return min((value for value in found.values if value is not None), default=0)


def separation(upper, lower):
    """The AUROC of one sample over another, with a 95% bootstrap interval."""

    def auroc(upper, lower):
        return roc_auc_score([1] * len(upper) + [0] * len(lower), [*upper, *lower])

    rng = np.random.default_rng(0)
    draws = [auroc(rng.choice(upper, len(upper)), rng.choice(lower, len(lower))) for _ in range(1000)]
    return "{:.2f} ({:.2f} to {:.2f})".format(auroc(upper, lower), *np.percentile(draws, [2.5, 97.5]))


def lucky(data, critic, args):
    flawed, sound = right_answers(data, args.count)
    found = [[critic([item_of(row)])[0] for row in rows] for rows in (sound, flawed)]
    for name, each in zip(("sound", "lucky"), found, strict=True):
        print(f"{sum(one.score < 1 for one in each)} of {len(each)} {name} solutions get the lower score.")
    print("Sound over lucky, by the lowest step value:", separation(*(list(map(lowest, each)) for each in found)))
    print("By shortness:", separation(*([-len("".join(r["steps"])) for r in rows] for rows in (sound, flawed))))
    report([up_to_the_error(critic, row, item_of(row)) for row in flawed])


def long(data, critic, args):
    """Its steps are sentences, far more than the critic checks, so they are compared piece by piece."""
    rows, solutions = read(data, "steps_thought_anchors"), []
    for row in (row for row in rows if not row["correct"]):
        falls = -np.diff(np.array(row["value_before_step"], dtype=float))
        if np.nanmax(falls) < FALL:
            continue
        item = item_of(row, f"<think>{' '.join(row['steps'])}</think>")
        error = StepLabels(row["steps"][: np.nanargmax(falls) + 1], True).ranges_in(item.trace.text)[-1]
        spans = [(item.ranges[piece[0]][0], item.ranges[piece[-1]][1]) for piece in critic.plan(item)[0]]
        pieces = [item.trace.text[start:end] for start, end in spans if start <= error[0]]
        solutions.append(up_to_the_error(critic, {**row, "steps": pieces, "label": len(pieces) - 1}, item))
    report(solutions)
    right = sorted((row for row in rows if row["correct"]), key=lambda row: len("".join(row["steps"])))[: args.count]
    texts = (f"<think>{' '.join(row['steps'])}</think><answer>{row['answer']}</answer>" for row in right)
    scores = [critic([item_of(row, text)])[0].score for row, text in zip(right, texts, strict=True)]
    print(f"{sum(score < 1 for score in scores)} of the {len(scores)} shortest right traces get the lower score.")


def prose(data, critic, args):
    groups = defaultdict(list)
    for row in read(data, "groups_prose_facts"):
        if held_out(row) or not args.held_out:
            groups[row["problem_id"]].append(row)
    scored = []
    for rows in groups.values():
        scored += zip(rows, critic([item_of(row, row["completion"]) for row in rows]), strict=True)
    print(len(groups), "problems. The score:", within_problems((row, found.score) for row, found in scored))
    print("The lowest step value:", within_problems((row, lowest(found)) for row, found in scored))
    print("Word overlap:", within_problems((row, word_overlap(row)) for row, _ in scored))


def critic_from(parser):
    """The arguments, and the critic that they name."""
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--cache", type=Path, default=Path("runs/critic-answers.jsonl"))
    args = parser.parse_args()
    args.cache.parent.mkdir(parents=True, exist_ok=True)
    return args, Resumable(args.model).keep_in(args.cache)


def main():
    parts = {part.__name__: part for part in (solution, group, lucky, long, prose)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--count", type=int, default=100, help="the most solutions of a kind in a part")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--held_out", action="store_true", help="only that half of the prose problems")
    args, critic = critic_from(parser)
    for name in args.parts:
        print(f"== {name}")
        parts[name](args.data, critic, args)


if __name__ == "__main__":
    main()
