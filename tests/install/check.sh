#!/usr/bin/env bash
# Installs liftrl from a built wheel, or from the last commit by git URL, and runs the main job outside the checkout.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export LIFTRL_CACHE=$work/cache WANDB_MODE=offline WANDB_ERROR_REPORTING=false HF_HUB_DISABLE_TELEMETRY=1

"${PYTHON:-python3}" -m venv venv
if [ "$1" = wheel ]; then
    # Built from a copy, so that nothing left in build/ can get into the wheel.
    mkdir source
    git -C "$checkout" ls-files -z --cached --others --exclude-standard | tar -C "$checkout" --null -T - -c | tar -x -C source
    venv/bin/pip wheel --quiet --no-deps --wheel-dir dist ./source
    rm -rf source
    venv/bin/pip install --quiet -c "$checkout/constraints.txt" dist/liftrl-*.whl
else
    venv/bin/pip install --quiet "git+file://$checkout"  # With no constraints, as a user would.
fi
venv/bin/pip list --disable-pip-version-check | grep -Ei '^(liftrl|torch|transformers|trl|peft|datasets|wandb) '

venv/bin/liftrl train lab --output_dir lab --warmup.steps 60 --max_steps 2 --drift.problems 16
test -s lab/report.html
venv/bin/liftrl audit lab/traces/step-000002.jsonl

# The README's snippet as it stands, in a file whose name would shadow a package called train.
cat > train.py <<'PYTHON'
import functools
import json

import trl
from datasets import Dataset

model = "lab/final"
rows = [json.loads(line) for line in open("lab/held_out.jsonl")]
problems, held_out_problems = Dataset.from_list(rows[:12]), Dataset.from_list(rows[12:])
small = {"use_cpu": True, "bf16": False, "max_steps": 2, "max_completion_length": 64}
trl.GRPOConfig = functools.partial(trl.GRPOConfig, output_dir="snippet", **small)
PYTHON
awk '/^```python/ {inside = 1; next} inside && /^```/ {exit} inside' "$checkout/README.md" >> train.py
venv/bin/python train.py
test "$(wc -l < snippet/drift.jsonl)" -eq 2
echo "The $1 install works."
