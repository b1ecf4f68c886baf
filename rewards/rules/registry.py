"""The behaviours that the rules know, built in or added by a user."""

import re
from collections.abc import Callable
from numbers import Real

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Trace
from liftrl.rewards.rules import awareness, doubt, exploration, organisation, revision, soundness
from liftrl.rewards.rules.alignment import knowledge_alignment_score
from liftrl.rewards.rules.reading import Finding, Reading
from liftrl.rewards.taxonomy import TEXT_FAILURES, VISION_FAILURES, VISUAL_GROUNDING

Behavior = Callable[[Trace], bool | float | None]

# A user's score counts as the behaviour being present from here up.
PRESENT_FROM = 0.5

_BUILT_IN: dict[str, Callable[[Reading], Finding]] = {
    "confidence_calibration": soundness.confidence_calibration,
    "knowledge_alignment": soundness.knowledge_alignment,
    "self_awareness": awareness.self_awareness,
    "self_correction": revision.self_correction,
    "hypothesis_testing": exploration.hypothesis_testing,
    "uncertainty_acknowledgment": doubt.uncertainty_acknowledgment,
    "planning": organisation.planning,
    "goal_tracking": organisation.goal_tracking,
    "evidence_citation": organisation.evidence_citation,
}
_BY_ARITHMETIC = ("confidence_calibration", "knowledge_alignment")
_RESERVED = frozenset({*_BUILT_IN, *TEXT_FAILURES, *VISION_FAILURES, *VISUAL_GROUNDING, "shift"})
_added: dict[str, Behavior] = {}


def register_behavior(name: str, fn: Behavior) -> None:
    """Add a behaviour, which is then labelled, audited and tracked like the built-in ones.

    `fn(trace)` returns a bool, a score from 0 to 1, or None where it cannot decide. Registering a name again
    replaces its function, so that a notebook cell can be run twice.

        register_behavior("uses_units", lambda trace: " km" in trace.thinking)
    """
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise InputError(f"{name!r} cannot name a behaviour. Use letters, digits and underscores, as in uses_units.")
    if name in _RESERVED:
        raise InputError(f"{name} is a built-in label. Give your behaviour another name.")
    if not callable(fn):
        raise InputError(f"Behaviour {name} needs a function of a trace, not {type(fn).__name__}.")
    _added[name] = fn


def behavior_names() -> tuple[str, ...]:
    """The nine built-in behaviours, then the added ones."""
    return (*_BUILT_IN, *_added)


def behavior_score(name: str, trace: Trace) -> float | None:
    """One behaviour's score from 0 to 1, or None where it cannot be decided."""
    if name == "knowledge_alignment":
        return knowledge_alignment_score(trace)
    if name in _BUILT_IN:
        present = _BUILT_IN[name](Reading(trace)).present
        return None if present is None else float(present)
    if name not in _added:
        raise InputError(
            f"There is no behaviour {name!r} (known: {', '.join(behavior_names())}). Add it with register_behavior."
        )
    score = _added[name](trace)
    if score is None:
        return None
    # NumPy's booleans are not Real, but unwrap to Python's.
    value = score.item() if getattr(score, "shape", None) == () and hasattr(score, "item") else score
    if not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise InputError(f"Behaviour {name} returned {score!r:.60}. Return a bool, a number from 0 to 1, or None.")
    return float(value)


def find_behavior(name: str, reading: Reading) -> Finding:
    if name in _BUILT_IN:
        found = _BUILT_IN[name](reading)
        return found if name in _BY_ARITHMETIC else reading.by_wording(found)
    score = behavior_score(name, reading.own)
    return Finding(None if score is None else score >= PRESENT_FROM)
