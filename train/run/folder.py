"""A run's folder: what it was started with, whether it has finished, and where to carry on from."""

import json
import logging
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from liftrl.rewards.base.atomic import atomic_open, write_json, write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import KEPT_DEFAULTS
from liftrl.rewards.base.secrets import redact, without_secrets
from liftrl.rewards.base.stored_files import (
    AB_FILE,
    BASE_FOLDER,
    CHECKPOINT_PREFIX,
    DRIFT_FILE,
    FINAL_FOLDER,
    HELD_OUT_FILE,
    PARTIAL_FINAL_FOLDER,
    RUN_FILE,
    SET_ASIDE_FOLDER,
    read_run,
)
from liftrl.rewards.records import FORMAT_VERSION
from liftrl.train.config.files import changed_keys, merge
from liftrl.train.config.load import RunConfig, is_main_process, process_count
from liftrl.train.run.checkpoints import list_checkpoints, why_incomplete
from liftrl.train.run.lock import locked

logger = logging.getLogger(__name__)

# These may change between a crash and its restart, because none of them changes what is learned or measured.
_FREE_TO_CHANGE = (
    "output_dir",
    "resume_from_checkpoint",
    "report_to",
    "run_name",
    "disable_tqdm",
    "save_total_limit",
    "ddp_timeout",
    "vllm_server_*",
    "vllm_group_port",
    "vllm_gpu_memory_utilization",
    "judge.base_url",
    "judge.concurrency",
    "judge.max_outage_steps",
    "judge.max_retries",
    "judge.timeout",
)
_WORK = (f"{CHECKPOINT_PREFIX}*", DRIFT_FILE, FINAL_FOLDER, AB_FILE, "*.safetensors")


