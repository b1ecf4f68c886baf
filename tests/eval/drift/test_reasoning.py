from dataclasses import replace

import pytest
from simulated_runs import traces

from liftrl.eval.drift.log import DriftLog
from liftrl.eval.drift.terminal import before_after_text
from liftrl.eval.drift.wandb_log import _metrics

WORKED = "<think>" + "She has two apples and buys two more. " * 3 + "2+2=4.</think><answer>4</answer>"
EMPTY, SHORT, BARE = "<think>\n\n</think><answer>4</answer>", "<think>2+2=4.</think><answer>4</answer>", "4"


def evaluated(*completions):
    log = DriftLog({"lift_reference": "evidence"})
    for step, texts in enumerate(completions):
        rows = [replace(row, completion=texts[n % len(texts)]) for n, row in enumerate(traces(step, 0, problems=20))]
        warnings = log.add(rows)[1]
    return log.rows, warnings.get("no_reasoning", "")


@pytest.mark.parametrize(
    ("before", "now", "rate", "warning"),
    [
        ([WORKED], [WORKED], 1, ""),
        ([WORKED], [WORKED, EMPTY], 0.5, "The reasoning is vanishing: 50% of traces show any"),
        ([WORKED] * 19 + [BARE], [WORKED] * 4 + [BARE], 0.8, "The reasoning is vanishing: 80% of traces show any"),
        ([WORKED], [BARE], 0, "The reasoning is vanishing: 0% of traces show any"),
        ([WORKED], [SHORT], 1, "with 3 words a trace (100% and 27 at step 0)"),
        ([EMPTY], [EMPTY], 0, "100% of traces answer after empty thinking"),
        ([BARE], [BARE], 0, ""),
    ],
)
def test_reasoning_that_vanishes_is_measured_and_warned_of(before, now, rate, warning):
    rows, found = evaluated(before, now)
    assert rows[-1]["reasoning_rate"] == _metrics(rows[-1], "drift")["drift/reasoning_rate"] == rate
    assert warning in found and bool(found) == bool(warning)
    assert "shows its reasoning" in before_after_text(rows)


def test_a_warm_up_that_left_no_reasoning_is_warned_of_at_the_baseline():
    assert "empty thinking" in evaluated([EMPTY])[1]
