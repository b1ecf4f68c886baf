"""Reading a run folder: its drift rows, stored traces, training log and settings."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from liftrl.eval.stats.table import TraceTable
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import (
    DRIFT_FILE,
    DRIFT_SETTINGS_FILE,
    SETS_FOLDER,
    TRACES_FOLDER,
    TRACK_FOLDER,
    TRAIN_LOG_FILE,
    read_stored,
    read_stored_rows,
)
from liftrl.rewards.parsing.trace import parse_turns
from liftrl.rewards.records import FORMAT_VERSION, Annotation, Labels, Tags, Text, Trace

BETTER_KEY = "better_labels"
_LEFT_OUT_IF_NULL = ("reward", "tags", BETTER_KEY, "finished", "turns")


@dataclass(frozen=True, slots=True)
class EvaluatedSample:
    """One sample of one problem at one step: a line of `traces/step-N.jsonl`, with its text exactly as sampled."""

    step: int
    problem_id: str
    sample: int
    temperature: float
    prompt: Text
    completion: str
    answer: str | None  # The gold answer. The model's is `annotation.answer`.
    unanswerable: bool
    entropy: float | None  # Mean over the completion's tokens, in nats.
    tokens: int
    annotation: Annotation
    reward: dict[str, Any] | None = None  # Each term of a LiftReward, and "total".
    tags: Tags | None = None
    better_labels: Labels | None = None  # The judge's labels, if the trace is in the `judge_sample`.
    finished: bool | None = None  # Only where a correctness function graded it: a finished reply counts as an answer.
    turns: list[dict[str, str]] | None = None  # An episode's messages. `completion` then joins the model's own.

    @property
    def trace(self) -> Trace:
        own = [turn["content"] for turn in self.turns or () if turn["role"] == "assistant"]
        return parse_turns(own or [self.completion], self.prompt, self.tags)

    @property
    def answered(self) -> bool:
        """Whether it commits to an answer."""
        annotation = self.annotation
        return annotation.answer is not None and not annotation.abstains if self.finished is None else self.finished

    @property
    def unlabelled(self) -> bool:
        """Whether a judge failed on it."""
        labels = self.better_labels or self.annotation.labels
        return bool(self.completion) and all(label is None for label in labels.behaviors.values())

    def to_json(self) -> dict[str, Any]:
        stored = {name: getattr(self, name) for name in self.__slots__}
        stored |= {"annotation": self.annotation.to_json(), "tags": self.tags and self.tags.to_json()}
        stored[BETTER_KEY] = self.better_labels and msgspec.json.decode(msgspec.json.encode(self.better_labels))
        kept = {name: value for name, value in stored.items() if value is not None or name not in _LEFT_OUT_IF_NULL}
        return {"format_version": FORMAT_VERSION, **kept}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "EvaluatedSample":
        optional = {"answer": None, "unanswerable": False, "entropy": None}
        return msgspec.convert({**optional, **stored, "annotation": Annotation.from_json(stored["annotation"])}, cls)


def trace_table(rows: Sequence[EvaluatedSample]) -> TraceTable:
    """The rows as the statistics take them."""
    return TraceTable.from_annotations(
        [row.problem_id for row in rows],
        [row.annotation for row in rows],
        [row.tokens for row in rows],
        [row.unanswerable for row in rows],
        [row.better_labels for row in rows],
    )


def traces_path(directory: str | Path, step: int) -> Path:
    return Path(directory) / TRACES_FOLDER / f"step-{step:06d}.jsonl"


def trace_steps(directory: str | Path) -> list[int]:
    """The steps whose traces are stored, in order."""
    names = (path.name for path in (Path(directory) / TRACES_FOLDER).glob("step-*.jsonl"))
    return sorted(int(match[1]) for name in names if (match := re.fullmatch(r"step-(\d+)\.jsonl", name)))


def read_traces(directory: str | Path, step: int) -> list[EvaluatedSample]:
    path = traces_path(directory, step)
    if not path.exists():
        raise InputError(f"{path} is missing. Restore the file, or evaluate again.")
    try:
        return [EvaluatedSample.from_json(row) for row in read_stored_rows(path)]
    except (KeyError, msgspec.ValidationError) as error:
        raise InputError(f"{path} has a damaged row ({error!r}). Restore the file, or evaluate again.") from None


def read_drift(directory: str | Path) -> list[dict[str, Any]]:
    """One row per evaluation, by step. Empty when the folder has none."""
    return read_stored_rows(Path(directory) / DRIFT_FILE)


def read_drift_settings(directory: str | Path) -> dict[str, Any]:
    """How the evaluations were made. Empty when the folder does not say."""
    path = Path(directory) / DRIFT_SETTINGS_FILE
    return dict(read_stored(path)["settings"]) if path.exists() else {}


def read_train_log(directory: str | Path) -> list[dict[str, Any]]:
    """One row per training log. Empty for a run that `liftrl train` did not make."""
    return read_stored_rows(Path(directory) / TRAIN_LOG_FILE, appended=True)


def set_folder(directory: Path, name: str | None) -> Path:
    """Where an evaluation set's files lie. The unnamed set's lie in `directory` itself."""
    return directory if name is None else directory / SETS_FOLDER / name


def stored_sets(directory: Path, file: str = DRIFT_FILE) -> dict[str | None, Path]:
    """The folder of each set that has this file, by name. The unnamed set comes first."""
    names = [None, *sorted(path.parent.name for path in directory.glob(f"{SETS_FOLDER}/*/{file}"))]
    return {name: set_folder(directory, name) for name in names if (set_folder(directory, name) / file).exists()}


def track_folder(directory: Path, temperature: float) -> Path:
    return directory / f"temperature-{temperature:g}"


def track_folders(directory: str | Path) -> dict[float, Path]:
    """The folders that `liftrl track` wrote, by temperature. Each is read like a run folder."""
    found = [*Path(directory).glob("temperature-*"), *Path(directory).glob(f"{TRACK_FOLDER}/temperature-*")]
    matches = ((re.fullmatch(r"temperature-(\d+(?:\.\d+)?(?:e-\d+)?)", path.name), path) for path in found)
    return dict(sorted((float(match[1]), path) for match, path in matches if match and stored_sets(path)))


def last_traces(directory: str | Path) -> Path | None:
    """The traces of a run's last evaluation: its own, or else those tracked at the highest temperature."""
    for folder in (directory, *reversed(track_folders(directory).values())):
        if steps := trace_steps(folder):
            return traces_path(folder, steps[-1])
    return None
