"""How well the critic finds wrong steps.

    python benchmarks/critic_quality.py $DATA solution group prose

`solution` and `group` show it a worked solution or a right sample of ProcessBench, and `prose` the facts of prose
problems. A hash of its id orders the problems. The first 20, `--development`, chose the critic's wording and its
threshold, and no figure is reported on those. Every answer is kept in `--cache`, so a stopped run resumes.
"""

import argparse
import hashlib
import json
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from references_quality import read, within_problems, word_overlap

from liftrl.eval.step_quality import solution_of, step_quality
from liftrl.rewards.files.layouts.step_labels import StepLabels
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold, StepValue
from liftrl.rewards.scorers.critic import Critic
from liftrl.rewards.scorers.critic.answers import Answers
from liftrl.rewards.scorers.critic.scorer import CLEAR_ERROR
from liftrl.rewards.scorers.protocol import Peer
from liftrl.rewards.scorers.steps import make_item

DEVELOPMENT = 20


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
    plan = zip(*critic.plan(item), strict=True)
    plan = [(piece, question) for piece, question in plan if item.ranges[piece[0]][0] < labelled[-1][1]]
    (answers,) = critic.ask([[question for _, question in plan]])
    values = [value for (piece, _), value in zip(plan, answers.values, strict=True) for _ in piece]
    values = item.without_repeats(values + [None] * (len(item.ranges) - len(values)))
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


def prose(data, critic, _):
    groups = defaultdict(list)
    for row in read(data, "groups_prose_facts"):
        groups[row["problem_id"]].append(row)
    scored = []
    for rows in groups.values():
        scored += zip(rows, critic([item_of(row, row["completion"]) for row in rows]), strict=True)
    print("The score:", within_problems((row, checked.score) for row, checked in scored))
    lowest = [(row, min((v for v in checked.values if v is not None), default=0)) for row, checked in scored]
    print("The lowest step value:", within_problems(lowest))
    print("Word overlap:", within_problems((row, word_overlap(row)) for row, _ in scored))


def main():
    parts = {part.__name__: part for part in (solution, group, prose)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B")
    parser.add_argument("--count", type=int, default=100, help="the most solutions in a part")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--cache", type=Path, default=Path("runs/critic-answers.jsonl"))
    args = parser.parse_args()
    args.cache.parent.mkdir(parents=True, exist_ok=True)
    critic = Resumable(args.model).keep_in(args.cache)
    for name in args.parts:
        print(f"== {name}")
        parts[name](args.data, critic, args)


if __name__ == "__main__":
    main()
