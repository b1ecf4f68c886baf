"""What `liftrl train` does: a run from its config to its model, its drift evaluations and its report."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.records import Labeller
from liftrl.train.config.drift import DriftConfig
from liftrl.train.config.load import RunConfig, is_main_process, process_count, prompts_per_batch
from liftrl.train.run.checkpoints import is_last
from liftrl.train.run.folder import RunFolder
from liftrl.train.run.write_failures import write_failures_explained

logger = logging.getLogger(__name__)


def train_and_report(config: RunConfig) -> Path | None:
    """Train, or resume. Returns the report's path, or None in any process but the main one."""
    # Each import waits for the checks before it, so that bad input is reported without loading torch.
    needed = prompts_per_batch(config.grpo, process_count())
    folder = RunFolder(config)

    from liftrl.train.run.named_sets import load_named_sets
    from liftrl.train.run.problems import (
        as_model_takes,
        columns_fingerprint,
        fingerprint,
        load_problems,
        require_a_batch,
        require_image_input,
    )

    problems, held_out = load_problems(config)
    require_a_batch(config, problems, needed)
    folder.check_problems(problems=fingerprint([*problems, *held_out]))
    sets = load_named_sets(config)
    logger.info("%d problems to train on, and %d held out.", len(problems), len(held_out))

    from liftrl.eval.runs.room import require_run_room
    from liftrl.train.run.start_model import start_codec

    codec = start_codec(config)
    for rows in (problems, held_out, *sets.values()):
        require_image_input(config, rows, codec.takes_images)
    problems, held_out = (as_model_takes(rows, config, codec.chats) for rows in (problems, held_out))
    sets = {name: as_model_takes(rows, config, codec.chats) for name, rows in sets.items()}
    folder.check_problems(columns=columns_fingerprint(problems))
    require_run_room(config, codec, problems, held_out, sets)

    from liftrl.eval.drift.log import DriftLog
    from liftrl.eval.report import log_report, write_report
    from liftrl.eval.runs.files import set_folder
    from liftrl.rewards.judge import Judge
    from liftrl.train.run.fine_tune import fine_tune
    from liftrl.train.wandb_run import finish_run

    judge = Judge(config.judge) if config.judge else None
    callbacks = _drift_callbacks(config.drift, held_out, sets, judge)
    with write_failures_explained(folder.path), folder.claimed(held_out):
        # From the last checkpoint nothing is trained, so the callback has no chance to restore the drift files.
        ended = folder.checkpoint if is_main_process() and folder.checkpoint and is_last(folder.checkpoint) else None
        for name in (None, *sets):
            if ended and (log := DriftLog.from_checkpoint(ended, name)):
                log.take_over(set_folder(folder.path, name), set_folder(ended.parent, name))
        fine_tune(config, folder, codec, problems, judge, callbacks)
    if not is_main_process():
        return None
    report = write_report(folder.path)
    log_report(folder.path)
    finish_run()
    return report


def _drift_callbacks(drift: DriftConfig, held_out: Any, sets: Mapping[str, Any], judge: Labeller | None) -> list[Any]:
    from liftrl.eval.drift.callback import DriftCallback

    shared = {key: value for key, value in vars(drift).items() if key not in ("problems", "sets")}
    shared["labeller"] = judge if drift.labeller == "judge" else None
    callbacks = [DriftCallback(held_out, **shared)]
    for name, rows in sets.items():
        try:
            own: dict[str, Any] = {"name": name, "max_tokens": drift.sets[name].max_tokens or drift.max_tokens}
            callbacks.append(DriftCallback(rows, **shared | own))
        except InputError as error:
            raise InputError(f"drift.sets.{name}: {error}") from None
    return callbacks
