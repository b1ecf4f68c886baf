"""An export's model card: how to prompt the model, and how it did on held-out problems."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from liftrl.eval.display.numbers import PERCENT, SCORE, show, show_interval
from liftrl.eval.runs.files import read_drift
from liftrl.eval.runs.saved.from_run import evaluation_of, run_config
from liftrl.eval.runs.saved.model import SavedModel
from liftrl.eval.runs.saved.profile import PLACEHOLDER, HeldOut, Profile, SecondLook
from liftrl.eval.stats.intervals import rate
from liftrl.rewards.base.fingerprint.record import read_fingerprint
from liftrl.rewards.base.printable import printable
from liftrl.rewards.records import STANDARD_TAGS
from liftrl.train.sampling.codec import Codec

_HUB_ID = re.compile(r"\w[\w.-]*/\w[\w.-]*")
_QUESTION = "YOUR QUESTION"
_THRESHOLDS = (0.0, 0.3, 0.5, 0.7, 0.9)
_VERIFIED = (
    "This export was verified: loaded with transformers, it gives a fixed prompt the tokens and the logits that the "
    "live model gave it in training, up to rounding."
)
_NOT_VERIFIED = (
    "This export was not verified against the trained model, because its checkpoint has no fingerprint. If the base "
    "model or its config was changed in memory for training, this is another model."
)
_MEASURES = (
    ("Accuracy", "accuracy", PERCENT),
    ("States a confidence", "confidence_rate", PERCENT),
    ("Brier score (lower is better)", "brier", SCORE),
    ("Brier skill (0 is the best constant confidence, 1 is perfect)", "brier_skill", SCORE),
    ("AUROC of the confidence (0.5 is chance)", "confidence_auroc", SCORE),
)


def model_card(name: str, model: SavedModel, profile: Profile, codec: Codec, notes: list[str]) -> str:
    """No path of the machine goes in: a local model or data set is named by its last part alone."""
    config, verified = run_config(model.run), read_fingerprint(model.path) is not None
    start = config.get("model_name_or_path") or model.base
    task = "image-text-to-text" if codec.takes_images else "text-generation"
    header = {"library_name": "transformers", "pipeline_tag": task, "tags": ["liftrl", "grpo"]}
    origin = "Trained with GRPO"
    if start:
        origin += f" from {_name(start)}"
        header |= {"base_model": start} if _on_hub(start) else {}
    if data := config.get("dataset_name"):
        origin += f" on {_name(data)}"
    origin += f", for {model.step:,} steps." if model.step else "."
    sections = [
        f"---\n{yaml.safe_dump(header)}---",
        f"# {_code(name)}",
        f"{origin} The folder holds whole weights, and needs no other model, and not liftrl, to load.",
        " ".join([_VERIFIED if verified else _NOT_VERIFIED, *notes]),
        *_prompt(profile, codec),
        *_use(profile, codec, task, filters_known=verified or bool(config)),
        *_second_look(profile.run_gate),
    ]
    if profile.held_out and model.run and (folder := evaluation_of(model.run, model.step)):
        row = next((row for row in read_drift(folder) if row["step"] == model.step), {})
        sections += _figures(profile.held_out, row, profile.filters)
    else:
        sections += ["## Held-out figures", "This model was not evaluated."]
    return "\n\n".join(sections) + "\n"


def _prompt(profile: Profile, codec: Codec) -> list[str]:
    prompting, parts = profile.prompting, ["## The prompt"]
    if prompting is None:
        return [*parts, "The run does not record its prompt. Give the model the one that it was trained with."]
    if prompting.prompt_template:
        parts += [
            f"The model was trained on plain text, with the question in place of `{PLACEHOLDER}`. Spaces count, so the "
            "text is given as a JSON string:",
            _block(json.dumps(prompting.prompt_template, ensure_ascii=False), "json"),
        ]
    elif prompting.system_prompt:
        parts += ["The model was trained with this system prompt:", _block(prompting.system_prompt)]
    else:
        parts.append("The model was trained with no system prompt.")
    if prompting.chat_template_kwargs and not prompting.prompt_template:
        parts += ["Its chat template was given:", _block(json.dumps(prompting.chat_template_kwargs), "json")]
    marks = json.dumps((prompting.tags or STANDARD_TAGS).to_json(), ensure_ascii=False)
    read = "A reply is read by these tags, or else by plain wording such as `Confidence: 0.7`:"
    if profile.template_prompts:
        own = "reads only the last user turn" if prompting.prompt_template else "keeps a system message of your own"
        parts.append(
            f"The chat template adds this by itself, and {own}. With any other prompt, the figures do not hold."
        )
    return [*parts, read, _block(marks, "json")]


def _use(profile: Profile, codec: Codec, task: str, filters_known: bool) -> list[str]:
    prompt: Any = [{"role": "user", "content": _QUESTION}]
    if profile.prompting and not profile.template_prompts:
        prompt = profile.prompting.apply(_QUESTION, codec.chats)
    elif not codec.chats:
        prompt = _QUESTION
    if codec.takes_images and not isinstance(prompt, str):
        prompt = [{**turn, "content": [{"type": "text", "text": turn["content"]}]} for turn in prompt]
    code = (
        "from transformers import pipeline\n\n"
        f'answer = pipeline("{task}", model=".")\n'
        f"prompt = {prompt!r}\n"
        f'print(answer({"text=" * codec.takes_images}prompt, return_full_text=False)[0]["generated_text"])'
    )
    filters = _filters(profile.filters) if filters_known else "any filters unrecorded (the export sets none)"
    needs, generates = [], not profile.tools
    if profile.tools:
        needs.append("The model was trained with tools, and its figures hold only with them. Give it the same ones.")
    elif profile.correctness:
        needs.append(f"Its answers were graded by the function {_code(profile.correctness)}, which is not included.")
    return [
        "## Use",
        "Run these in the model's folder, or put its path or hub id in place of the dot.",
        _block(code, "python"),
        _block(
            "vllm serve ." + generates * "\nliftrl generate . problems.jsonl -o out.jsonl --abstain_below 0.7", "sh"
        ),
        f"The run samples at temperature {profile.temperature:g}, with {filters}, and up to {profile.max_tokens:,} new "
        "tokens. `generation_config.json` makes those that it can hold the defaults, and a vLLM server takes the last "
        "as its limit." + generates * " `liftrl generate` also reads the answer and its confidence, and can abstain.",
        *needs,
    ]


def _filters(filters: dict[str, Any]) -> str:
    return ", ".join(_code(f"{name}={value}") for name, value in filters.items()) or "no top-k or top-p filter"


def _second_look(look: SecondLook | None) -> list[str]:
    if look is None:
        return []
    ranges = (f"above {max(low, 0):.3g}" + (f" and up to {high:.3g}" if high else "") for low, high in look.ranges)
    return [
        "## The second pass",
        f"At the end of training, a reply whose mean token entropy was {', or '.join(ranges)} nats got a cue and a "
        "second pass. `liftrl generate` does the same, and plain sampling does not. The cue:",
        _block("\n".join(look.cues)),
    ]


def _figures(held_out: HeldOut, row: dict[str, Any], filters: dict[str, Any]) -> list[str]:
    samples = [(index, each) for index, ballots in enumerate(held_out.problems) for each in ballots]
    samples = [(index, each) for index, each in samples if each.correct is not None]
    lines = ["| Measure | Value | 95% interval |", "| --- | --- | --- |"]
    lines += [
        f"| {label} | {show(row.get(key), style)} | {show_interval(row.get(f'{key}_ci'), style)} |"
        for label, key, style in _MEASURES
    ]
    with_filters = f" with {_filters(held_out.filters)}" if held_out.filters or filters else ""
    parts = [
        "## Held-out figures",
        f"These are from {len(samples):,} first passes on {len(held_out.problems):,} held-out problems, sampled at "
        f"temperature {held_out.temperature:g}{with_filters}, with intervals clustered by problem. They hold only for "
        "problems like those.",
        "\n".join(lines),
    ]
    if all(each.confidence is None for _, each in samples):
        return [*parts, "The model stated no confidence on them, so it cannot abstain by one."]
    problem_N = np.array([index for index, _ in samples])
    has_answer_N = np.array([each.group is not None for _, each in samples])
    confidence_N, wrong_N = np.array([(each.confidence or 0.0, not each.correct) for _, each in samples]).T
    lines = ["| Abstaining below | Answered | Wrong, of those | 95% interval |", "| --- | --- | --- | --- |"]
    for threshold in _THRESHOLDS:
        kept_N = has_answer_N & (confidence_N >= threshold)
        error = rate(wrong_N[kept_N], problem_N[kept_N]).estimate
        shares = show(float(kept_N.mean()), PERCENT), show(error.value, PERCENT), show_interval(error.ci, PERCENT)
        lines.append(f"| {threshold:g} | {' | '.join(shares)} |")
    return [*parts, "\n".join(lines)]


def _on_hub(name: str) -> bool:
    return bool(_HUB_ID.fullmatch(name)) and not Path(name).exists()


def _name(source: str) -> str:
    return _code(source if _on_hub(source) else re.split(r"[/\\]", source.rstrip("/\\"))[-1])


def _code(text: str) -> str:
    return "`" + printable(text).replace("`", "'") + "`"


def _block(text: str, language: str = "text") -> str:
    """Fenced by more backticks than the text holds in a row, so that it stays text."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{text}\n{fence}"
