"""One command at a time in a folder."""

from contextlib import AbstractContextManager
from pathlib import Path

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import LOCK_FILE


def locked(directory: Path, command: str) -> AbstractContextManager[object]:
    """Lock `directory` against the same command. Read its contents only after locking, since they may have changed."""
    from filelock import FileLock, Timeout

    directory.mkdir(parents=True, exist_ok=True)
    # `track --watch` may write into the folder of a run that is still training.
    name = LOCK_FILE if command == "train" else f".{command}{LOCK_FILE}"
    try:
        return FileLock(directory / name).acquire(timeout=0)
    except Timeout:
        raise InputError(
            f"{directory} is in use by another `liftrl {command}`. Stop it, or give a new --output_dir."
        ) from None
