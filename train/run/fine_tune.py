"""Taking a run from its start model, or its last checkpoint, to a saved model."""

import logging
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from transformers import PrinterCallback, ProgressCallback

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import (
    BASE_FOLDER,
    DRIFT_FOLDER,
    FINAL_FOLDER,
    PARTIAL_FINAL_FOLDER,
    TRAINER_STATE_FILE,
)
from liftrl.rewards.judge import Judge
from liftrl.train import wandb_run
from liftrl.train.config.load import RunConfig, is_main_process, process_count
from liftrl.train.run.assemble import build_trainer, grpo_arguments
from liftrl.train.run.checkpoints import is_last, why_no_weights
from liftrl.train.run.folder import RunFolder
from liftrl.train.run.problems import Row
from liftrl.train.run.progress import BriefProgress, TrainLog, quiet_libraries
from liftrl.train.run.start_model import keep_copy, warmed_up
from liftrl.train.sampling.codec import Codec
from liftrl.train.trl_adapter.cpu import quick_on_cpu
from liftrl.train.trl_adapter.sharding import load_shards

logger = logging.getLogger(__name__)
_NOT_MODEL_FILES = (
    "optimizer*",
    "scheduler*",
    "scaler*",
    "rng_state*",
    "global_step*",
    "latest",
    "zero_to_fp32.py",
    "pytorch_model_fsdp*",
    TRAINER_STATE_FILE,
    DRIFT_FOLDER,
)


def fine_tune(
    config: RunConfig,
    folder: RunFolder,
    codec: Codec,
    problems: Sequence[Row],
    judge: Judge | None,
    callbacks: Sequence[Any],
) -> None:
    """Train or resume, and save the model in the run's `final` folder."""
    quiet_libraries()
    if "wandb" in (config.grpo["report_to"] or ()) or config.grpo["report_to"] == "all":
        _start_wandb(config, folder)
    # Resumed from its last step, the trainer would take one more.
    trained = folder.checkpoint is not None and is_last(folder.checkpoint)
    if folder.checkpoint and trained and not why_no_weights(folder.checkpoint):
        _finish(folder, lambda path: _copy_model(folder.checkpoint, path))
        return
    # With one process, validate the settings before a long warm-up. With several, warm up first: building `GRPOConfig`
    # starts the distributed timeouts, and makes ZeRO-3 shard every model that is loaded afterwards.
    args = grpo_arguments(config) if process_count() == 1 else None
    base = folder.path.resolve() / BASE_FOLDER
    # Once the process group exists, only the main process can save a model. The others wait at the barrier below.
    takes_part = is_main_process() or not (torch.distributed.is_available() and torch.distributed.is_initialized())
    warm = (folder.stored_base() or warmed_up(config, codec, problems)) if config.warmup.steps and takes_part else None
    args = args or grpo_arguments(config)
    with args.main_process_first(local=False):
        if warm and warm != base and is_main_process():
            keep_copy(warm, base)
    folder.note(base_model=BASE_FOLDER if config.warmup.steps else config.model_name)

    trainer = build_trainer(config, base, args, codec, problems, judge, [TrainLog(), *callbacks])
    if trainer.pop_callback(ProgressCallback):
        trainer.add_callback(BriefProgress())
    trainer.remove_callback(PrinterCallback)
    if folder.checkpoint:
        logger.info("Resuming from %s.", folder.checkpoint)
    if folder.checkpoint and trained:
        load_shards(trainer, folder.checkpoint)
    else:
        with quick_on_cpu(trainer):
            trainer.train(resume_from_checkpoint=str(folder.checkpoint) if folder.checkpoint else None)
    _finish(folder, lambda path: trainer.save_model(str(path)))


def _start_wandb(config: RunConfig, folder: RunFolder) -> None:
    if is_main_process():
        name = config.grpo.get("run_name") or folder.path.name
        folder.note(
            wandb_id=wandb_run.ensure_run(folder.path, folder.wandb_id, name=name, config={"liftrl": config.values})
        )


def _copy_model(checkpoint: Any, target: Path) -> None:
    if is_main_process():
        shutil.copytree(checkpoint, target, ignore=shutil.ignore_patterns(*_NOT_MODEL_FILES), dirs_exist_ok=True)


def _finish(folder: RunFolder, save: Callable[[Path], None]) -> None:
    partial, final = folder.path / PARTIAL_FINAL_FOLDER, folder.path / FINAL_FOLDER
    save(partial)
    if is_main_process():
        if why := why_no_weights(partial):
            raise InputError(
                f"Training ended, but {partial} is not a model: {why}. The run is left unfinished, with its "
                "checkpoints. Save with the launcher's full state dict, and give the same command again."
            )
        shutil.rmtree(final, ignore_errors=True)
        partial.rename(final)
    folder.note(status="finished")
