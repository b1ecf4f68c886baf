"""The finished runs that an A/B test compares: reading them, and checking that they can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from liftrl.eval.runs.false_steps import step_checker, stored_checker
from liftrl.eval.runs.files import (
    EvaluatedSample,
    read_drift,
    read_drift_settings,
    read_traces,
    read_train_log,
    set_folder,
    stored_sets,
    trace_table,
    track_folders,
)
from liftrl.eval.stats.table import TraceTable
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import DRIFT_FILE, read_run
from liftrl.rewards.scorers.chosen import Chosen
from liftrl.train.config.files import changed_keys


@dataclass(frozen=True, eq=False)
class EvaluatedRun:
    """A run's first and last evaluation, and how they were made."""

    directory: Path
    evaluations: Path  # The folder of its drift.jsonl.
    record: dict[str, Any]  # Empty for a run that `liftrl train` did not make.
    drift: list[dict[str, Any]]
    first: TraceTable
    last: TraceTable
    problems: dict[str, int]  # Each problem's id, and a hash of its prompt and gold answer.
    settings: dict[str, Any]
    tokens_by_step: dict[int, float]  # Rollout tokens so far, at each step that was logged.
    checker: Chosen | None  # The scorer of steps that its reward names, or whose values its traces hold.
    problems_folder: Path  # Where its held_out.jsonl would lie.

    @property
    def rollout_tokens(self) -> float | None:
        return max(self.tokens_by_step.values(), default=None)

    @property
    def config(self) -> dict[str, Any]:
        return self.record.get("config") or {}

    @property
    def seed(self) -> int | None:
        return self.config.get("seed")

    @property
    def last_step(self) -> int:
        return int(self.drift[-1]["step"])


def read_arms(
    folders: Mapping[str, Sequence[Path]], name: str | None = None
) -> tuple[dict[str, list[EvaluatedRun]], list[str]]:
    """Each arm's usable runs on the set `name`, and warnings. Runs evaluated on different problems are refused."""
    arms: dict[str, list[EvaluatedRun]] = {arm: [] for arm in folders}
    warnings: list[str] = []
    seen: set[Path] = set()
    for arm, directories in folders.items():
        for directory in directories:
            if directory.resolve() in seen:
                raise InputError(f"{directory} is listed twice. A repeat is no new evidence; list each run once.")
            seen.add(directory.resolve())
            stored = read_run(directory)
            evaluations = _evaluations(directory).get(name)
            if evaluations is None or _unfinished(stored):
                lacks = f"has no {DRIFT_FILE}" if name is None else f"has no evaluations of the set {name}"
                why = "did not finish" if _unfinished(stored) or not directory.exists() else lacks
                warnings.append(f"{directory} {why}, and is left out of {arm}.")
            else:
                arms[arm].append(_read(directory, name, evaluations, stored))
    runs = [run for found in arms.values() for run in found]
    if not runs:
        raise InputError(
            f"No run can be compared: {warnings[0]} Finish the runs, or evaluate them with `liftrl track`."
        )
    for run in runs:
        _require_same_problems(runs[0], run)
    if len({(run.last.labellers, run.last.better_labellers) for run in runs}) > 1:
        warnings.append("The runs have different labellers, so their gaps may only show how the labellers differ.")
    if len({run.drift[-1].get("format_version") for run in runs}) > 1:
        warnings.append(
            "Different releases of liftrl evaluated the runs, and may grade answers differently. For one grading, "
            "evaluate all with `liftrl track`, and compare the folders that it writes."
        )
    for arm, found in arms.items():
        if any(run.last.same_as(other.last) for index, run in enumerate(found) for other in found[:index]):
            warnings.append(
                f"Two runs of {arm} ended with the same results. If one is a copy, intervals are too narrow."
            )
    return arms, warnings


def shared_baseline(runs: Sequence[EvaluatedRun]) -> TraceTable:
    """The first evaluations of these runs as one table. Runs that drew the very same samples count once."""
    distinct = [run for index, run in enumerate(runs) if not any(run.first.same_as(r.first) for r in runs[:index])]
    if len(distinct) == 1:
        return distinct[0].first
    return trace_table([row for run in distinct for row in read_traces(run.evaluations, run.drift[0]["step"])])


def set_names(folders: Mapping[str, Sequence[Path]]) -> list[str | None]:
    """The sets that some finished run was evaluated on, the unnamed one first."""
    finished = (run for runs in folders.values() for run in runs if not _unfinished(read_run(run)))
    return sorted({name for run in finished for name in _evaluations(run)}, key=lambda name: name or "") or [None]


def _unfinished(record: Mapping[str, Any]) -> bool:
    return bool(record) and record.get("status") != "finished"


def _evaluations(directory: Path) -> dict[str | None, Path]:
    """Each set's folder: the run's own, or else the one that `liftrl track` wrote."""
    own = {name: folder for name, folder in stored_sets(directory).items() if read_drift(folder)}
    tracked = list(track_folders(directory).values())
    if len(tracked) > 1 and not own:
        raise InputError(f"{directory} was tracked at several temperatures. Name one, such as {tracked[0]}.")
    return {**stored_sets(tracked[0]), **own} if len(tracked) == 1 else own


def _read(directory: Path, name: str | None, evaluations: Path, record: dict[str, Any]) -> EvaluatedRun:
    drift = read_drift(evaluations)
    first, last = (read_traces(evaluations, row["step"]) for row in (drift[0], drift[-1]))
    if not last or _problems(first) != _problems(last):
        raise InputError(
            f"{evaluations} has no traces of the same problems at steps {drift[0]['step']} and {drift[-1]['step']}. "
            "Restore its traces folder, or evaluate it again with `liftrl track`."
        )
    settings = {**read_drift_settings(evaluations), "temperature": last[0].temperature}
    spent = {row["step"]: row["num_tokens"] for row in read_train_log(directory) if row.get("num_tokens") is not None}
    tables = trace_table(first), trace_table(last)
    checker = step_checker((record.get("config") or {}).get("reward")) or stored_checker(last)
    return EvaluatedRun(
        directory,
        evaluations,
        record,
        drift,
        *tables,
        _problems(last),
        settings,
        spent,
        checker,
        set_folder(directory, name),
    )


def _problems(rows: Sequence[EvaluatedSample]) -> dict[str, int]:
    return {row.problem_id: hash(orjson.dumps([row.prompt, row.answer], option=orjson.OPT_SORT_KEYS)) for row in rows}


def _require_same_problems(first: EvaluatedRun, run: EvaluatedRun) -> None:
    both = f"{first.directory} and {run.directory}"
    if different := changed_keys(first.problems, run.problems):
        raise InputError(
            f"{both} were evaluated on different problems ({len(different)} differ, such as {different[0]!r}), so they "
            "cannot be paired. Evaluate both on the same problems with `liftrl track`."
        )
