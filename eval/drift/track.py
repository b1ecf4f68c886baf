"""Evaluating the base model and every checkpoint of a run, as `DriftCallback` would have."""

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from liftrl.eval.drift.log import DriftLog, set_aside
from liftrl.eval.drift.wandb_log import headline, log_drift, section
from liftrl.eval.drift.warnings import say
from liftrl.eval.runs.backend import Backend
from liftrl.eval.runs.checkpoints import Checkpoint
from liftrl.eval.runs.evaluation import Problem, Sampling, describe, evaluate, label_again, regrade
from liftrl.eval.runs.files import (
    EvaluatedSample,
    read_drift,
    read_traces,
    set_folder,
    stored_sets,
    track_folder,
    track_folders,
)
from liftrl.rewards.base.atomic import write_json
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import FINAL_FOLDER, WANDB_RUN_FILE, read_stored
from liftrl.rewards.grading import Verifier
from liftrl.rewards.records import FORMAT_VERSION, Labeller
from liftrl.rewards.scorers.chosen import Chosen
from liftrl.train import wandb_run
from liftrl.train.run.checkpoints import why_incomplete
from liftrl.train.sampling.codec import Codec

logger = logging.getLogger(__name__)
_PROMPTS_COUNT = " The problems' hash covers how they are prompted, which --system_prompt and --plain_prompts set."


class _Series(NamedTuple):
    """One set at one temperature."""

    name: str | None
    sampling: Sampling


