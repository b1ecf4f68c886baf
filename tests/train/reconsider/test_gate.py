"""The auto gate, on rollouts whose true gains are known."""

import json
import math
import random
from statistics import fmean

import pytest

from liftrl.train.reconsider.config import ReconsiderConfig
from liftrl.train.reconsider.gate import Gate, open_ranges
from liftrl.train.reconsider.ledger import PendingPass

AUTO = ReconsiderConfig(mode="auto")


def simulate(seed, mends, batches=120, size=64, tokens=50, state=None):
    """Entropy is uniform. A cue mends `mends(entropy)` of the answers, and all other flips are a tenth."""
    rng, state, rates = random.Random(seed), state or {}, []
    for _ in range(batches):
        gate, entropies = Gate(AUTO, state), [rng.random() for _ in range(size)]
        gate.add(entropies)
        chosen = zip(gate.bins(entropies), gate.choose(entropies, rng), strict=True)
        gate.ledger.pending = looks = [
            PendingPass(row, b, kind, 50, tokens) for row, (b, kind) in enumerate(chosen) if kind
        ]
        chances = {look.row: mends(entropies[look.row]) if look.kind == "cue" else 0.1 for look in looks}
        gate.ledger.settle({row: rng.choices((1, -1, 0), (p, 0.1, 0.9 - p))[0] for row, p in chances.items()}, size)
        state = gate.to_json()
        rates.append(len(looks) / size)
    return json.loads(json.dumps(state)), fmean(rates[-20:])


def helps_the_top_fifth(entropy):
    return 0.55 if entropy > 0.8 else 0.1


def test_a_useless_cue_gets_little_more_than_the_exploring_share():
    rates = [simulate(seed, lambda _: 0.1)[1] for seed in range(10)]
    assert 0.02 < fmean(rates) < 0.04
    assert max(rates) <= 0.05


@pytest.mark.parametrize("seed", range(5))
def test_the_gate_opens_where_the_cue_helps_and_closes_when_it_stops_helping(seed):
    state, rate = simulate(seed, helps_the_top_fifth)
    assert open_ranges(AUTO, state) == [(pytest.approx(0.8, abs=0.06), math.inf)]
    assert rate == pytest.approx(0.22, abs=0.04)
    state, rate = simulate(seed, lambda _: 0.1, batches=80, state=state)
    assert open_ranges(AUTO, state) == []


def test_a_closed_gate_opens_again_and_need_not_open_at_the_top():
    state, _ = simulate(0, lambda _: 0.1)
    state, _ = simulate(1, lambda entropy: 0.8 if 0.4 < entropy < 0.6 else 0.1, batches=200, state=state)
    assert open_ranges(AUTO, state) == [pytest.approx((0.4, 0.6), abs=0.06)]


def test_a_gain_that_costs_too_many_tokens_keeps_the_gate_closed():
    assert open_ranges(AUTO, simulate(0, helps_the_top_fifth, tokens=500)[0]) == []


def test_the_logged_figures_are_near_the_true_ones():
    gate = Gate(AUTO, simulate(0, helps_the_top_fifth, batches=60, size=1024)[0])
    figures = gate.ledger.figures(gate.open_bins)
    assert figures["bin_5/gain"] == pytest.approx(0.45, abs=0.1)
    assert figures["cue_over_fresh"] == pytest.approx(0.45, abs=2 * figures["cue_over_fresh_se"])
    assert figures["cue_over_fresh_se"] < 0.08
    assert figures["fresh_gain_per_1000_tokens"] == pytest.approx(0, abs=1.5)


@pytest.mark.parametrize(
    ("options", "state", "ranges"),
    [
        ({"quantile": 0.5}, {"buffer": [1, 2, 3]}, [(2, math.inf)]),
        ({"threshold": 1.0, "upper_threshold": 2.0}, {}, [(1, 2)]),
        ({"mode": "always"}, {}, [(-math.inf, math.inf)]),
        *(({"mode": mode}, {"buffer": [1, 2, 3]}, []) for mode in ("off", "random", "resample", "auto")),
    ],
)
def test_a_trained_runs_gate_is_read_from_its_state(options, state, ranges):
    assert open_ranges(ReconsiderConfig(**options), state) == ranges
