"""The flags for a model, its problems and its sampling, shared by the commands that sample."""

import argparse
import json
import logging
import math
import random
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.stored_files import HELD_OUT_FILE, TRAINER_STATE_FILE
from liftrl.scripts.trace_flags import add_tags_flag

if TYPE_CHECKING:
    from liftrl.eval.runs.backend import Backend
    from liftrl.eval.runs.evaluation import Problem, Sampling
    from liftrl.eval.runs.saved.profile import Profile
    from liftrl.rewards.grading import Verifier
    from liftrl.train.sampling.codec import Codec

logger = logging.getLogger(__name__)
_COLUMNS = ("prompt", "answer", "id", "options", "images")
_DEFAULTS = {"samples": 4, "temperature": 1.0, "max_tokens": 512, "seed": 0}
_FILTERS = ("top_p", "top_k", "min_p", "repetition_penalty")


def at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(word: str) -> float:
        if not least <= (value := kind(word)) < math.inf:
            raise argparse.ArgumentTypeError(f"give {least} or more, not {word}")
        return value

    return number


def above_zero(most: float = math.inf) -> Callable[[str], float]:
    def number(word: str) -> float:
        if not 0 < (value := float(word)) <= most or math.isinf(value):
            raise argparse.ArgumentTypeError(
                f"give a number above 0{f' and up to {most}' * (most < math.inf)}, not {word}"
            )
        return value

    return number


def share(word: str) -> float:
    if not 0 <= (value := float(word)) <= 1:
        raise argparse.ArgumentTypeError(f"give a number from 0 to 1, not {word}")
    return value


def json_object(word: str) -> dict[str, Any]:
    if not isinstance(value := json.loads(word), dict):
        raise argparse.ArgumentTypeError('give a JSON object, such as {"name": 1}')
    return value


def add_model_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("model").add_argument
    add("--base_model", metavar="MODEL", help="the start model (default: from run.json, the adapter or the model card)")
    add("--model_revision", metavar="NAME", help="of a hub model (default: the run's)")
    add("--trust_remote_code", action="store_true", help="as in transformers; it is never taken from a run")
    add("--chat_template_kwargs", type=json_object, metavar="JSON", help="for the chat template (default: the run's)")
    add("--plain_prompts", action="store_true", help="give text prompts to the model as they are, not as a user turn")


def add_source_flags(group: "argparse._ArgumentGroup") -> None:
    """How to read the problems, wherever they are named."""
    add = group.add_argument
    add("--dataset_config", metavar="NAME", help="of a hub data set")
    add("--dataset_split", metavar="NAME", help="of a hub data set or a folder, or a workbook's sheet")
    add("--encoding", metavar="NAME", help="of a file of problems, such as cp1251 (default: detected)")
    for role in _COLUMNS:
        add(f"--{role}_column", metavar="NAME", help="if it does not have a usual name")


def add_correctness_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("grading").add_argument
    add(
        "--correctness", metavar="NAME", help="a reward function, as in my_module.tests_pass; or 'answer' for gold ones"
    )
    add(
        "--right_at", type=above_zero(1), metavar="R", help="its least value that is right (default: the run's, else 1)"
    )


def add_sampling_flags(parser: argparse.ArgumentParser) -> None:
    add_model_flags(parser)
    add_correctness_flags(parser)
    add_tags_flag(parser)
    problems = parser.add_argument_group("problems")
    add = problems.add_argument
    add("--dataset_name", metavar="SOURCE", help="a file, hub data set or benchmark (default: the run's held-out ones)")
    add_source_flags(problems)
    add("--max_problems", type=at_least(1), metavar="N", help="use a fixed random choice of this many")
    add("--system_prompt", metavar="TEXT", help="or 'default' for liftrl's format, or 'none' (default: the run's)")

    sampling = parser.add_argument_group("sampling", "Defaults are those of the run's own evaluations, where known.")
    add = sampling.add_argument
    add("--samples", type=at_least(1), metavar="N", help=f"of each problem (else {_DEFAULTS['samples']})")
    add("--max_tokens", type=at_least(1), metavar="N", help=f"of each sample (else {_DEFAULTS['max_tokens']})")
    add("--top_p", type=above_zero(1), metavar="P", help="1 turns it off")
    add("--top_k", type=at_least(0), metavar="K", help="0 turns it off")
    add("--min_p", type=share, metavar="P", help="0 turns it off")
    add("--repetition_penalty", type=above_zero(), metavar="R", help="1 turns it off")
    add("--seed", type=at_least(0), metavar="N", help="of the sampling (else 0)")
    add("--backend", choices=("transformers", "vllm"), default="transformers", help="default: transformers")
    add("--batch_size", type=at_least(1), default=32, metavar="N", help="with transformers (default: 32)")
    add("--vllm_args", type=json_object, metavar="JSON", help='for vllm.LLM, such as {"tensor_parallel_size": 2}')


