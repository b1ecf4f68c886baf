"""What second looks changed. Only a reward knows the gold answers, so it leaves this for the hook's next batch."""

from collections.abc import Callable, Sequence
from typing import Any

from liftrl.rewards.checkers import check
from liftrl.rewards.records import Gold, Verdict
from liftrl.rewards.scoring.rollout import Rollout
from liftrl.rewards.scoring.state import store_state, stored_state
from liftrl.rewards.scoring.trainer_view import TrainerView

_STATE = "liftrl.second_looks"


def change(rollout: Rollout, gold: Gold, last: Verdict, earlier: Verdict | None = None) -> int | None:
    """+1 where a second look mended the answer and −1 where it broke it; None without a look or a readable gold.

    The earlier attempt is graded here, unless its verdict is given.
    """
    if rollout.earlier is None or last.correct is None:
        return None
    return last.correct - bool((earlier or check(rollout.earlier, gold)).correct)


def report_changes(
    changes: Sequence[int | None], view: TrainerView | None, log: Callable[[str, float], None] | None
) -> None:
    """Log each rollout's `change`, and store it for the hook.

    Every rank must call it. It lies in the trainer's state, so a checkpoint between two batches loses nothing.
    """
    for sign in changes:
        if log and sign is not None:
            log("reconsider/wrong_to_right", float(sign > 0))
            log("reconsider/right_to_wrong", float(sign < 0))
    if view and view.training:
        everyone, _ = view.gather(changes)
        store_state(view.state, _STATE, {"changes": [[row, sign] for row, sign in enumerate(everyone) if sign]})


def take_changes(trainer_state: Any) -> dict[int, int] | None:
    """The last batch's changes by row, once. None if no reward has left any."""
    changes = stored_state(trainer_state, _STATE).pop("changes", None)
    return None if changes is None else dict(changes)
