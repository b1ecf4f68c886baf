"""What `liftrl train` shows and keeps of the trainer's logs."""

import logging
import os
from pathlib import Path
from typing import Any

import torch
from transformers import ProgressCallback, TrainerCallback
from transformers.utils.logging import disable_progress_bar

from liftrl.rewards.base.atomic import write_jsonl
from liftrl.rewards.base.stored_files import TRAIN_LOG_FILE
from liftrl.rewards.records import FORMAT_VERSION

logger = logging.getLogger(__name__)
_SHOWN = {
    "reward": "reward",
    "lift/accuracy": "right",
    "lift/weight/knowledge_alignment": "scorer weight",
    "reconsider/gate_rate": "second passes",
    "reconsider/wrong_to_right": "mended",
    "reconsider/right_to_wrong": "broken",
}


def quiet_libraries() -> None:
    """Turn off other libraries' notices that a user of liftrl can do nothing about."""
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    disable_progress_bar()  # transformers draws a bar for each model that it loads or saves, on top of ours.
    if not torch.accelerator.is_available():
        os.environ.setdefault("DS_ACCELERATOR", "cpu")  # An installed DeepSpeed warns of no GPU, even when unused.


class BriefProgress(ProgressCallback):  # type: ignore[misc]
    """A progress bar that shows the main metrics, instead of printing the whole log dict."""

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        shown = {label: f"{logs[key]:.2f}" for key, label in _SHOWN.items() if logs.get(key) is not None}
        if shown and self.training_bar is not None:
            self.training_bar.set_postfix(shown, refresh=False)


class TrainLog(TrainerCallback):  # type: ignore[misc]
    """Rewrites train_log.jsonl from `log_history`, so that steps repeated after a crash are not logged twice."""

    def on_log(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        try:
            rows = ({"format_version": FORMAT_VERSION, **row} for row in state.log_history)
            write_jsonl(Path(args.output_dir) / TRAIN_LOG_FILE, rows)
        except OSError as error:  # The checkpoint that may follow matters more, and holds the history too.
            logger.warning("%s could not be written (%s). The next log tries again.", TRAIN_LOG_FILE, error)
