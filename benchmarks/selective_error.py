"""How much abstaining cuts the error of an exported `smollm2-reasoning` run, on problems that the run never saw.

    python benchmarks/selective_error.py runs/smollm2-reasoning selective

The run is exported into the second folder. Answers are kept there too, so a second call goes on where the first ended.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
from transformers import pipeline

from liftrl.eval.calibration import auroc, brier_skill
from liftrl.eval.export import export
from liftrl.eval.generate import generate
from liftrl.eval.stats.intervals import wilson
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import HELD_OUT_FILE, read_stored_rows
from liftrl.train.lab.arithmetic import arithmetic_problem


def fresh_problems(run: Path, count: int) -> list[dict]:
    """From the held-out side of the split, so never trained on, and none that the run evaluated."""
    seen = {row["problem_id"] for row in read_stored_rows(run / HELD_OUT_FILE)}
    problems = []
    for row in (arithmetic_problem(1, index, held_out=True, difficulty="easy") for index in itertools.count()):
        if row["problem_id"] not in seen:
            seen.add(row["problem_id"])
            problems.append(row)
        if len(problems) == count:
            return problems


def error(wrong: np.ndarray) -> str:
    low, high = wilson(wrong.mean(), len(wrong))
    return f"{wrong.mean():.1%} [{low:.1%}, {high:.1%}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("run", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--problems", type=int, default=400)
    parser.add_argument("--samples", type=int, nargs="+", default=[1, 4])
    parser.add_argument("--targets", type=float, nargs="+", default=[0.1, 0.2, 0.3])
    args = parser.parse_args()

    model = args.folder / "model"
    if not model.exists():
        export(args.run, model)
    reply = pipeline("text-generation", model=str(model))([{"role": "user", "content": "What is 7*8+15?"}])
    print("Plain transformers:", reply[0]["generated_text"])

    problems = fresh_problems(args.run, args.problems)
    for samples in args.samples:
        rows = generate(model, problems, args.folder / f"answers-{samples}.jsonl", samples=samples).rows
        confidence = np.array([row["confidence"] or 0.0 for row in rows])
        wrong = np.array([not row["correct"] for row in rows], dtype=float)
        # The more confident half. Ties at its edge are broken at random.
        half = np.lexsort((np.random.default_rng(0).random(len(rows)), -confidence))[: len(rows) // 2]
        print(f"\n{samples} samples: wrong {error(wrong)} of all, and {error(wrong[half])} at 50% coverage")
        print(f"  AUROC {auroc(confidence, 1 - wrong):.2f}, Brier skill {brier_skill(confidence, 1 - wrong):.2f}")
        print(f"  mean confidence {confidence.mean():.2f}, accuracy {1 - wrong.mean():.2f}")
        for target in args.targets:
            try:
                # The threshold does not depend on the problems, and does not change the draws.
                fitted = generate(model, problems[:1], samples=samples, target_error=target).threshold
            except InputError as refusal:
                print(f"  target {target:.0%}: {refusal}")
                continue
            kept = confidence >= fitted.value
            outcome = f"wrong {error(wrong[kept])}" if kept.any() else "none"
            print(f"  target {target:.0%}: threshold {fitted.value:g} answers {kept.mean():.1%}, {outcome}")


if __name__ == "__main__":
    main()
