"""From a model and problems to a file of answers."""

import logging
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from tqdm import tqdm

from liftrl.eval.generate.attempts import attempt_batch
from liftrl.eval.generate.options import Options
from liftrl.eval.generate.output import open_output, read_answers
from liftrl.eval.generate.plan import Plan, make_plan
from liftrl.eval.generate.problems import posed
from liftrl.eval.generate.result import Generated
from liftrl.eval.generate.rows import answer_rows, outcomes_of
from liftrl.eval.generate.settings import Settings
from liftrl.eval.generate.threshold import Outcome, fit_threshold, held_out_outcomes
from liftrl.eval.runs.backend import Backend
from liftrl.eval.runs.evaluation import Problem
from liftrl.eval.runs.saved.model import find_model
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import build_section
from liftrl.rewards.base.reward_functions import check_arguments
from liftrl.rewards.base.stored_files import read_run
from liftrl.rewards.files.annotated import check_output
from liftrl.rewards.files.formats.rows import Source
from liftrl.rewards.files.formats.table import Row
from liftrl.rewards.files.problems import SOURCE_ROW, read_problems
from liftrl.rewards.grading import ANSWER
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.sampler import Sampler

logger = logging.getLogger(__name__)
# After this many samples without a confidence, the model is taken to state none.
SAMPLES_TO_SEE_A_CONFIDENCE = 32


def generate(
    model: str | Path,
    problems: Source | Sequence[str],
    output: str | Path | None = None,
    *,
    columns: Mapping[str, str] | None = None,
    split: str | None = None,
    config: str | None = None,
    benchmark: str | None = None,
    encoding: str | None = None,
    **options: Any,
) -> Generated:
    """Answer each problem, with a confidence.

    Args:
        model: A run's folder, one of its checkpoints, an export, or any model's folder or hub id.
        problems: A list of questions, or anything that `read_problems` reads. Gold answers are optional.
        output: A JSONL file to stream the rows to. Called again, `generate` goes on where the file ends.
        columns, split, config, benchmark, encoding: For `read_problems`.
        options: The flags of `liftrl generate`, such as `samples`, `abstain_below` and `target_error`.
    """
    asked = build_section(Options, "generate", options)
    path = None if output is None else _checked_output(Path(output).expanduser(), problems)
    source: Any = problems
    if isinstance(problems, list | tuple):
        source = [{"prompt": row} if isinstance(row, str) else row for row in problems]
    reading: dict[str, Any] = {"split": split, "config": config, "benchmark": benchmark, "encoding": encoding}
    by_function = asked.correctness not in (None, ANSWER)
    reading |= {"columns": columns, "need_answers": False, "keep_source": by_function}
    rows = read_problems(source, gold=not by_function, **reading)

    saved = find_model(model, asked.base_model, asked.model_revision, asked.trust_remote_code)
    if saved.run == Path(model) and read_run(model).get("status", "finished") != "finished":
        logger.warning("%s has not finished, so its last whole checkpoint answers: %s.", model, saved.path)
    plan = make_plan(asked, saved.profile)
    if plan.verifier:
        check_arguments(plan.verifier.name, plan.verifier.function, {name for row in rows for name in row[SOURCE_ROW]})
    elif plan.whole_replies:
        rows = read_problems(source, gold=False, **reading)
    codec = saved.codec(plan.prompting)
    backend = Backend(asked.backend, asked.samples_at_once, asked.vllm_args, plan.filters, **saved.hub_options)
    posed_problems = posed(rows, plan, codec)
    backend.require_room(saved.path, saved.base, codec, posed_problems, plan.max_tokens)
    settings, threshold = Settings.of(plan, asked, saved, codec, rows), None
    if asked.target_error is not None:
        outcomes = (
            _graded(Path(asked.fit_on).expanduser(), settings) if asked.fit_on else held_out_outcomes(saved, plan)
        )
        threshold = fit_threshold(outcomes, asked.target_error)
        settings = replace(settings, abstain_below=threshold.value)

    with open_output(path, settings, [problem.id for problem in posed_problems]) as written, closing(backend):
        if (done := len(written.rows)) < len(rows):
            sampler = backend.open(saved.path, saved.base, codec)
            batches = _batches(sampler, codec, posed_problems, done, plan, settings, asked.samples_at_once)
            by_confidence = plan.vote != "majority" and (plan.samples > 1 or settings.abstain_below is not None)
            for batch in _once_a_confidence_is_seen(batches) if by_confidence and not done else batches:
                written.add(batch)
    return Generated(written.rows, threshold)


def _batches(
    sampler: Sampler, codec: Codec, problems: Sequence[Problem], done: int, plan: Plan, settings: Settings, at_once: int
) -> Iterator[list[Row]]:
    """The rows after the first `done`. A batch that a crash cut short is drawn again whole, for the same draws."""
    size = max(at_once // plan.samples, 1)
    interval = 0.1 if sys.stderr.isatty() else 30  # A log file gets its progress too, but seldom.
    with tqdm(total=len(problems), initial=done, unit=" problems", mininterval=interval) as bar:
        for start in range(done - done % size, len(problems), size):
            batch = problems[start : start + size]
            pairs = list(zip(batch, attempt_batch(batch, start, sampler, codec, plan), strict=True))
            new = answer_rows(pairs[max(done - start, 0) :], codec, plan, settings)
            yield new
            bar.update(len(new))


def _once_a_confidence_is_seen(batches: Iterator[list[Row]]) -> Iterator[list[Row]]:
    """Hold rows back until a sample states a confidence, so that a model that never does leaves no file."""
    held: list[Row] = []
    attempts: list[Row] = []
    for batch in batches:
        held += batch
        attempts = [attempt for row in held for attempt in row["attempts"]]
        if any(attempt["confidence"] is not None for attempt in attempts):
            yield held
            yield from batches
            return
        if len(attempts) >= SAMPLES_TO_SEE_A_CONFIDENCE:
            break
    cut_off = sum(attempt["cut_off"] for attempt in attempts)
    raise InputError(
        f"The model stated no confidence in its first {len(attempts)} samples, so it cannot abstain or vote by one. "
        + (f"{cut_off} of them ran into the token limit: raise --max_tokens. " if cut_off else "")
        + "Check --system_prompt, or go by agreement, with --samples K --vote majority. The first sample ended in "
        f"{attempts[0]['first_pass'][-100:]!r}."
    )


def _graded(path: Path, settings: Settings) -> list[Outcome]:
    rows = read_answers(path)
    if changed := sorted({name for row in rows for name in settings.differences_for_a_fit(row)}):
        raise InputError(
            f"{path} was made with other settings ({', '.join(changed)}), so a threshold fitted on it would not hold "
            "for these answers. Generate it again with the same ones."
        )
    if not (outcomes := outcomes_of(rows)):
        raise InputError(f"No row of {path} has a verdict. Generate it with gold answers, or with --correctness.")
    return outcomes


def _checked_output(path: Path, problems: object) -> Path:
    if path.suffix.lower() in (".gz", ".zst", ".bz2", ".xz", ".zip"):
        raise InputError(f"The output is written row by row, so {path} cannot be compressed. End its name in .jsonl.")
    check_output(path, Path(problems).expanduser() if isinstance(problems, str | Path) else path / "no input")
    return path