@dataclass
class Tracker:
    """Evaluates what `directory` does not hold yet. `samplings` differ in temperature, and each has a folder.

    `problems` are the unnamed set, and may be empty if there are named `sets`.

    It reads the folder once, so hold the folder's lock from before it is made until it is done.
    """

    directory: Path
    base_model: str
    problems: Sequence[Problem]
    samplings: Sequence[Sampling]
    labeller: Labeller
    codec: Codec  # One for all steps: a run may have trained with another template than its base's.
    backend: Backend
    lift_reference: str = "evidence"
    to_wandb: bool = False
    on_row: Callable[[float, Mapping[str, Any]], None] = lambda temperature, row: None
    checker: Chosen | None = None  # Of false steps.
    sets: Mapping[str, Sequence[Problem]] = field(default_factory=dict)
    judge_sample: float | None = None  # The share of traces that `labeller` labels, to correct the rules.
    verifier: Verifier | None = None  # Grades in place of the gold answers.
    limits: Mapping[str | None, int] = field(default_factory=dict)  # A set's own `max_tokens`.
    _logs: dict[_Series, DriftLog] = field(default_factory=dict, init=False)
    _said: set[tuple[str | None, str]] = field(default_factory=set, init=False)

    def __post_init__(self) -> None:
        self._problems: dict[str | None, Sequence[Problem]] = {None: self.problems} if self.problems else {}
        self._problems.update(sorted(self.sets.items()))
        stored = {name: self._stored(name) for name in self._problems}
        for name, sampling in itertools.product(self._problems, self.samplings):
            folder = self._folder(series := _Series(name, sampling))
            log = stored[name].get(folder)
            if log is None:
                set_aside(folder)
            self._logs[series] = log or DriftLog(self._settings(name, sampling.temperature))

    def retry_labels(self, checkpoints: Sequence[Checkpoint]) -> None:
        """Label stored traces on which a judge failed, or which an earlier version's rules read otherwise.

        All rows are made anew, since the baseline may change.
        """
        histories = {checkpoint.step: checkpoint.log_history for checkpoint in checkpoints}
        for series, earlier in self._logs.items():
            folder, problems = self._folder(series), self._problems[series.name]
            stored = (read_traces(folder, step) for step in earlier.outdated())
            outdated = any(regrade(traces, problems) != traces for traces in stored)
            if not outdated and not any(row["unlabelled"] for row in earlier.rows):
                continue
            log = DriftLog(earlier.settings)
            for row in earlier.rows:
                traces = read_traces(folder, row["step"])
                if outdated and row["step"] in earlier.outdated():
                    traces = regrade(traces, problems)
                history = () if self._place(series) else histories.get(row["step"], ())
                log.add(label_again(traces, problems, self.labeller), history)[0]["checkpoint"] = row["checkpoint"]
            if outdated:
                logger.warning("%s was labelled by an earlier version's rules, so its figures are made anew.", folder)
                set_aside(folder)
            log.save(folder)
            self._logs[series] = log

    def catch_up(self, checkpoints: Sequence[Checkpoint]) -> int:
        """Evaluate the base model and these checkpoints, where that is not done. Returns how many were."""
        base = Checkpoint(0, Path(self.base_model), [], False, "base")
        evaluated = 0
        for checkpoint in (base, *(each for each in checkpoints if each.step > 0)):
            waiting = [series for series in self._logs if not self._done(series, checkpoint)]
            if waiting:
                evaluated += self._evaluate(checkpoint, waiting, checkpoints[-1].path if checkpoints else None)
        return evaluated

    def traces(self) -> Iterator[EvaluatedSample]:
        """Every trace of the first set that the directory holds, one step's in memory at a time."""
        sets = [stored_sets(folder) for folder in track_folders(self.directory).values()]
        first = min((name for found in sets for name in found), key=lambda name: name or "", default=None)
        for folder in (found[first] for found in sets if first in found):
            for row in read_drift(folder):
                yield from read_traces(folder, row["step"])

    def _settings(self, name: str | None, temperature: float) -> dict[str, Any]:
        labelling = self.labeller, self.lift_reference, self.judge_sample, self.codec.tags, self.verifier
        return {
            **describe(self._problems[name], self._sampling(name, self.samplings[0]), *labelling),
            "temperature": temperature,
            "base_model": self._base_name(),
            "backend": self.backend.name,
            "chat_template_kwargs": self.codec.chat_template_kwargs,
            **({"filters": self.backend.filters} if self.backend.filters else {}),
        }

    def _sampling(self, name: str | None, shared: Sampling) -> Sampling:
        return replace(shared, max_tokens=self.limits.get(name, shared.max_tokens))

    def _stored(self, name: str | None) -> dict[Path, DriftLog | None]:
        """A set's evaluations so far. Other temperatures must agree too: the shift analyses pool them all."""
        folders = (set_folder(folder, name) for folder in track_folders(self.directory).values())
        stored = {folder: DriftLog.load(folder) for folder in folders}
        for folder, log in stored.items():
            if log and (changes := log.changes(self._settings(name, log.settings["temperature"]))):
                raise InputError(
                    f"{folder} was evaluated with other settings, and the two cannot be mixed: {'; '.join(changes)}. "
                    "Repeat the earlier settings, or give another --output_dir."
                    + _PROMPTS_COUNT
                    * any(change.startswith("problems") for change in changes)
                )
        return stored

    def _done(self, series: _Series, checkpoint: Checkpoint) -> bool:
        stored = {row["step"]: row.get("checkpoint") for row in self._logs[series].rows}
        if stored.get(checkpoint.step, checkpoint.fingerprint) != checkpoint.fingerprint:
            logger.warning("%s was saved anew since it was evaluated, so it is evaluated again.", checkpoint.path)
        return stored.get(checkpoint.step) == checkpoint.fingerprint

    def _evaluate(self, checkpoint: Checkpoint, waiting: Sequence[_Series], latest: Path | None) -> bool:
        model = str(checkpoint.path) if checkpoint.step else self.base_model
        try:
            sampler = self.backend.open(model, self.base_model, self.codec, latest)
        except (OSError, ValueError):
            if not checkpoint.step or (checkpoint.path.name == FINAL_FOLDER or not why_incomplete(checkpoint.path)):
                raise
            logger.warning("%s is skipped: the run removed it before its turn came.", checkpoint.path)
            return False
        for series in waiting:
            problems, sampling, log = self._problems[series.name], self._sampling(*series), self._logs[series]
            traces = evaluate(
                problems,
                sampler,
                self.codec,
                sampling,
                self.labeller,
                checkpoint.step,
                None,
                self.checker,
                self.judge_sample,
                self.verifier,
            )
            log.drop(checkpoint.step)
            row, warnings = log.add(traces, () if self._place(series) else checkpoint.log_history)
            row["checkpoint"] = checkpoint.fingerprint
            log.save(self._folder(series))
            self.on_row(sampling.temperature, {**row, "set": series.name})
            if self.to_wandb:
                self._to_wandb(series, row, traces, warnings)
        return True

    def _to_wandb(
        self, series: _Series, row: Mapping[str, Any], traces: Sequence[EvaluatedSample], warnings: Mapping[str, str]
    ) -> None:
        self._start_wandb()
        name, sampling = series
        headlines = headline(row, self._place(series), name) if sampling == self.samplings[0] else None
        log_drift(row, traces, f"{section(name)}-T{sampling.temperature:g}", headlines)
        for kind, text in warnings.items():
            if (name, kind) not in self._said:
                say(logger, kind, text, row["step"], name)
            self._said.add((name, kind))

    def _place(self, series: _Series) -> int:
        return list(self._problems).index(series.name)

    def _start_wandb(self) -> None:
        """Later calls on the same folder continue the same W&B run."""
        note = self.directory / WANDB_RUN_FILE
        earlier = read_stored(note)["id"] if note.exists() else None
        name = "-".join(self.directory.resolve().parts[-2:])
        run_id = wandb_run.ensure_run(self.directory, earlier, name=name, job_type="track")
        if run_id is None:
            self.to_wandb = False
        elif earlier is None:
            write_json(note, {"format_version": FORMAT_VERSION, "id": run_id})

    def _folder(self, series: _Series) -> Path:
        return set_folder(track_folder(self.directory, series.sampling.temperature), series.name)

    def _base_name(self) -> str:
        """The same from any working directory, and after a run is moved with its base model inside."""
        base = Path(self.base_model)
        if not base.exists():
            return self.base_model
        inside = base.resolve().is_relative_to(self.directory.resolve().parent)
        return os.path.relpath(base.resolve(), self.directory.resolve()) if inside else str(base.resolve())
