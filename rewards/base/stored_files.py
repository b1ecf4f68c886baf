"""The names of the files that liftrl stores, and reading one back with its format version checked."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import migrate_run
from liftrl.rewards.base.secrets import without_secrets
from liftrl.rewards.records import FORMAT_VERSION

# In a run's folder.
RUN_FILE = "run.json"
TRAIN_LOG_FILE = "train_log.jsonl"
HELD_OUT_FILE = "held_out.jsonl"
BASE_FOLDER = "base"
FINAL_FOLDER = "final"
PARTIAL_FINAL_FOLDER = "final.partial"
SET_ASIDE_FOLDER = "set-aside"
CHECKPOINT_PREFIX = "checkpoint-"
# A series of evaluations: in a run's folder, in each of `track`'s, and in a checkpoint's DRIFT_FOLDER.
DRIFT_FILE = "drift.jsonl"
DRIFT_SETTINGS_FILE = "drift_settings.json"
TRACES_FOLDER = "traces"
SETS_FOLDER = "sets"  # A folder for each named evaluation set, laid out as the folder above it is.
# In a checkpoint.
TRAINER_STATE_FILE = "trainer_state.json"
DRIFT_FOLDER = "drift"
# What the other commands write.
TRACK_FOLDER, INSIGHT_FILE, WANDB_RUN_FILE = "track", "insight.json", "wandb_run.json"
STUDY_FOLDER, STUDY_FILE, STUDY_TRACES_FILE = "study", "study.json", "study_traces.jsonl"
PROBE_FOLDER, PROBE_FILE = "probe", "probe.json"
AUDIT_FILE, EXAMPLES_FILE = "audit.json", "examples.jsonl"
PLAN_FILE, AB_FILE = "plan.json", "ab.json"
REPORT_FILE = "report.html"
LOCK_FILE = ".lock"


def check_version(stored: Mapping[str, Any], place: object) -> None:
    """Refuse a record that a later liftrl stored. One with no `format_version` passes."""
    version = stored.get("format_version") or FORMAT_VERSION
    if not isinstance(version, int | float) or version > FORMAT_VERSION:
        raise InputError(
            f"{place} has format_version {version!r}, so it comes from a newer liftrl: this one reads up to "
            f"{FORMAT_VERSION}. Upgrade liftrl."
        )


def read_stored(path: str | Path) -> dict[str, Any]:
    """A JSON file that liftrl wrote."""
    return _parse(Path(path).read_bytes(), str(path))


def read_stored_rows(path: str | Path, *, appended: bool = False) -> list[dict[str, Any]]:
    """A JSONL file that liftrl wrote, or no rows if it is absent. With `appended`, an unended last line is left out."""
    lines = Path(path).read_bytes().split(b"\n") if Path(path).exists() else [b""]
    if appended:
        lines.pop()
    return [_parse(line, f"{path}, line {number}") for number, line in enumerate(lines, 1) if line.strip()]


def read_run(directory: str | Path, *, as_stored: bool = False) -> dict[str, Any]:
    """The record that `liftrl train` keeps of a run, with the settings that it began with. Empty for any other folder.

    Secrets, redacted or in an old run's clear text, are left out unless `as_stored`.
    """
    path = Path(directory) / RUN_FILE
    record = migrate_run(read_stored(path)) if path.exists() else {}
    return record if as_stored else dict(without_secrets(record))


def _parse(text: bytes, place: str) -> dict[str, Any]:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError as error:
        raise InputError(f"{place} is not JSON ({error.msg}). Restore the file from a copy, or remove it.") from None
    if not isinstance(value, dict):
        raise InputError(f"{place} is not a JSON object. Restore the file from a copy, or remove it.")
    check_version(value, place)
    return value
