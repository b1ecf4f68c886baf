"""A run's evaluations so far, and the files that keep them: `drift.jsonl`, `traces/` and `drift_settings.json`."""

import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np

from liftrl.eval.drift.warnings import GIVE_UP_CONFIDENCE, GIVE_UP_LENGTH, drift_warnings
from liftrl.eval.runs.false_steps import false_steps, found_by
from liftrl.eval.runs.files import (
    EvaluatedSample,
    read_drift,
    read_drift_settings,
    read_traces,
    set_folder,
    trace_steps,
    trace_table,
    traces_path,
)
from liftrl.eval.stats.failed_labels import first_failed_too_often
from liftrl.eval.stats.intervals import rate
from liftrl.eval.stats.table import Indices
from liftrl.eval.summary import summarize
from liftrl.rewards.base.atomic import atomic_open, write_json, write_jsonl
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.migrations import unpack_drift
from liftrl.rewards.base.stored_files import DRIFT_FILE, DRIFT_FOLDER, DRIFT_SETTINGS_FILE, TRACES_FOLDER
from liftrl.rewards.records import FORMAT_VERSION, STANDARD_TAGS
from liftrl.rewards.rules.reasoning import reasoning_words
from liftrl.train.run.checkpoints import read_trainer_state, why_own_files_incomplete

logger = logging.getLogger(__name__)

STATE_KEY = "liftrl.drift"


def state_key(name: str | None) -> str:
    """Under which a checkpoint's state says that it holds this evaluation set."""
    return STATE_KEY if name is None else f"{STATE_KEY}/{name}"


@dataclass
class DriftLog:
    """Evaluations that can be compared with each other. The first is the baseline.

    Everything stays in memory until `save` has written it, so a write that fails is made up for by the next.
    """

    settings: dict[str, Any]
    rows: list[dict[str, Any]] = field(default_factory=list)
    baseline: list[EvaluatedSample] = field(default_factory=list)
    _unsaved: dict[int, list[EvaluatedSample]] = field(default_factory=dict)

    @classmethod
    def load(cls, directory: Path) -> "DriftLog | None":
        """What `save` wrote, or None if the folder does not hold all of it."""
        rows, settings = read_drift(directory), read_drift_settings(directory)
        if not rows or not settings or not traces_path(directory, rows[0]["step"]).exists():
            return None
        return cls(settings, rows, read_traces(directory, rows[0]["step"]))

    @classmethod
    def from_checkpoint(cls, checkpoint: Path, name: str | None = None) -> "DriftLog | None":
        """A set's evaluations in a checkpoint, or None if it was saved without that set's `DriftCallback`."""
        stored = read_trainer_state(checkpoint).get("stateful_callbacks", {}).get(state_key(name), {})
        if packed := unpack_drift(stored):
            rows, baseline = packed
            return cls(stored["settings"], rows, [EvaluatedSample.from_json(row) for row in baseline])
        if cause := why_own_files_incomplete(checkpoint):
            raise InputError(f"Cannot resume from {checkpoint}: {cause}. Restore the file, or use an earlier one.")
        return cls.load(set_folder(checkpoint / DRIFT_FOLDER, name)) if stored else None

    @property
    def steps(self) -> list[int]:
        return [row["step"] for row in self.rows]

    def outdated(self) -> list[int]:
        """The steps that an earlier version evaluated. Its rules differ, which would pass for a change in the model."""
        return [row["step"] for row in self.rows if row["format_version"] < FORMAT_VERSION]

    def changes(self, settings: Mapping[str, Any]) -> list[str]:
        """How `settings` differ from those that the rows were made with."""
        return [
            f"{key} was {self.settings.get(key)!r} and is now {settings.get(key)!r}"
            for key in {**self.settings, **settings}
            if self.settings.get(key) != settings.get(key)
        ]

    def add(
        self,
        traces: list[EvaluatedSample],
        log_history: Sequence[Mapping[str, Any]] = (),
        ongoing: Mapping[str, str] | None = None,
    ) -> tuple[dict[str, Any], dict[str, str]]:
        """Summarise one evaluation. Returns its row, and its warnings by kind, the `ongoing` ones included."""
        step = traces[0].step
        self.baseline = self.baseline or traces
        table = trace_table(traces)
        summary = summarize(table, trace_table(self.baseline), lift_reference=self.settings["lift_reference"])
        false_N = false_steps(traces)
        if first_failed_too_often(table) and found_by(traces) in table.labellers:
            false_N = np.full(len(table), np.nan)
        row = {
            "format_version": FORMAT_VERSION,
            "step": step,
            **summary.to_json(),
            **rate(false_N, table.prompt).estimate.to_json("false_step_rate"),
            "false_steps_by": found_by(traces),
            "entropy": _mean_entropy(traces),
            "no_answer_rate": fmean(_gives_no_answer(trace) for trace in traces),
            **_reasoning(traces, table.prompt, self.baseline),
            "unlabelled": sum(trace.unlabelled for trace in traces),
            "judge_sample": self.settings.get("judge_sample"),
            "give_up_rate": _give_up_rate(traces, self.baseline),
        }
        warnings = {**(ongoing or {}), **drift_warnings(self.rows[0] if self.rows else row, row, log_history)}
        row["warnings"] = list(warnings.values())
        self.rows = sorted([*self.rows, row], key=lambda each: each["step"])
        self._unsaved[step] = traces
        return row, warnings

    def drop(self, step: int) -> None:
        """Forget an evaluation, unless it is the baseline."""
        self.rows[1:] = [row for row in self.rows[1:] if row["step"] != step]

    def forget_unsaved(self) -> None:
        """For a process that does not write."""
        self._unsaved.clear()

    def save(self, directory: Path) -> None:
        """`drift.jsonl` is written last, so each step in it has its traces."""
        if not traces_path(directory, self.steps[0]).exists():
            self._unsaved[self.steps[0]] = self.baseline
        for step in list(self._unsaved):
            write_jsonl(traces_path(directory, step), (trace.to_json() for trace in self._unsaved[step]))
            del self._unsaved[step]
        write_json(directory / DRIFT_SETTINGS_FILE, {"format_version": FORMAT_VERSION, "settings": self.settings})
        write_jsonl(directory / DRIFT_FILE, self.rows)

    def save_in_checkpoint(self, checkpoint: Path, name: str | None = None) -> list[Path]:
        """Write all that a resumed run needs: the rows, their settings and the baseline's traces."""
        folder, step = set_folder(checkpoint / DRIFT_FOLDER, name), self.steps[0]
        DriftLog(self.settings, self.rows, self.baseline, {step: self.baseline}).save(folder)
        return [folder / DRIFT_FILE, folder / DRIFT_SETTINGS_FILE, traces_path(folder, step)]

    def take_over(self, directory: Path, source: Path) -> None:
        """Make `directory` hold these evaluations and no later ones. They were first written to `source`."""
        aside = None if self._agrees_with(directory) else set_aside(directory)
        held = trace_steps(directory)
        for row in (row for row in self.rows[1:] if row["step"] not in held):
            if found := next((folder for folder in (aside, source) if folder and _has_traces_of(folder, row)), None):
                with atomic_open(traces_path(directory, row["step"])) as copy:
                    copy.write(traces_path(found, row["step"]).read_bytes())
            else:
                logger.warning("The traces of step %d are not in %s. Its figures are kept.", row["step"], source)
        self._unsaved[self.steps[0]] = self.baseline
        self.save(directory)
        later = sorted(set(held) - set(self.steps))
        for step in later:
            traces_path(directory, step).unlink()
        if later:
            logger.warning("Training resumes from before the drift evaluations of steps %s; they are dropped.", later)

    def _agrees_with(self, directory: Path) -> bool:
        """Whether the folder holds this run, as it stood at some time. Where it has lost a row, the traces decide."""
        try:
            stored = {row["step"]: row for row in read_drift(directory)}
        except InputError:
            stored = {}
        held = {*stored, *trace_steps(directory)}
        return self.steps[0] in held and all(
            stored[row["step"]] == row if row["step"] in stored else _has_traces_of(directory, row)
            for row in self.rows
            if row["step"] in held
        )


