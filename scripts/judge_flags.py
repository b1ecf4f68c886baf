"""The flags that choose a labeller, shared by the commands that label traces."""

import argparse
import json
import sys
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.judge import Judge, JudgeConfig
from liftrl.rewards.judge.rubric import VARIANTS
from liftrl.rewards.records import Labeller
from liftrl.train.config.drift import check_judge_sample


def _or_none(kind: Any) -> Any:
    def value(word: str) -> Any:
        return None if word.lower() in ("none", "null") else kind(word)

    return value


# Each is the JudgeConfig field of the same name.
_FLAGS: dict[str, tuple[Any, str, str]] = {
    "base_url": (str, "URL", "an OpenAI-compatible server"),
    "api_key_env": (str, "NAME", "the environment variable that holds the API key"),
    "variant": (str, "NAME", f"the prompt's wording: {' or '.join(VARIANTS)}"),
    "concurrency": (int, "N", "requests in flight"),
    "max_retries": (int, "N", "retries of each request"),
    "timeout": (float, "SECONDS", "for each attempt"),
    "max_tokens": (int, "N", "of each reply"),
    "temperature": (_or_none(float), "T", "'none' sends none"),
    "extra_body": (json.loads, "JSON", "further request fields"),
    "cache_dir": (_or_none(str), "DIR", "where replies are kept; 'none' keeps none"),
}


def add_judge_flags(parser: argparse.ArgumentParser, *, sample: bool = False) -> None:
    group = parser.add_argument_group("LLM judge")
    group.add_argument("--judge_model", metavar="MODEL", help="label with this model, not with the rules")
    if sample:
        text = "label with the rules, and correct their figures by the judge's labels on this share, such as 0.1"
        group.add_argument("--judge_sample", type=float, metavar="SHARE", help=text)
    for name, (kind, metavar, summary) in _FLAGS.items():
        default = getattr(JudgeConfig, name)
        text = summary if default is None else f"{summary} (default: {default})"
        group.add_argument(f"--judge_{name}", type=kind, metavar=metavar, default=argparse.SUPPRESS, help=text)


def judge_config_from_flags(args: argparse.Namespace) -> JudgeConfig | None:
    given = {name: getattr(args, f"judge_{name}") for name in _FLAGS if hasattr(args, f"judge_{name}")}
    if args.judge_model is not None:
        return JudgeConfig(model=args.judge_model, **given)
    if given:
        raise InputError(f"--judge_{next(iter(given))} was given without a judge. Name one with --judge_model MODEL.")
    return None


def judge_sample_from_flags(args: argparse.Namespace) -> float | None:
    share: float | None = args.judge_sample
    check_judge_sample(share, "--judge_sample", None if args.judge_model else "--judge_model MODEL")
    return share


def labeller_from_flags(args: argparse.Namespace) -> Labeller:
    if config := judge_config_from_flags(args):
        return Judge(config)
    from liftrl.rewards.rules import RuleLabeller

    return RuleLabeller()


def print_judge_usage(labeller: Labeller) -> None:
    """Tell the user what a judge cost and how often it failed. The rules have nothing to tell."""
    if not isinstance(labeller, Judge):
        return
    print(f"{labeller.name}: {labeller.usage}.", file=sys.stderr)
    if labeller.usage.failed:
        print(f"Failed traces have null labels; the same command retries them. {labeller.last_error}", file=sys.stderr)
