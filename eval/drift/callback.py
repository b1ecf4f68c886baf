"""The callback that measures how a policy's behaviours drift while it trains."""

import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from accelerate.utils import gather_object
from transformers import TrainerCallback

from liftrl.eval.drift.log import DriftLog, set_aside, state_key
from liftrl.eval.drift.problems import HeldOutSource
from liftrl.eval.drift.wandb_log import headline, log_drift, log_headline, section
from liftrl.eval.drift.warnings import say
from liftrl.eval.gap import LIFT_REFERENCES, LiftReference
from liftrl.eval.runs.evaluation import (
    Graded,
    Problem,
    Sampling,
    describe,
    label_and_score,
    regrade,
    sample_and_grade,
)
from liftrl.eval.runs.false_steps import step_checker
from liftrl.eval.runs.files import set_folder, stored_sets
from liftrl.eval.runs.held_out import keep_held_out, trained_on
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.options import Count, NotNegative, UpToOne, fit, require
from liftrl.rewards.base.secret_arguments import keep_secrets
from liftrl.rewards.grading import Verifier, grade
from liftrl.rewards.judge import JudgeError
from liftrl.rewards.records import Labeller, Labels, Trace
from liftrl.rewards.rules import RuleLabeller
from liftrl.rewards.scoring.adapter import find_reward, find_stock_trainer
from liftrl.rewards.scoring.reward import LiftReward
from liftrl.rewards.scoring.state import store_state, stored_state
from liftrl.train import wandb_run
from liftrl.train.config.drift import check_judge_sample, check_set_names
from liftrl.train.reconsider.hook import Reconsider
from liftrl.train.sampling.context import require_room
from liftrl.train.trl_adapter.checkpoint_files import CheckpointFiles, resumed_checkpoint
from liftrl.train.trl_adapter.view import PolicyView
from liftrl.train.trl_adapter.wandb_callback import make_failures_harmless

logger = logging.getLogger(__name__)

_WANDB_STATE = "liftrl.drift.wandb"
_SHUFFLE_BUFFER = 1000  # How far ahead TRL reads a stream to shuffle it.


