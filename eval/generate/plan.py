"""The settings that an answer depends on, once the caller's options are laid over the model's own."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from liftrl.eval.generate.options import Options, Vote
from liftrl.eval.runs.saved.correctness import named_verifier
from liftrl.eval.runs.saved.gates import study_gate
from liftrl.eval.runs.saved.profile import PLACEHOLDER, Profile, Prompting, SecondLook
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.grading import ANSWER, Verifier
from liftrl.rewards.parsing.tags import read_tags

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Plan:
    prompting: Prompting
    samples: int
    vote: Vote
    temperature: float
    max_tokens: int
    second_look: SecondLook | None
    seed: int
    filters: dict[str, Any]
    verifier: Verifier | None
    whole_replies: bool  # A function grades this task, so any finished reply is an answer, whatever its form.


def make_plan(options: Options, profile: Profile) -> Plan:
    if profile.tools:
        raise InputError(
            "The model was trained with tools or an environment, which `liftrl generate` cannot give it, so its "
            "answers and confidences would not be those of the run. Export it, and run it in your own agent loop."
        )
    prompting = profile.prompting_or_default.overridden(options.system_prompt, read_tags(options.tags))
    if options.plain_prompts:
        prompting = replace(prompting, prompt_template=PLACEHOLDER)
    if options.chat_template_kwargs is not None:
        prompting = replace(prompting, chat_template_kwargs=options.chat_template_kwargs)

    look, temperature = _second_look(options, profile), options.temperature
    if temperature is None:
        temperature = (look or profile).temperature or (1.0 if options.samples > 1 else 0.0)
    elif look and temperature != look.temperature:
        logger.warning(
            "The gate's entropies were measured at temperature %g, so at %g it opens for another share of the "
            "samples. `liftrl study --temperature` finds a gate for yours.",
            *(look.temperature, temperature),
        )
    max_tokens = options.max_tokens or profile.max_tokens
    verifier = named_verifier(options.correctness, options.right_at, profile)
    whole = (options.correctness or profile.correctness or ANSWER) != ANSWER
    if whole and verifier is None:
        logger.warning(
            "The model's task is graded by the function %.80r, so these answers get no verdict. To grade them, name "
            "it with --correctness.",
            profile.correctness,
        )
    vote = options.vote or ("best" if whole else "confidence")
    if whole and vote != "best":
        raise InputError(
            f"--vote {vote} counts equal answers, but under a correctness function two different replies may both be "
            "right. Drop it, to take the most confident sample."
        )
    sampling = temperature, max_tokens, look, options.seed, profile.filters
    return Plan(prompting, options.samples, vote, *sampling, verifier, whole)


def _second_look(options: Options, profile: Profile) -> SecondLook | None:
    if options.gate is None and profile.run_gate and options.target_error and not options.fit_on:
        logger.warning(
            "The run's gate is left shut, because the held-out samples that --target_error is fitted on had no "
            "second pass. To have both, give --fit_on."
        )
        return None
    if options.gate is None or options.gate == "off":
        return None if options.gate else profile.run_gate
    if options.gate == "run":
        look, lack = profile.run_gate, "The model does not come from a run whose gate was open at its end."
    elif options.gate == "study" and (profile.study_gate or not Path("study").is_dir()):
        look, lack = profile.study_gate, "The model's run holds no study that recommends a gate."
    else:
        look, lack = study_gate(Path(options.gate).expanduser()), f"The study in {options.gate} recommends no gate."
    if look is None:
        raise InputError(f"{lack} Drop --gate, or give the folder of a study that recommends one.")
    return look