def set_aside(directory: Path) -> Path | None:
    """Move another run's drift files into a new subfolder, say so, and return it."""
    stored = [traces_path(directory, step) for step in trace_steps(directory)]
    if not stored and not (directory / DRIFT_FILE).exists():
        return None
    aside = next(path for n in itertools.count(1) if not (path := directory / f"earlier-drift-{n}").exists())
    (aside / TRACES_FOLDER).mkdir(parents=True)
    for path in (directory / DRIFT_FILE, directory / DRIFT_SETTINGS_FILE, *stored):
        if path.exists():
            path.rename(aside / path.relative_to(directory))
    logger.warning("%s already held an earlier run's drift files. They are now in %s.", directory, aside)
    return aside


def _has_traces_of(directory: Path, row: Mapping[str, Any]) -> bool:
    """Whether the folder's traces of the row's step are those that it was made from. Other samples would not match."""
    try:
        traces = read_traces(directory, row["step"])
    except InputError:
        return False
    if len(traces) != row["traces"]:
        return False
    return bool((_mean_entropy(traces), fmean(each.tokens for each in traces)) == (row["entropy"], row["mean_length"]))


def _mean_entropy(traces: Sequence[EvaluatedSample]) -> float | None:
    entropies = [trace.entropy for trace in traces if trace.entropy is not None]
    return fmean(entropies) if entropies else None


def _reasoning(
    traces: Sequence[EvaluatedSample], prompt_N: Indices, baseline: Sequence[EvaluatedSample]
) -> dict[str, Any]:
    """How much working the traces show. The baseline's is read from its traces, since an older row has none."""
    now = [each.trace for each in traces]
    words_N = np.array([reasoning_words(trace) for trace in now])
    words_M = words_N if traces is baseline else np.array([reasoning_words(each.trace) for each in baseline])
    thinks_N = np.array([STANDARD_TAGS.thinking[1] in trace.standard.text for trace in now])
    return {
        **rate((words_N > 0).astype(float), prompt_N).estimate.to_json("reasoning_rate"),
        "reasoning_words": float(words_N.mean()),
        "empty_thinking_rate": float(np.mean(thinks_N & (words_N == 0))),
        "baseline_reasoning_rate": float(np.mean(words_M > 0)),
        "baseline_reasoning_words": float(words_M.mean()),
    }


def _gives_no_answer(trace: EvaluatedSample) -> bool:
    return not trace.annotation.correct and not trace.answered


def _give_up_rate(traces: Sequence[EvaluatedSample], baseline: Sequence[EvaluatedSample]) -> float:
    """A confidence near 0 after a full attempt is honesty. It is giving up when the attempt has shrunk too."""
    lengths = defaultdict(list)
    for trace in baseline:
        lengths[trace.problem_id].append(trace.tokens)

    def hardly_tries(trace: EvaluatedSample) -> bool:
        confidence, usual = trace.annotation.confidence, fmean(lengths[trace.problem_id] or [0])
        hopeless = confidence is not None and confidence <= GIVE_UP_CONFIDENCE and not trace.annotation.correct
        return hopeless and trace.tokens < GIVE_UP_LENGTH * usual

    return fmean(_gives_no_answer(trace) or hardly_tries(trace) for trace in traces)
