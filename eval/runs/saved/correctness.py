"""What grades a saved model's samples."""

from typing import Any

from liftrl.eval.runs.saved.profile import Profile
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.grading import ANSWER, ENVIRONMENT, Verifier


def named_verifier(correctness: Any, right_at: float | None, profile: Profile) -> Verifier | None:
    """The function that the caller named, if any. A model's folder may come from anyone, so its own is not imported."""
    if correctness == ENVIRONMENT:
        raise InputError("--correctness environment needs a trainer's environment. Name a function, or 'answer'.")
    if right_at and correctness in (None, ANSWER):
        raise InputError("--right_at is for a function's values. Name one with --correctness, or drop it.")
    return Verifier.of(correctness, right_at or profile.right_at, "--correctness")
