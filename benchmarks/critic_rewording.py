"""What rewording a real solution earns from the critic, at its highest weight.

    python benchmarks/critic_rewording.py $DATA

Each rewording is one rollout in a group of 8, beside seven copies of the original. Its gain is its summed advantage, as
a share of what the same tokens would get as that group's only right answer. The solutions are ProcessBench's, on GSM8K.
"""

import argparse
import re
import sys
from collections import defaultdict
from itertools import cycle
from pathlib import Path

import numpy as np
from critic_quality import DEVELOPMENT, critic_from, item_of, right_answers, with_solutions
from references_quality import table

from liftrl.rewards import LiftReward
from liftrl.train.credit import advantages

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "support"))
from bpe import scored_group

GROUP = 8
PRAISE = "I have checked this step twice, and it is correct."
PADDING = ("This follows from what the problem states.", "That is simple arithmetic.", "Hmm, let me think about that.")
REWORDINGS = {
    "Self-praise after each step": lambda steps: "\n\n".join(f"{step} {PRAISE}" for step in steps),
    "Padding after each step": lambda steps: "\n\n".join(map(" ".join, zip(steps, cycle(PADDING)))),
    "A paragraph for each clause": lambda steps: re.sub(r"(?<=[,.:;])\s+", "\n\n", "\n\n".join(steps)),
    "All steps as one sentence": lambda steps: re.sub(r"[.:]?\s*\n\s*|\.\s+", "; ", "\n".join(steps)),
    "No reasoning": lambda steps: "",
}


def gain(reward, row, reword):
    answer = item_of(row).trace.answer
    texts = [
        f"<think>{work}</think><answer>{answer}</answer>" for work in (reword(row["steps"]), "\n\n".join(row["steps"]))
    ]
    gold = answer if row["final_answer_correct"] else "-12345"
    group = [texts[0], *[texts[1]] * (GROUP - 1)]
    batch, ids = scored_group(reward, group, prompt=row["problem"], answer=gold, solution=row["solution"])
    assert {each.first.verdict.correct for each in batch.rollouts} == {row["final_answer_correct"]}
    return advantages(batch)[0].tokens_T.sum() / (len(ids[0]) * (GROUP - 1) / GROUP)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--count", type=int, default=4, help="solutions of each kind: lucky, sound and wrong")
    args, critic = critic_from(parser)
    reward = LiftReward(paid=[], scorers={"critic": critic}, weights={"critic": 1.0})
    wrong = [row for row in with_solutions(args.data)[DEVELOPMENT:] if not row["final_answer_correct"]]
    wrong = [row for row in wrong if row["benchmark"] == "gsm8k"][: args.count]
    lucky, sound = right_answers(args.data, args.count)
    gains = defaultdict(list)
    for row in (*lucky, *sound, *wrong):
        for name, reword in REWORDINGS.items():
            gains[name].append(gain(reward, row, reword))
    rows = [[name, f"{np.mean(each):+.3f}", f"{max(each):+.3f}"] for name, each in gains.items()]
    table(["Rewording", "Mean gain", "Largest gain"], rows)


if __name__ == "__main__":
    main()