def hub_options(args: argparse.Namespace, run: Path | None) -> dict[str, Any]:
    from liftrl.eval.runs.saved import from_run

    return from_run.hub_options(run, args.base_model, args.model_revision, args.trust_remote_code)


def columns_from_flags(args: argparse.Namespace) -> dict[str, str]:
    return {role: name for role in _COLUMNS if (name := getattr(args, f"{role}_column")) is not None}


def refuse_episodes(args: argparse.Namespace, run: Path | None) -> None:
    from liftrl.eval.runs.saved.from_run import evaluated_with

    evaluated = evaluated_with(run) if run else {}
    if _trained(args, run).tools or evaluated.get("episodes") or _logged_tool_calls(run or Path(args.model)):
        raise InputError(
            f"{run or args.model} was trained on episodes with tools or an environment, which this command cannot give "
            "it, so the figures would be wrong. DriftCallback evaluates it with them, as it trains."
        )


def verifier_from_flags(args: argparse.Namespace, run: Path | None) -> "Verifier | None":
    """What grades the samples; None for the gold answers. A model that cannot be sampled as trained is refused."""
    from liftrl.eval.runs.saved.correctness import named_verifier
    from liftrl.rewards.grading import ANSWER

    refuse_episodes(args, run)
    profile = _trained(args, run)
    trained = profile.correctness or ANSWER
    if args.correctness is None and trained != ANSWER:
        raise InputError(
            f"{run or args.model} was graded by the function {trained!r:.80}, and code that a folder names is not run "
            "unasked. Name the function with --correctness, by its import path or with --plugin FILE.py. For "
            "problems that have gold answers, give --correctness answer."
        )
    return named_verifier(args.correctness, args.right_at, profile)


def problems_from_flags(
    args: argparse.Namespace, run: Path | None, verifier: "Verifier | None" = None
) -> list[dict[str, Any]]:
    from liftrl.rewards.files.problems import PROMPT_ALONE, read_problems, told_apart

    source = args.dataset_name
    if source is None:
        if run is None or not (run / HELD_OUT_FILE).exists():
            where = f"{run} has no {HELD_OUT_FILE}" if run else "There are no problems to sample"
            raise InputError(f"{where}. Name held-out problems with --dataset_name.")
        source = run / HELD_OUT_FILE
    columns = columns_from_flags(args)
    if verifier and not args.dataset_name:  # A run's own prompts are stored whole.
        columns |= PROMPT_ALONE
    encoding = args.encoding if args.dataset_name else None  # A run's own files are UTF-8.
    reading = {"split": args.dataset_split, "config": args.dataset_config, "encoding": encoding}
    reading["keep"] = None if verifier else ("facts",)
    rows = read_problems(source, columns=columns, gold=verifier is None, keep_source=verifier is not None, **reading)
    rows = told_apart(rows) if verifier else rows
    if args.max_problems and args.max_problems < len(rows):
        # Not the first ones: data sets are often sorted by subject or difficulty.
        rows = [rows[index] for index in sorted(random.Random(0).sample(range(len(rows)), args.max_problems))]
    return rows


