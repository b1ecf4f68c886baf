"""Problems for `liftrl study` that SmolLM2-360M-Instruct works out in steps, and gets right about half the time.

python benchmarks/two_step_sums.py > sums.jsonl
"""

import itertools
import json
import random

PROBLEMS = 150


def main():
    rng = random.Random(0)
    for first_factors in (range(2, 10), range(11, 30)):
        for a, b, c in rng.sample(list(itertools.product(first_factors, range(2, 10), range(2, 50))), PROBLEMS // 2):
            print(json.dumps({"prompt": f"What is {a} * {b} + {c}? Work step by step.", "answer": str(a * b + c)}))


if __name__ == "__main__":
    main()
