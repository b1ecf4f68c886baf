"""The model that GRPO starts from: the one named, or its warmed-up copy, which is made once and cached."""

import hashlib
import importlib
import inspect
import logging
import math
import os
import random
import shutil
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.secrets import without_secrets
from liftrl.rewards.base.stored_files import BASE_FOLDER
from liftrl.rewards.parsing.tags import in_own_marks
from liftrl.rewards.records import Tags
from liftrl.train.config.load import LAB_MODEL, RunConfig
from liftrl.train.demos import Demo, Worked, demo_from_row, row_working
from liftrl.train.lab.arithmetic import PHRASES
from liftrl.train.lab.generators import generator
from liftrl.train.lab.model import lab_tokenizer
from liftrl.train.run.checkpoints import list_checkpoints
from liftrl.train.run.own_working import NO_WORKING, sample_working
from liftrl.train.run.problems import Row, as_model_takes, fingerprint
from liftrl.train.sampling.codec import Codec
from liftrl.train.sampling.models import load_processing_class

logger = logging.getLogger(__name__)
# A change to any of these modules changes what a warm-up makes. The generator's demos are sampled for the key too.
_RECIPE = ("demos", "lab.model", "reconsider.styles", "run.own_working", "run.warmup")
_KEYED_DEMOS = 256
_USES_PER_SAMPLE = 4  # Sampling a reply costs several times as much as training on it.
_TRL_COMPLETION_LENGTH = 512


def start_codec(config: RunConfig) -> Codec:
    """The start model's tokenizer or processor. No weights are loaded."""
    if config.model_name == LAB_MODEL and list_checkpoints(config.output_dir):
        # Resume with the run's saved tokenizer, since another release may build a different vocabulary.
        processing_class = load_processing_class(config.output_dir / BASE_FOLDER)
    elif config.model_name == LAB_MODEL:
        made = generator(config.data.dataset_name)
        marks = [mark for mark in config.tags.marks if len(mark) > 1] if config.tags else []
        processing_class = lab_tokenizer((*(made.phrases if made else PHRASES), *marks))
    else:
        processing_class = load_processing_class(config.model_name, config.data.processor_kwargs, **config.hub_options)
    return Codec(processing_class, config.grpo.get("chat_template_kwargs"), tags=config.tags)


