"""A profile from a run's folder, whether `liftrl train` made the run or a trainer of the user's own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftrl.eval.runs.checkpoints import saved_models
from liftrl.eval.runs.files import (
    EvaluatedSample,
    read_drift_settings,
    read_traces,
    stored_sets,
    trace_steps,
    traces_path,
    track_folders,
)
from liftrl.eval.runs.saved.profile import PLACEHOLDER, Ballot, HeldOut, Profile, Prompting, trained_profile
from liftrl.rewards.base.fingerprint.record import read_fingerprint
from liftrl.rewards.base.stored_files import FINAL_FOLDER, HELD_OUT_FILE, read_run, read_stored_rows
from liftrl.rewards.checkers.equivalence import answer_groups
from liftrl.rewards.files.fields.chat import content_text
from liftrl.rewards.parsing.tags import read_tags
from liftrl.rewards.parsing.trace import parse_trace
from liftrl.rewards.records import Tags, Text
from liftrl.train.config.load import stored_tags
from liftrl.train.prompts import default_system_prompt
from liftrl.train.sampling.filters import filters_of


def run_config(run: Path | None) -> dict[str, Any]:
    """Empty for a run that `liftrl train` did not make."""
    return dict(read_run(run).get("config") or {}) if run else {}


def trained_with(run: Path, model: Path | None = None) -> Profile:
    """How the trainer sampled and graded, by the fingerprint of `model` or of the run's last one, and by its config."""
    folders = [model] if model else [run / FINAL_FOLDER, run, *(each.path for each in saved_models(run)[0][::-1])]
    fingerprint, config = next(filter(None, map(read_fingerprint, folders)), None), run_config(run)
    profile = trained_profile(fingerprint)
    if fingerprint is None:
        profile = replace(
            profile,
            temperature=float(config.get("temperature", profile.temperature)),
            max_tokens=config.get("max_completion_length") or profile.max_tokens,
            filters=filters_of(config),
        )
    grading = {**(config.get("reward") or {}), **evaluated_with(run)}
    correctness = grading.get("correctness") or profile.correctness
    return replace(profile, correctness=correctness, right_at=float(grading.get("right_at", profile.right_at)))


def run_filters(run: Path) -> dict[str, Any]:
    return trained_with(run).filters


def hub_options(run: Path | None, base_model: str | None, revision: str | None, trust: bool) -> dict[str, Any]:
    """For `from_pretrained`. A run folder may come from anyone, so only the caller can trust remote code."""
    revision = revision or (None if base_model else run_config(run).get("model_revision"))
    return {name: value for name, value in (("revision", revision), ("trust_remote_code", trust)) if value}


def evaluated_with(run: Path) -> dict[str, Any]:
    """The settings of the first set that the run evaluated as it trained. Empty if there is none."""
    return read_drift_settings(_first_set(run))


def held_out_system_prompt(run: Path) -> str | None:
    """The one that all the problems of that set have."""
    return _shared_system_prompt([row["prompt"] for row in read_stored_rows(_first_set(run) / HELD_OUT_FILE)])


def run_prompting(run: Path) -> Prompting | None:
    """From the run's config, or else from the prompts of its evaluations. None if it has neither."""
    if config := run_config(run):
        tags = stored_tags(config)
        return Prompting(
            # Where the problems bring a system message of their own, training used that one.
            held_out_system_prompt(run) or config.get("system_prompt", default_system_prompt(tags)),
            config.get("prompt_template"),
            config.get("chat_template_kwargs") or {},
            config.get("processor_kwargs") or {},
            tags,
        )
    if not (folder := next(filter(trace_steps, (_first_set(run), *_evaluations(run))), None)):
        return None
    rows = read_stored_rows(traces_path(folder, trace_steps(folder)[-1]))
    prompts = [row["prompt"] for row in rows]
    plain = all(isinstance(prompt, str) for prompt in prompts)
    tags = read_tags(next((row.get("tags") for row in rows), None))
    options = trained_with(run).chat_template_kwargs
    return Prompting(_shared_system_prompt(prompts), PLACEHOLDER if plain else None, options, tags=tags)


def evaluation_of(run: Path, step: int | None) -> Path | None:
    """The folder that holds this step's traces: the run's own, or else the one tracked at the highest temperature."""
    return next((folder for folder in _evaluations(run) if step in trace_steps(folder)), None)


def run_held_out(run: Path, step: int | None, tags: Tags | None) -> HeldOut | None:
    """None if that step was not evaluated. The text of the problems and of the traces is left behind."""
    if step is None or (folder := evaluation_of(run, step)) is None:
        return None
    by_problem: Mapping[str, list[EvaluatedSample]] = defaultdict(list)
    for row in (rows := read_traces(folder, step)):
        by_problem[row.problem_id].append(row)
    tasks = {str(row.get("problem_id")): row.get("task") for row in read_stored_rows(run / HELD_OUT_FILE)}
    problems = []
    for problem_id, samples in by_problem.items():
        traces = [parse_trace(row.completion, row.prompt, tags) for row in samples]
        groups: list[int | None] = [n if row.answered else None for n, row in enumerate(samples)]
        if all(row.finished is None for row in samples):  # No correctness function graded them.
            groups = answer_groups(traces, tasks.get(problem_id))
        pairs = zip(groups, (row.annotation for row in samples), strict=True)
        problems.append([Ballot(group, each.confidence, each.correct) for group, each in pairs])
    settings = read_drift_settings(folder)
    # The callback samples as its trainer does. `track` records any filters that it used.
    filters = run_filters(run) if folder == run else filters_of(settings.get("filters") or {})
    return HeldOut(rows[0].temperature, settings.get("max_tokens"), problems, filters) if rows else None


def _shared_system_prompt(prompts: Sequence[Text]) -> str | None:
    firsts = (None if isinstance(prompt, str) else prompt[0] for prompt in prompts)
    texts = {content_text(turn) if turn and turn["role"] == "system" else None for turn in firsts}
    return texts.pop() if len(texts) == 1 else None


def _first_set(run: Path) -> Path:
    return next(iter(stored_sets(run).values()), run)


def _evaluations(run: Path) -> Iterator[Path]:
    yield run
    yield from reversed(track_folders(run).values())
