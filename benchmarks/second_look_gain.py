"""What second passes cost and gained while an A/B test trained, as means over its seeds with 95% t intervals.

    python benchmarks/second_look_gain.py runs/facts-second-look-ab

Differences are paired by seed. The runs need `logging_steps: 1`, since a log's means over several batches cannot be
multiplied.
"""

import argparse
from pathlib import Path

import numpy as np
from scipy import stats

from liftrl.eval.ab.folder import is_finished, read_test
from liftrl.eval.runs.files import read_drift, read_train_log

COLUMNS = (
    "Gated, %",
    "In the last quarter",
    "Extra tokens a rollout",
    "Net mended per 1,000 tokens",
    "Held-out accuracy, %",
)


def figures(run):
    rows = [row for row in read_train_log(run) if "reconsider/gate_rate" in row]
    gated, tokens, mended, broken = (
        np.array([row.get(f"reconsider/{name}", 0.0) for row in rows])
        for name in ("gate_rate", "second_pass_tokens", "wrong_to_right", "right_to_wrong")
    )
    gain = 1000 * (gated * (mended - broken)).sum() / tokens.sum() if tokens.any() else np.nan
    late = gated[-len(rows) // 4 :].mean()
    return 100 * gated.mean(), 100 * late, tokens.mean(), gain, 100 * read_drift(run)[-1]["accuracy"]


def cell(values):
    if np.isnan(values).any():
        return ""
    return f"{values.mean():.1f} ± {stats.t.ppf(0.975, len(values) - 1) * stats.sem(values):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("test", type=Path)
    plan, arms = read_test(parser.parse_args().test)
    if unfinished := [str(run) for runs in arms.values() for run in runs if not is_finished(run)]:
        parser.error(f"These runs have not finished: {', '.join(unfinished)}. Run `liftrl ab` on the folder again.")
    rows = {arm: np.array([figures(run) for run in runs]) for arm, runs in arms.items()}
    rows |= {f"{arm} less {other}": rows[arm] - rows[other] for arm, other in plan.pairs if other != plan.control}
    print(f"| Arm | {' | '.join(COLUMNS)} |\n" + "| --- " * (len(COLUMNS) + 1) + "|")
    for name, by_seed in rows.items():
        print(f"| {name} | {' | '.join(map(cell, by_seed.T))} |")


if __name__ == "__main__":
    main()