class DriftCallback(TrainerCallback):  # type: ignore[misc]
    """Evaluates the policy on fixed problems at step 0, every `every` steps, and at the last step.

    Writes `drift.jsonl` and `traces/` under the trainer's `output_dir`, and logs `drift/...` to W&B when `report_to`
    includes it. It samples with the trainer's tools and environment, and grades as its `LiftReward` does. Training goes
    exactly as it would without the callback.

    Args:
        problems: Held-out problems: a `datasets.Dataset`, a list of rows, a file, or a hub or benchmark name. Any that
            also occur in training are named and left out.
        name: Keeps this set apart from a run's others, in `sets/NAME/` and under `drift-NAME/...`.
        every: Steps between evaluations.
        samples: Completions of each problem. Lift within a prompt needs at least 2.
        temperature: The trainer's by default; 0 is greedy.
        max_tokens: The trainer's `max_completion_length` by default.
        seed: Of the sampling. It is the same at every step, whatever the training seed, so comparisons are paired.
        labeller: The built-in rules by default, or a `Judge`.
        judge_sample: The share of traces that the judge labels. The rules label all, and the judge corrects them.
        lift_reference: The lifts behind the gap: `evidence`, `baseline` or `paper`. By default `evidence`, and a
            resumed run keeps its own.
        system_prompt: Put before each problem that has none.
        answer_column: The column of the gold answer. By default `answer` or another usual name, or else `solution`.
        correctness, right_at: As `LiftReward` takes them. By default, those of the trainer's `LiftReward`.

    Example:
        >>> callback = DriftCallback([{"prompt": "What is 6 * 7?", "answer": "42"}], every=25, samples=8)
    """

    def __init__(
        self,
        problems: Any,
        *,
        name: str | None = None,
        every: int = 50,
        samples: int = 4,
        temperature: float | None = None,
        max_tokens: int | None = None,
        seed: int = 0,
        labeller: Labeller | None = None,
        judge_sample: float | None = None,
        lift_reference: LiftReference | None = None,
        system_prompt: str | None = None,
        answer_column: str | None = None,
        correctness: Any = None,
        right_at: float | None = None,
    ) -> None:
        if name is not None:
            check_set_names([name], "DriftCallback")
            logging.getLogger("transformers.trainer_callback").addFilter(_is_not_about_a_second_callback)
        wanted = " or ".join(LIFT_REFERENCES)
        require(lift_reference in (None, *LIFT_REFERENCES), "drift.lift_reference", lift_reference, wanted)
        by_rules = labeller is None or type(labeller) is RuleLabeller
        check_judge_sample(judge_sample, "drift.judge_sample", "labeller=Judge(...)" if by_rules else None)
        self._source = HeldOutSource(problems, system_prompt, answer_column)
        self._correctness, self._right_at = correctness, fit(right_at, UpToOne | None, "right_at")
        self._name = name
        self._place = 0  # The index among the trainer's evaluation sets. The first also logs run-level metrics.
        self._every: int = fit(every, Count, "drift.every")
        self._samples: int = fit(samples, Count, "drift.samples")
        self._temperature: float | None = fit(temperature, NotNegative | None, "drift.temperature")
        self._max_tokens: int | None = fit(max_tokens, Count | None, "drift.max_tokens")
        self._seed = seed
        self._labeller = labeller or RuleLabeller()
        self._judge_sample = judge_sample
        self._lift_reference = lift_reference

    def on_init_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer = find_stock_trainer()
        keep_secrets(args)
        if trainer is not None and _set_names(trainer)[0] == self._name and "wandb" in args.report_to:
            make_failures_harmless(trainer)
            # Assign a new list, because the handler is iterating over the old one.
            trainer.callback_handler.callbacks = [_BeforeWandb(), *trainer.callback_handler.callbacks]

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        trainer = find_stock_trainer()
        if trainer is None:
            raise InputError("DriftCallback needs TRL's GRPOTrainer. For another trainer's run, use `liftrl track`.")
        self._trainer = trainer
        self._place = _set_names(trainer).index(self._name)
        self._directory = set_folder(Path(args.output_dir), self._name)
        self._sampling = self._sampling_for(trainer)
        self._reward = find_reward(trainer, LiftReward)
        self._checker = step_checker(vars(self._reward.config)) if self._reward else None
        self._said: set[str] = set()
        view, key = PolicyView.of(trainer), state_key(self._name)
        if self._reward:
            self._reward.restore(state)
            self._reward.check_trainer(view)  # Fail early: the reward itself checks only after the first evaluation.
        stored = stored_state(state, key) if state.global_step else None
        log = DriftLog.from_checkpoint(resumed_checkpoint(trainer), self._name) if stored else None
        with _random_state_kept():
            settings = self._prepare(view, log.settings if log else {})
        self._say(state, self._standing)
        # If tool use in evaluation has changed since the checkpoint, the metrics are not comparable: start a new log.
        if stored and log and log.settings.get("episodes") == settings.get("episodes"):
            self._resume(state, log, Path(stored["directory"]), settings)
        else:
            self._start(state, settings)
        store_state(state, key, {"directory": str(self._directory.resolve())})
        CheckpointFiles.add(trainer, key, partial(self._log.save_in_checkpoint, name=self._name))
        if not self._log.rows or self._due(state):
            self._evaluate(args, state)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # This comes before the step's checkpoint, which therefore holds the evaluation.
        if self._due(state):
            self._evaluate(args, state)

    def on_log(self, args: Any, state: Any, control: Any, logs: Any = None, **_: Any) -> None:
        if "reward" in (logs or {}) and not self._place and state.is_world_process_zero and "wandb" in args.report_to:
            log_headline({"reward": logs["reward"]}, state.global_step)

    def on_epoch_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # An early stop is seen here, before `load_best_model_at_end` swaps the weights.
        if control.should_training_stop:
            self._evaluate(args, state)

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not args.load_best_model_at_end:
            self._evaluate(args, state)

    @property
    def _for_set(self) -> str:
        return "" if self._name is None else f" for the set {self._name}"

    def _sampling_for(self, trainer: Any) -> Sampling:
        max_tokens = self._max_tokens or trainer.args.max_completion_length
        if max_tokens is None:
            raise InputError("DriftCallback needs a token limit. Give it max_tokens, or set max_completion_length.")
        temperature = trainer.args.temperature if self._temperature is None else self._temperature
        return Sampling(self._samples, float(temperature), max_tokens, self._seed)

    def _prepare(self, view: PolicyView, began_with: Mapping[str, Any]) -> dict[str, Any]:
        """Choose the problems, and how they are sampled and graded. Returns these choices as the log's settings."""
        # Imported here because it imports TRL's trainer, which constructing a callback should not do.
        from liftrl.train.trl_adapter.episodes import EpisodeSampler

        trainer, verifier = self._trainer, self._choose_verifier(view)
        problems = self._source.problems(verifier, bool(trainer.environment_factories))
        episodes = EpisodeSampler(trainer)
        is_hook = isinstance(trainer.rollout_func, Reconsider)
        needed = not is_hook and episodes.is_needed([problem.row for problem in problems])
        self._verifier, self._episodes = verifier, episodes if needed else None
        reference = self._lift_reference or began_with.get("lift_reference", "evidence")

        def settings(own: Sequence[Problem]) -> dict[str, Any]:
            labelling = self._labeller, reference, self._judge_sample, view.codec.tags
            return describe(own, self._sampling, *labelling, verifier, needed)

        most = trainer.args.max_steps * trainer.args.generation_batch_size + _SHUFFLE_BUFFER
        shared = trained_on(problems, trainer.train_dataset, most, by_columns=bool(trainer.environment_factories))
        self._problems, self._standing = [each for each in problems if each.id not in shared], {}
        if shared:
            text = (
                f"{len(problems) - len(self._problems)} of {len(problems)} held-out problems{self._for_set} also occur "
                f"in training (the first is {min(shared)!r})"
            )
            if settings(problems)["problems"] == began_with.get("problems"):
                self._problems = problems
                self._standing["overlap"] = f"{text}. This run began with them, so its figures may show memorisation."
            elif not self._problems:
                own = " If the environment draws its own task, give each row a `seed`." * view.environment_grades
                raise InputError(f"{text}, so none is left to evaluate. Split some off the training set.{own}")
            else:
                self._standing["overlap"] = f"{text}, and are left out of the evaluation."
        prompts = [(each.id, each.prompt, each.images) for each in self._problems]
        require_room(prompts, view.codec, view.sampler().context, self._sampling.max_tokens, "drift.max_tokens")
        return settings(self._problems)

    def _choose_verifier(self, view: PolicyView) -> Verifier | None:
        reward = self._reward or LiftReward(variant="outcome")
        if self._correctness is None:
            verifier = reward.verifier(view, self._source.gold_columns)
        else:
            verifier = Verifier.of(self._correctness, place="DriftCallback's correctness")
        return replace(verifier, right_at=self._right_at or reward.config.right_at) if verifier else None

    def _due(self, state: Any) -> bool:
        return bool(state.global_step % self._every == 0 or state.global_step >= state.max_steps)

    def _start(self, state: Any, settings: dict[str, Any]) -> None:
        self._log = DriftLog(settings)
        if state.global_step:
            text = (
                f"The checkpoint was saved without DriftCallback{self._for_set}, so drift is measured from step "
                f"{state.global_step}. To measure it from the base model, use `liftrl track`."
            )
            self._say(state, {"late_baseline": text})
        if state.is_world_process_zero:
            # Unlike later writes, a failure here is fatal: no training is lost yet, and old files could be overwritten.
            set_aside(self._directory)
            for name, folder in stored_sets(Path(self._trainer.args.output_dir)).items():
                if not state.global_step and name not in _set_names(self._trainer):
                    set_aside(folder)  # Otherwise the report would show an earlier run's set as this run's.
            keep_held_out(self._directory, self._problems, self._verifier is not None)

    def _resume(self, state: Any, log: DriftLog, source: Path, settings: dict[str, Any]) -> None:
        self._log = log
        if changes := self._log.changes(settings):
            raise InputError(
                f"The checkpoint's drift{self._for_set} was measured with other settings, and cannot be compared: "
                f"{'; '.join(changes)}. Restore them, or resume without DriftCallback and use `liftrl track`."
            )
        if log.outdated() and (baseline := regrade(log.baseline, self._problems)) != log.baseline:
            log.baseline = baseline
            text = (
                "This version of liftrl reads some of the baseline's traces otherwise than the one that began the run. "
                "From here on, drift is measured against the new reading, and earlier rows keep the old one. For "
                "curves with one reading throughout, use `liftrl track`."
            )
            self._say(state, {"new_rules": text})
        if not self._due(state):  # Any evaluation at this step ran only because training stopped here.
            self._log.drop(state.global_step)
        if state.is_world_process_zero:
            self._log.take_over(self._directory, source)
            keep_held_out(self._directory, self._problems, self._verifier is not None)

    def _evaluate(self, args: Any, state: Any) -> None:
        if state.global_step in self._log.steps:
            return
        with _random_state_kept():
            own = label_and_score(
                self._graded(PolicyView.of(self._trainer)),
                self._sampling.temperature,
                # Tolerate a judge outage only after the baseline: drift needs its labels, and stopping then loses
                # nothing.
                _ThroughOutages(self._labeller) if self._log.rows else self._labeller,
                state.global_step,
                self._reward,
                self._checker,
                self._judge_sample,
            )
            traces = gather_object(own)
            row, warnings = self._log.add(traces, () if self._place else state.log_history, self._standing)
            self._say(state, warnings)
            if not state.is_world_process_zero:
                self._log.forget_unsaved()
                return
            try:
                self._log.save(self._directory)
            except OSError as error:  # The checkpoint that follows matters more, and holds the row too.
                logger.warning("The drift files could not be written (%s); the next evaluation tries again.", error)
            if "wandb" in args.report_to:
                log_drift(row, traces, section(self._name), headline(row, self._place, self._name))

    def _graded(self, view: PolicyView) -> list[Graded]:
        """This rank's share of the samples. A problem's samples stay on one rank."""
        sampling, count = self._sampling, len(self._problems)
        arguments: dict[str, Any] = {"loop": view.loop, "trainer_state": view.state}
        share = range(count * view.rank // view.ranks, count * (view.rank + 1) // view.ranks)
        if self._episodes is None:
            # A rank with no problems still samples: it is a collective.
            own, seeded = self._problems[share.start : share.stop], replace(sampling, seed=self._seed + view.rank)
            return sample_and_grade(own, view.sampler(), view.codec, seeded, self._verifier, **arguments)
        graded = []
        rows = [problem.row for problem in self._problems]
        for batch in self._episodes.batches(rows, *astuple(sampling)):
            problems = [self._problems[each.problem] for each in batch]
            attempts = [
                each.parsed.attempt(problem.gold, each.row, each.completion, each.environment)
                for each, problem in zip(batch, problems, strict=True)
            ]
            verdicts = grade(attempts, self._verifier, view.codec, **arguments)
            for each, verdict in zip(batch, verdicts, strict=True):
                graded.append((each.problem, each.sample, each.row["prompt"], each.parsed, verdict))
        everyone = sorted(gather_object(graded), key=lambda each: each[:2])
        return [
            Graded(replace(self._problems[index], prompt=prompt), sample, parsed, verdict)
            for index, sample, prompt, parsed, verdict in everyone
            if index in share
        ]

    def _say(self, state: Any, warnings: dict[str, str]) -> None:
        for kind, text in warnings.items():
            if kind not in self._said and state.is_world_process_zero:
                say(logger, kind, text, state.global_step, self._name)
            self._said.add(kind)


def _set_names(trainer: Any) -> list[str | None]:
    """The names of the trainer's evaluation sets, in the order of `stored_sets`. Raises on duplicates."""
    names = [each._name for each in trainer.callback_handler.callbacks if isinstance(each, DriftCallback)]
    if names.count(None) > 1:
        raise InputError(
            "Two DriftCallbacks have no name, and one would overwrite the other. Name all but one, as in "
            'DriftCallback(problems, name="ood").'
        )
    check_set_names(filter(None, names), "DriftCallback")
    return sorted(names, key=lambda name: name or "")


def _is_not_about_a_second_callback(record: logging.LogRecord) -> bool:
    """Filter out transformers' warning about duplicate callbacks: each named set has its own `DriftCallback`."""
    return f"adding a {DriftCallback}" not in record.getMessage()


class _BeforeWandb(TrainerCallback):  # type: ignore[misc]
    """Runs ahead of the trainer's W&B callback, which would ask for a login, and start a new run on each resume."""

    def on_train_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        with wandb_run.tolerated("look for a login"):
            wandb_run.go_offline_without_login()
        if run := stored_state(state, _WANDB_STATE):
            wandb_run.ensure_run(Path.cwd(), run["id"], project=run["project"] or None, name=args.run_name)

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        import wandb

        if wandb.run is not None and not wandb.run.disabled:
            store_state(state, _WANDB_STATE, {"id": wandb.run.id, "project": wandb.run.project})


class _ThroughOutages:
    """A labeller whose judge may be down: the labels are then unknown, and training goes on."""

    def __init__(self, labeller: Labeller) -> None:
        self.name = labeller.name
        self._labeller = labeller

    def label(self, traces: Sequence[Trace], correct: Any = None, images: Any = None) -> list[Labels]:
        try:
            return self._labeller.label(traces, correct, images)
        except JudgeError as error:
            logger.warning("This drift evaluation has no behaviour labels. %s", error)
            return [Labels(self.name) for _ in traces]


@contextmanager
def _random_state_kept() -> Iterator[None]:
    """Restore the Python and NumPy RNGs, which a judge's retries or user code may use. The sampler keeps torch's."""
    python_state, numpy_state = random.getstate(), np.random.get_state()
    try:
        yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)
