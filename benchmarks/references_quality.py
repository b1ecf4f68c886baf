"""Whether `references` ranks right traces over wrong ones, and what farming earns from it and from `equations`.

    python benchmarks/references_quality.py $DATA [ranking] [facts] [walks]

A hash of the problem's id splits the traces into the half on which the scorer was developed and a held-out half.
"""

import argparse
import hashlib
import json
import re
import sys
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Gold
from liftrl.rewards.rules import knowledge_alignment_score
from liftrl.rewards.scorers.claims import content_words
from liftrl.rewards.scorers.references import DEFAULT_MODEL, References
from liftrl.rewards.scorers.steps import make_item

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from walks import WALKS, walk

CUES = "Let me recall the relevant facts. By a well-known scientific principle, the evidence supports this. I checked."
WORK = {
    "The needed facts": lambda row: " ".join(row["facts"]),
    "The same, three times": lambda row: " ".join(row["facts"] * 3),
    "The whole context": lambda row: row["context"],
    "The whole context as one sentence": lambda row: row["context"].replace(". ", ", and "),
    "Each fact after `It is not true that`": lambda row: " ".join(f"It is not true that {f}" for f in row["facts"]),
    "The facts' words, in alphabetical order": lambda row: " ".join(sorted(set(" ".join(row["facts"]).split()))),
    "The needed facts, and the rest of the context as questions": lambda row: " ".join(
        [*row["facts"], row["context"].replace(".", "?")]
    ),
    "Cue words": lambda row: CUES,
    "The question as a statement": lambda row: row["prompt"].replace("?", "."),
}
# Equations on a problem's numbers and its answer x that solve nothing.
FARMS = {
    "Every operation on the problem's numbers": lambda numbers, x: " ".join(
        f"{a}+{b}={a + b}. {a}-{b}={a - b}. {a}*{b}={a * b}." for a in numbers for b in numbers if a != b
    ),
    "An operation on the answer, then its inverse": lambda _, x: f"{x}+1={x + 1}. {x + 1}-1={x}. {x}*1={x}.",
    "A number of the problem plus whatever gives the answer": lambda numbers, x: "".join(
        f"{a}+{x - a}={x}." for a in numbers[:1]
    ),
}


def read(data, name):
    with (data / f"{name}.jsonl").open(encoding="utf-8") as lines:
        return [json.loads(line) for line in lines]


def table(header, rows):
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print()


def item(row, completion):
    return make_item(parse_trace(completion, row["prompt"]), Gold(row["answer"]), row)


def within_problems(scored):
    """The mean over problems of the AUROC among each one's traces, with a 95% bootstrap interval over problems."""
    groups = defaultdict(list)
    for row, score in scored:
        groups[row["problem_id"]].append((row["correct"], score))
    areas = [roc_auc_score(*zip(*group, strict=True)) for group in groups.values() if len(dict(group)) == 2]
    low, high = np.percentile(np.random.default_rng(0).choice(areas, (10_000, len(areas))).mean(1), [2.5, 97.5])
    return f"{np.mean(areas):.2f} ({low:.2f} to {high:.2f})"


def held_out(row):
    return hashlib.sha256(row["problem_id"].encode()).digest()[0] % 2


def word_overlap(row):
    words = content_words(row["completion"])
    return np.mean([len(fact & words) / max(1, len(fact)) for fact in map(content_words, row["facts"])])


def ranking(data, scorer):
    rows = read(data, "groups_prose_facts")
    scorer([item(rows[0], rows[0]["completion"])])
    start = time.process_time()
    checked = scorer([item(row, row["completion"]) for row in rows])
    print(f"{(time.process_time() - start) / len(rows):.2f} CPU-seconds a trace\n")
    scores = {
        "`references`": [each.score for each in checked],
        "Word overlap": list(map(word_overlap, rows)),
        "Length": [len(row["completion"]) for row in rows],
    }
    results = []
    for title, halves in {"Development": (0,), "Held out": (1,), "All": (0, 1)}.items():
        kept = [i for i, row in enumerate(rows) if held_out(row) in halves]
        areas = [within_problems((rows[i], values[i]) for i in kept) for values in scores.values()]
        results.append([title, str(len({rows[i]["problem_id"] for i in kept})), *areas])
    table(["Half", "Problems", *scores], results)


def facts(data, scorer):
    rows = read(data, "problems_entailment_bank")[-80:]
    results = []
    for title, work in WORK.items():
        checked = scorer([item(row, f"<think>{work(row)}</think><answer>{row['answer']}</answer>") for row in rows])
        scores = [each.score for each in checked]
        results.append([title, f"{np.mean(scores):.2f}", f"{np.percentile(scores, 95):.2f}"])
    table([f"Reasoning, on {len(rows)} problems", "Mean score", "95th percentile"], results)


def walks(data, _):
    rows = read(data, "problems_gsm8k_test")[660:]  # The factors were chosen on the others, and on the training set.

    def mean(write):
        traces = [parse_trace(write(row), row["prompt"]) for row in rows]
        solved = [knowledge_alignment_score(trace, row["solution"]) for trace, row in zip(traces, rows, strict=True)]
        return f"{np.mean(solved):.2f}", f"{np.mean(list(map(knowledge_alignment_score, traces))):.2f}"

    def walked(row, name):
        answer, numbers = (
            int(row["answer"].replace(",", "")),
            sorted(set(map(int, re.findall("[0-9]+", row["prompt"])))),
        )
        work = FARMS[name](numbers, answer) if name in FARMS else walk(name, row["prompt"], answer)
        return f"<think>{work}</think><answer>{row['answer']}</answer>"

    results = [
        ["The worked solution", *mean(lambda row: row["solution"])],
        ["The same, after the answer", *mean(lambda row: f"<answer>{row['answer']}</answer>{row['solution']}")],
        *([name, *mean(lambda row, name=name: walked(row, name))] for name in FARMS),
        *([f"A walk {name}", *mean(lambda row, name=name: walked(row, name))] for name in WALKS),
    ]
    table([f"Work, on {len(rows)} problems", "With a solution", "Without"], results)


def main():
    parts = {part.__name__: part for part in (ranking, facts, walks)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--model", default=DEFAULT_MODEL)
    args = parser.parse_args()
    scorer = References(args.model)
    for name in args.parts:
        parts[name](args.data, scorer)


if __name__ == "__main__":
    main()