def changes_that_matter(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The keys that differ between two configs, of those that may not change in the middle of a run."""
    changed = changed_keys(without_secrets(old), without_secrets(new))
    return [key for key in changed if not any(fnmatchcase(key, free) for free in _FREE_TO_CHANGE)]


class RunFolder:
    """A run's output folder. Every process reads it and makes the same decisions. Only the main process writes."""

    def __init__(self, config: RunConfig) -> None:
        self.path = config.output_dir
        self._config = config
        self._record, whole = self._look()
        self._seen = dict(self._record), whole
        self.checkpoint = self._asked_checkpoint() or (whole[-1] if whole else None)
        if self.checkpoint and self._record:
            changed = changes_that_matter(self._record["config"], json.loads(json.dumps(config.values)))
            self._refuse_change(changed + ["the number of processes"] * (self._record["processes"] != process_count()))

    @property
    def wandb_id(self) -> str | None:
        return self._record.get("wandb_id") if self.checkpoint else None

    def stored_base(self) -> Path | None:
        """The warmed-up model that the checkpoint was trained from, if the run resumes and that is still there."""
        if self.checkpoint is None:
            return None
        for run in (self.checkpoint.parent, self.path):
            if (run / BASE_FOLDER).exists():
                return run.resolve() / BASE_FOLDER
        if KEPT_DEFAULTS in read_run(self.checkpoint.parent):
            raise InputError(
                f"{self.checkpoint.parent / BASE_FOLDER} is missing, and this release would warm up another model than "
                "the run began with. Restore that folder, or give a new --output_dir."
            )
        return None

    def check_problems(self, **fingerprints: str) -> None:
        """Refuse to resume if the problems have changed. A fingerprint that run.json lacks is not checked."""
        for name, fingerprint in fingerprints.items():
            if self.checkpoint and self._record.get(name, fingerprint) != fingerprint:
                self._refuse_change([f"the {name} in {self._config.data.dataset_name}"])
            self._record[name] = fingerprint

    @contextmanager
    def claimed(self, held_out: Sequence[Mapping[str, Any]]) -> Iterator[None]:
        """Lock the folder, write run.json and the held-out problems, and move incomplete checkpoints aside."""
        if not is_main_process():
            yield
            return
        with locked(self.path, "train"):
            # Loading the problems takes a while, and the other ranks rely on the folder as it was before that.
            if self._look() != self._seen:
                raise InputError(
                    f"Another run wrote to {self.path} while this one was starting. Give the same command again to "
                    "resume from where that one stopped, or give a new --output_dir."
                )
            values, kept = self._config.values, self._record.get(KEPT_DEFAULTS, {})
            if changed_keys(values, merge(values, kept)):  # An old run with no checkpoint restarts with new values.
                del self._record[KEPT_DEFAULTS]
            self.note(status="running", config=values, processes=process_count())
            self._set_aside_partial_checkpoints()
            shutil.rmtree(self.path / PARTIAL_FINAL_FOLDER, ignore_errors=True)
            write_held_out(self.path, held_out, "images")
            yield

    def note(self, **facts: Any) -> None:
        """Add to run.json."""
        self._record = {**self._record, "format_version": FORMAT_VERSION, **facts}
        if is_main_process():
            write_json(self.path / RUN_FILE, redact(self._record))

    def _look(self) -> tuple[dict[str, Any], list[Path]]:
        """The folder's record and whole checkpoints as they are now. A folder that holds other work is refused."""
        record = read_run(self.path)
        if (self.path / RUN_FILE).exists() and "format_version" not in record:
            raise InputError(f"{self.path / RUN_FILE} is not a liftrl run's record. Give a new --output_dir.")
        self._refuse_other_work(record)
        return record, [path for path in list_checkpoints(self.path) if not why_incomplete(path, need_optimizer=True)]

    def _refuse_other_work(self, record: Mapping[str, Any]) -> None:
        if self.path.is_file():
            raise InputError(f"output_dir {self.path} is a file. Give a folder.")
        if record.get("status") == "finished":
            raise InputError(f"{self.path} holds a finished run, which is left as it is. Give a new --output_dir.")
        asked_anew = self._config.grpo.get("resume_from_checkpoint") is False
        if (asked_anew or record.get("config", {}).get("save_only_model")) and list_checkpoints(self.path):
            cause = "resume_from_checkpoint is false" if asked_anew else "it saved with save_only_model"
            raise InputError(
                f"{self.path} holds an unfinished run, and {cause}, so it cannot resume. Give a new --output_dir."
            )
        if not record and (found := [path.name for name in _WORK for path in self.path.glob(name)]):
            raise InputError(
                f"{self.path} holds other work ({found[0]}), which is left as it is. Give a new --output_dir."
            )

    def _asked_checkpoint(self) -> Path | None:
        asked = self._config.grpo.get("resume_from_checkpoint")
        if not isinstance(asked, str):
            return None
        if cause := why_incomplete(asked, need_optimizer=True):
            raise InputError(
                f"Cannot resume from {asked}: {cause}. Leave resume_from_checkpoint out to use the last whole one."
            )
        return Path(asked)

    def _refuse_change(self, changed: Sequence[str]) -> None:
        if changed:
            raise InputError(
                f"{self.path} holds an unfinished run, and this has changed since it started: {', '.join(changed)}. "
                f"Undo the change, or resume with the config that it began with: liftrl train {self.path}. "
                "Or give a new --output_dir."
            )

    def _set_aside_partial_checkpoints(self) -> None:
        """The trainer would count a partial checkpoint against `save_total_limit`, and later write into it."""
        for path in list_checkpoints(self.path):
            if cause := why_incomplete(path, need_optimizer=True):
                target = self.path / SET_ASIDE_FOLDER / path.name
                logger.warning("%s cannot be resumed from: %s. It is moved to %s.", path.name, cause, target)
                shutil.rmtree(target, ignore_errors=True)
                target.parent.mkdir(exist_ok=True)
                path.rename(target)


def write_held_out(directory: Path, rows: Sequence[Mapping[str, Any]], images_folder: str) -> None:
    """Write the problems that `track`, `study` and `probe` use by default. Images are saved as separate files."""
    stored = []
    for index, row in enumerate(rows):
        names = [f"{images_folder}/{index}-{number}.png" for number in range(len(row.get("images") or ()))]
        for name, image in zip(names, row.get("images") or (), strict=True):
            with atomic_open(directory / name) as file:
                image.save(file, "PNG")
        stored.append({**row, "images": names} if "images" in row else row)
    write_jsonl(directory / HELD_OUT_FILE, stored)
