"""State that is saved with any trainer's checkpoints, in trainer_state.json."""

from collections.abc import Mapping, Sequence
from typing import Any

from liftrl.rewards.base.stored_files import check_version
from liftrl.rewards.records import FORMAT_VERSION

_CHANGES = "liftrl.second_looks"


def store_state(trainer_state: Any, key: str, state: Mapping[str, Any]) -> None:
    if hasattr(trainer_state, "stateful_callbacks"):
        trainer_state.stateful_callbacks[key] = {"format_version": FORMAT_VERSION, **state}


def stored_state(trainer_state: Any, key: str) -> dict[str, Any]:
    """What `store_state` last put there, in this process or before the checkpoint; empty in a new run."""
    state: dict[str, Any] = getattr(trainer_state, "stateful_callbacks", {}).get(key, {})
    check_version(state, f"The checkpoint's {key} state")
    return state


def send_changes(trainer_state: Any, changes: Sequence[int | None]) -> None:
    """Store which second passes fixed or broke an answer. The gate needs this, since it never sees gold answers.

    The changes are kept in the trainer's state, so a checkpoint between two batches loses nothing.
    """
    store_state(trainer_state, _CHANGES, {"changes": [[row, sign] for row, sign in enumerate(changes) if sign]})


def take_changes(trainer_state: Any) -> dict[int, int] | None:
    """Pop the last batch's changes, by row. None if no reward function stored any."""
    changes = stored_state(trainer_state, _CHANGES).pop("changes", None)
    return None if changes is None else dict(changes)