def prompted(
    rows: list[dict[str, Any]],
    args: argparse.Namespace,
    run: Path | None,
    codec: "Codec",
    fallback: str | None,
    verifier: "Verifier | None" = None,
) -> "list[Problem]":
    """The problems as the model should see them. `fallback` is the system prompt when nothing else names one."""
    from liftrl.eval.runs.evaluation import gradable_problems
    from liftrl.eval.runs.saved.from_run import held_out_system_prompt
    from liftrl.rewards.base.reward_functions import check_arguments
    from liftrl.train.prompts import SYSTEM_PROMPT, default_system_prompt, with_system_prompt

    own = args.dataset_name is None  # A run's held-out problems are stored as it prompted them.
    default, trained = default_system_prompt(codec.tags), _trained(args, run).prompting
    system_prompt = args.system_prompt and {"default": default, "none": None}.get(
        args.system_prompt, args.system_prompt
    )
    if system_prompt and args.plain_prompts:
        raise InputError("--plain_prompts leaves no place for a system prompt. Drop it, or --system_prompt.")
    if not own and not args.plain_prompts:
        if trained:
            prompting = trained.overridden(args.system_prompt, args.tags)
            rows = [{**row, "prompt": prompting.apply(row["prompt"], codec.chats)} for row in rows]
            system_prompt = None
        elif codec.chats:
            rows = [{**row, "prompt": with_system_prompt(row["prompt"], None)} for row in rows]
            if args.system_prompt is None:
                system_prompt = default if fallback == SYSTEM_PROMPT else fallback
                if run and held_out_system_prompt(run) not in (None, system_prompt):
                    logger.warning(
                        "The problems of %s do not get the system prompt that the run's held-out problems have. To "
                        "prompt them alike, give it with --system_prompt.",
                        args.dataset_name,
                    )
    problems = gradable_problems(rows, system_prompt, verifier)
    if verifier:  # Fail now, not after the sampling.
        check_arguments(verifier.name, verifier.function, {name: None for each in problems for name in each.row})
    for problem in problems:
        if problem.images and not codec.takes_images:
            raise InputError(f"Problem {problem.id!r} has images, but the model is text-only. Use other problems.")
    return problems


def sampling_from_flags(args: argparse.Namespace, run: Path | None, temperature: float | None) -> "Sampling":
    from liftrl.eval.runs.evaluation import Sampling
    from liftrl.eval.runs.saved.from_run import evaluated_with

    profile, evaluated = _trained(args, run), evaluated_with(run) if run else {}
    trained = {"temperature": profile.temperature, "max_tokens": profile.max_tokens}
    given = {"samples": args.samples, "temperature": temperature, "max_tokens": args.max_tokens, "seed": args.seed}

    def setting(name: str) -> Any:
        return next(each[name] for each in (given, evaluated, trained, _DEFAULTS) if each.get(name) is not None)

    return Sampling(setting("samples"), float(setting("temperature")), setting("max_tokens"), setting("seed"))


def codec_from_flags(args: argparse.Namespace, run: Path | None, model: str, base_model: str | None) -> "Codec":
    from liftrl.eval.runs.saved.from_run import evaluated_with
    from liftrl.eval.runs.saved.model import prompting_codec
    from liftrl.rewards.parsing.tags import read_tags

    profile = _trained(args, run)
    # A trainer of the user's own has no config, but its evaluations record its marks.
    tags = read_tags(evaluated_with(run).get("tags")) if run else None
    recorded = replace(profile.prompting_or_default, tags=tags)
    prompting = (profile.prompting or recorded).overridden(None, args.tags)
    if args.chat_template_kwargs is not None:
        prompting = replace(prompting, chat_template_kwargs=args.chat_template_kwargs)
    return prompting_codec(model, base_model, prompting, profile, hub_options(args, run))


def backend_from_flags(
    args: argparse.Namespace, run: Path | None, filters: Mapping[str, Any] | None = None
) -> "Backend":
    """`filters` take the place of those that the model trained with. The flags outrank both."""
    from liftrl.eval.runs.backend import Backend
    from liftrl.train.sampling.filters import filters_of

    if args.vllm_args and args.backend != "vllm":
        raise InputError("--vllm_args was given without vLLM. Add --backend vllm.")
    given = {name: value for name in _FILTERS if (value := getattr(args, name)) is not None}
    chosen = filters_of({**(_trained(args, run).filters if filters is None else filters), **given})
    return Backend(args.backend, args.batch_size, args.vllm_args, chosen, **hub_options(args, run))


def _trained(args: argparse.Namespace, run: Path | None) -> "Profile":
    """What an export, a checkpoint or a run says of how its model was prompted, sampled and graded."""
    from liftrl.eval.runs.saved.from_run import run_config, run_prompting, trained_with
    from liftrl.eval.runs.saved.profile import model_profile

    if run is None:
        return model_profile(args.model, args.model_revision)
    return replace(trained_with(run), prompting=run_prompting(run) if run_config(run) else None)


def _logged_tool_calls(folder: Path) -> bool:
    """In a run or a checkpoint that liftrl had no part in, only TRL's log says that there were tools."""
    from liftrl.eval.runs.checkpoints import saved_models
    from liftrl.train.run.checkpoints import read_trainer_state

    histories = [each.log_history for each in saved_models(folder)[0][-1:]]
    if (folder / TRAINER_STATE_FILE).exists():
        histories.append(read_trainer_state(folder).get("log_history") or [])
    return any("tools/call_frequency" in row for history in histories for row in history)