def warmed_up(config: RunConfig, codec: Codec, problems: Sequence[Row]) -> Path:
    """The cached folder of the warmed-up model. Of the processes that ask at once, one trains and the others wait."""
    from filelock import FileLock

    cache = Path(os.environ.get("LIFTRL_CACHE") or Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache") / "liftrl")
    folder = cache.expanduser() / "warmup" / _key(config, codec, problems)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            logger.info("Using the warm-up cached in %s.", folder)
        else:
            partial = folder.with_suffix(".partial")
            from liftrl.train.run.warmup import warmed_model

            def demos(model: Any) -> Callable[[int], Demo]:
                return _demos(config, codec, problems, _own_working(config, codec, problems, model))

            warmed_model(config, codec, demos).save_pretrained(partial)
            codec.processing_class.save_pretrained(partial)
            partial.rename(folder)
    return folder


def keep_copy(model: Path, target: Path) -> None:
    """A run keeps its own start model, since its adapters are of no use without it."""
    partial = target.with_suffix(".partial")
    for stale in (partial, target):
        shutil.rmtree(stale, ignore_errors=True)
    shutil.copytree(model, partial)
    partial.rename(target)


def _demos(
    config: RunConfig, codec: Codec, problems: Sequence[Row], own: Sequence[tuple[Row, Worked]] = ()
) -> Callable[[int], Demo]:
    """`own` is the start model's working, which stands in for the problems that have no worked solution."""
    seed, template, tags = config.warmup.seed, config.warmup.template, config.tags
    made = None if template else generator(config.data.dataset_name)
    unworked = set(map(id, _unworked(config, problems)))
    answered = [row for row in problems if _has_gold(row, config)]
    # Bare answers are the last resort: for a model that shows no working, on problems that have none.
    rows = problems if own else [row for row in answered if id(row) not in unworked] or answered
    if not rows and not (made and made.demo):
        raise InputError(f"{config.data.dataset_name} has no answers to warm up on. Add some, or set warmup.steps 0.")

    def demo(index: int) -> Demo:
        if made and made.demo:
            lab = _in_marks(made.demo(config.generator, seed, index), tags)
            return replace(lab, prompt=as_model_takes([{"prompt": lab.prompt}], config, codec.chats)[0]["prompt"])
        rng = random.Random(f"{seed} {index}")
        row = rng.choice(rows)
        if own and id(row) in unworked:
            row, worked = own[index % len(own)]
            return _in_marks(worked.demo(row, rng), tags)
        written = demo_from_row(row, rng, template, tags)
        return written if template else _in_marks(written, tags)

    return demo


def _has_gold(row: Row, config: RunConfig) -> bool:
    """Whether the row has an answer to demonstrate. With a custom correctness function, that needs a template."""
    readable = config.needs_gold or bool(config.warmup.template)
    return readable and (row.get("answer") is not None or bool(row.get("unanswerable")))


def _unworked(config: RunConfig, problems: Sequence[Row]) -> list[Row]:
    """The problems whose reasoning must be sampled from the start model. Empty for the untrained lab model."""
    made = generator(config.data.dataset_name)
    if config.warmup.template or (made and made.demo) or config.model_name == LAB_MODEL:
        if config.warmup.own_working:
            raise InputError("warmup.own_working needs a pretrained model, and problems that are not a lab's. Drop it.")
        return []
    return [
        row
        for row in problems
        if config.warmup.own_working
        or not (_has_gold(row, config) and (row.get("unanswerable") or row_working(row, config.tags)))
    ]


def _max_tokens(config: RunConfig) -> int:
    return int(config.warmup.max_tokens or config.grpo.get("max_completion_length") or _TRL_COMPLETION_LENGTH)


def _own_working(config: RunConfig, codec: Codec, problems: Sequence[Row], model: Any) -> list[tuple[Row, Worked]]:
    from liftrl.train.sampling.transformers_sampler import TransformersSampler

    warmup, rows = config.warmup, _unworked(config, problems)
    wanted = math.ceil(warmup.steps * warmup.batch_size * len(rows) / len(problems) / _USES_PER_SAMPLE)
    if not wanted:
        return []
    random.Random(warmup.seed).shuffle(rows)
    sampler = TransformersSampler(model, codec)
    own, cause = sample_working(sampler, codec, rows, wanted, _max_tokens(config), warmup.seed, config.needs_gold)
    if not own and len(rows) < len(problems):
        logger.warning("The warm-up uses only the problems that have a solution: %s.", cause)
    elif not own and warmup.own_working:
        raise InputError(f"warmup.own_working is set, but {cause}. Raise warmup.max_tokens, or set it to false.")
    elif not own and cause == NO_WORKING:
        logger.warning("The warm-up teaches bare answers: %s, and the problems have no `solution`.", cause)
    elif not own:
        why, column = f"{config.data.dataset_name} has no worked solutions", "add a `solution` column, "
        if not config.needs_gold:
            why, column = "Your own function grades this task", ""
        raise InputError(
            f"{why}, so the warm-up needs the start model's own working, but {cause}. Raise warmup.max_tokens, {column}"
            "or set warmup.steps 0. To teach the answers of an `answer` column instead, set warmup.template."
        )
    return own


def _in_marks(demo: Demo, tags: Tags | None) -> Demo:
    first, given = in_own_marks(demo.first, tags), in_own_marks(demo.given, tags)
    return replace(demo, first=first, given=given, reply=demo.reply and in_own_marks(demo.reply, tags))


def _key(config: RunConfig, codec: Codec, problems: Sequence[Row]) -> str:
    made = generator(config.data.dataset_name)
    own_demos = made and made.demo and not config.warmup.template
    local = Path(config.model_name)
    inputs = (
        sorted(config.model.items()),
        sorted((file.name, file.stat().st_mtime_ns) for file in local.iterdir()) if local.is_dir() else None,
        config.warmup,
        config.data.system_prompt,
        without_secrets(config.data.processor_kwargs) or None,
        config.grpo.get("chat_template_kwargs"),
        config.data.prompt_template,
        made and made.phrases,
        list(map(_demos(config, codec, problems), range(_KEYED_DEMOS))) if own_demos else fingerprint(problems),
        _max_tokens(config) if _unworked(config, problems) else None,
        [inspect.getsource(importlib.import_module(f"liftrl.train.{name}")) for name in _RECIPE],
        *([config.tags] if config.tags else []),
    )
    return hashlib.sha256(repr(inputs).encode()).hexdigest()[:20]
