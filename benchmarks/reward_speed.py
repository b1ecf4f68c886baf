"""The whole rule-based `LiftReward`, against TRL's `accuracy_reward` alone.

    python benchmarks/reward_speed.py $DATA

Each side scores each file once, in a process of its own, so that no cache holds an earlier round's answers. One
made-up completion goes first, to keep imports and worker start-up out of the time. The best round is shown.
"""

import argparse
import functools
import json
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

FILES = ("groups_math_instruct", "paired_math500")
BATCH = 8


@functools.cache
def built():
    """Once, as in a trainer."""
    from liftrl.rewards import LiftReward

    return LiftReward(weights="paper")


def lift_reward(rows):
    prompts, completions, answers = ([row[key] for row in rows] for key in ("prompt", "completion", "answer"))
    return built()(prompts=prompts, completions=completions, answer=answers)


def trl_reward(rows):
    from trl.rewards import accuracy_reward

    completions = [[{"role": "assistant", "content": row["completion"]}] for row in rows]
    return accuracy_reward(completions, solution=[f"${row['answer']}$" for row in rows])


def milliseconds(reward, rows):
    reward([{"prompt": "Simplify.", "completion": r"So it is $\boxed{x+\sqrt{8}}$.", "answer": r"2\sqrt{2}+x"}])
    start = time.perf_counter()
    for first in range(0, len(rows), BATCH):
        reward(rows[first : first + BATCH])
    return 1000 * (time.perf_counter() - start) / len(rows)


def best(rewards, rows, rounds):
    times = {reward: [] for reward in rewards}
    for reward in rewards * rounds:
        with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as process:
            times[reward].append(process.submit(milliseconds, reward, rows).result())
    return [min(times[reward]) for reward in rewards]


def lengthened(row, times):
    """The trace with all but its last paragraph said `times` times."""
    work, _, ending = row["completion"].replace("</think>", "").rpartition("\n\n")
    return {**row, "completion": f"{work}\n\n" * times + ending}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| Traces | Mean KB | `LiftReward` ms | `accuracy_reward` ms | Ratio | Ours at 4× and 16× the length |")
    print("| --- " * 6 + "|")
    for name in FILES:
        with (args.data / f"{name}.jsonl").open(encoding="utf-8") as lines:
            rows = [json.loads(line) for line in lines]
        size = sum(len(row["completion"]) for row in rows) / len(rows) / 1000
        ours, peer = best([lift_reward, trl_reward], rows, args.rounds)
        longer = ", ".join(f"{best([lift_reward], [lengthened(row, n) for row in rows], 1)[0]:.1f}" for n in (4, 16))
        print(f"| `{name}` | {size:.1f} | {ours:.2f} | {peer:.2f} | {ours / peer:.2f} | {longer} |")


if __name__ == "__main__":
    main()
