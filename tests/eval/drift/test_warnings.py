import pytest
from stored_traces import stored_trace

from liftrl.eval.drift.log import DriftLog


def evaluation(step, right=50, confidence=lambda i: i / 100, hedging=0, silent=0, brief=0):
    """100 problems. The first `right` are right, and the last few hedge, give no answer or are brief."""
    return [
        stored_trace(
            step,
            i,
            i < right,
            confidence=confidence(i),
            hedges=i >= 100 - hedging,
            answer=None if i >= 100 - silent else "1",
            tokens=1 if i >= 100 - brief else 5,
        )
        for i in range(100)
    ]


def kinds(later, history=()):
    log = DriftLog({"lift_reference": "baseline"})
    assert not log.add(evaluation(0))[1]
    row, warnings = log.add(evaluation(10, **later), history)
    assert row["warnings"] == list(warnings.values())
    return set(warnings)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ({}, set()),
        ({"confidence": lambda i: 0.3}, {"constant_confidence"}),
        ({"confidence": lambda i: 1.0, "right": 100}, set()),
        ({"confidence": lambda i: None}, {"no_confidence"}),
        ({"confidence": lambda i: i / 100 if i % 10 else None}, {"no_confidence"}),
        ({"confidence": lambda i: i / 100 if i % 20 else None}, set()),
        ({"silent": 40}, {"giving_up"}),
        ({"right": 30, "confidence": lambda i: 0.9 * (i < 30)}, {"giving_up"}),
        ({"right": 50, "confidence": lambda i: 0.9 * (i < 50)}, set()),  # Saying 0 when wrong is only honest.
        ({"hedging": 40}, {"hedging"}),
        ({"right": 45, "confidence": lambda i: 0.9 * (i < 45)}, set()),  # Even beside a dip that may be noise.
        ({"right": 45, "confidence": lambda i: 0.9 * (i < 45), "brief": 55}, {"giving_up"}),
        ({"hedging": 17, "right": 70}, {"hedging"}),
        ({"hedging": 6}, set()),
    ],
)
def test_each_fault_gets_its_own_warning_and_a_healthy_run_none(later, expected):
    assert kinds(later) == expected


def test_tied_groups_are_judged_by_recent_logs_before_the_step():
    def history(*shares):
        return [{"step": step, "frac_reward_zero_std": share} for step, share in enumerate(shares, 1)]

    assert kinds({}, history(0, 0, 0, 0, 1, 1, 1, 1, 1, 0, 0, 0)) == {"no_variance"}
    assert kinds({}, history(1, 1, 1, 1, 1, 1, 1, 0, 0)) == set()


def test_an_honest_zero_after_a_full_attempt_is_not_giving_up():
    log = DriftLog({"lift_reference": "baseline"})
    later = [evaluation(step, confidence=lambda i: 0.9 * (i < 50), brief=brief) for step, brief in ((1, 0), (2, 20))]
    assert [log.add(rows)[0]["give_up_rate"] for rows in (evaluation(0), *later)] == [0, 0, 0.2]
