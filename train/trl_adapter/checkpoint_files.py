"""Files of our own in any trainer's checkpoints: writing them in time, and finding them on a resume."""

import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from transformers import TrainerCallback
from transformers.trainer_callback import ExportableState

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import CHECKPOINT_PREFIX

# Writes into a checkpoint's folder, and returns the files.
Writer = Callable[[Path], Iterable[Path]]


class CheckpointFiles(TrainerCallback, ExportableState):  # type: ignore[misc]
    """Has each writer add its files to every checkpoint, and lists them with their sizes in the trainer's state.

    `on_save` would be too late: by then the checkpoint looks whole, and older ones have been deleted. The trainer
    asks for `state()` after the weights and just before it writes its own state, which marks a checkpoint as whole.
    """

    def __init__(self, trainer: Any = None) -> None:
        self._trainer = trainer
        self._writers: dict[str, Writer] = {}

    @classmethod
    def add(cls, trainer: Any, name: str, writer: Writer) -> None:
        """Register a writer until the end of training. Call this from `on_train_begin`."""
        handler = trainer.callback_handler
        own = next((each for each in handler.callbacks if isinstance(each, cls)), None)
        if own is None:
            # Assign a new list, because the handler is iterating over the old one.
            handler.callbacks = [*handler.callbacks, own := cls()]
        own._trainer, own._writers[name] = trainer, writer
        trainer.state.stateful_callbacks.setdefault(cls.__name__, {})

    def state(self) -> dict[str, Any]:
        step = self._trainer.state.global_step
        folder = Path(self._trainer.args.output_dir) / f"{CHECKPOINT_PREFIX}{step}"
        files = [path for write in self._writers.values() for path in write(folder)] if folder.is_dir() else []
        return {"step": step, "sizes": {path.relative_to(folder).as_posix(): path.stat().st_size for path in files}}

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        handler = self._trainer.callback_handler
        handler.callbacks = [each for each in handler.callbacks if each is not self]


def resumed_checkpoint(trainer: Any) -> Path:
    """The folder that `trainer.train` is resuming from. The trainer neither keeps it nor tells its callbacks."""
    frame = inspect.currentframe()
    while frame is not None:
        path = frame.f_locals.get("resume_from_checkpoint") if frame.f_locals.get("self") is trainer else None
        if isinstance(path, str | os.PathLike):
            return Path(path)
        frame = frame.f_back
    raise InputError("The checkpoint being resumed cannot be found. Pass it to trainer.train(resume_from_checkpoint=).")
