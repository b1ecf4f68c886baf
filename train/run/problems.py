"""A run's training and held-out problems."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import fields
from functools import partial
from typing import Any

import orjson

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.base.reward_functions import check_arguments
from liftrl.rewards.checkers import gold_from_row, gold_problem
from liftrl.rewards.files.fields.chat import user_text
from liftrl.rewards.files.problems import SOURCE_ROW, columns_id, read_problems, told_apart
from liftrl.rewards.grading import ENVIRONMENT, Verifier
from liftrl.rewards.parsing.messages import message_text
from liftrl.rewards.records import Gold
from liftrl.train.config.load import RunConfig
from liftrl.train.lab.generators import generator
from liftrl.train.prompts import as_plain_text, with_system_prompt

logger = logging.getLogger(__name__)
Row = dict[str, Any]

_COLUMNS = ("problem_id", "prompt", "images", *(field.name for field in fields(Gold)))
# TRL gives these names a meaning of its own.
_TRL_NAMES = (
    "prompts",
    "completion",
    "completions",
    "completion_ids",
    "image",
    "environment",
    "environments",
    "messages",
)
_NAMED_AT_MOST = 10


def load_problems(config: RunConfig) -> tuple[list[Row], list[Row]]:
    """The training problems and the held-out ones, which never occur in training and do not depend on `seed`."""
    train, held_out = _split(config)
    if config.passes_columns and train:  # Report a broken reward function before a long warm-up.
        columns = [*as_model_takes(train[:1], config, chats=True)[0]]
        columns += ["environments"] * bool(config.episodes.environment_factory)
        config.reward_funcs.load(columns)
        if (verifier := Verifier.of(config.reward.correctness)) and verifier.name != ENVIRONMENT:
            check_arguments(verifier.name, verifier.function, columns)
        _require_storable([*train, *held_out], config)
    if config.episodes:
        config.episodes.check()
    return train, held_out


def _require_storable(rows: Sequence[Row], config: RunConfig) -> None:
    """Check that every column can be serialised: user code gets them through Arrow, and later from held_out.jsonl."""
    for row in rows:
        for name in row.keys() - {"images", SOURCE_ROW}:
            try:
                orjson.dumps(row[name], option=orjson.OPT_SERIALIZE_NUMPY)
            except TypeError as error:
                raise InputError(
                    f"{config.data.dataset_name}, problem {row['problem_id']!r}: the column {name} cannot be stored "
                    f"({error}). Save it as text, or drop it."
                ) from None


def _split(config: RunConfig) -> tuple[list[Row], list[Row]]:
    data, wanted = config.data, config.drift.problems
    if (made := generator(data.dataset_name)) and made.held_out and not data.eval_dataset_name:
        train = made.problems(config.generator)
        drawn = (made.held_out(config.generator, index) for index in range(2 * wanted))
        return train, list({row["problem_id"]: row for row in drawn}.values())[:wanted]
    train = _read(config, data.dataset_name, data.dataset_train_split, data.dataset_config)
    if data.eval_dataset_name:
        pool = _read(config, data.eval_dataset_name, data.dataset_test_split, None)
    elif data.dataset_test_split:
        pool = _read(config, data.dataset_name, data.dataset_test_split, data.dataset_config)
    else:
        pool, wanted = train, min(wanted, len(train) // 2)
    identities = _identities(train, config)
    distinct = dict(zip(identities if pool is train else _identities(pool, config), pool, strict=True))
    # Ordered by a hash of the problem, so that the choice survives a shuffled file.
    held_out = {identity: distinct[identity] for identity in sorted(distinct)[:wanted]}
    if not held_out:
        raise InputError(f"{data.dataset_name} has too few problems to hold any out. Add more, or eval_dataset_name.")
    kept = [row for identity, row in zip(identities, train, strict=True) if identity not in held_out]
    if repeats := len(train) - len(kept) - (len(held_out) if pool is train else 0):
        logger.warning("%d training problems are also held out, and are not trained on.", repeats)
    return kept, list(held_out.values())


def require_a_batch(config: RunConfig, problems: Sequence[Row], needed: int) -> None:
    if len(problems) < needed:
        raise InputError(
            f"{config.data.dataset_name} leaves {len(problems)} problems to train on, and a batch takes {needed}. "
            "Add problems, or lower per_device_train_batch_size or drift.problems."
        )


def require_image_input(config: RunConfig, rows: Sequence[Row], takes_images: bool) -> None:
    if not takes_images and (row := next((row for row in rows if row.get("images")), None)):
        raise InputError(
            f"Problem {row['problem_id']!r} has an image, but {config.model_name} is a text-only model. "
            "Use a vision-language model, or problems without images."
        )


def read_source(config: RunConfig, name: str, subset: str | None = None, **options: Any) -> list[Row]:
    """`read_problems`, with the columns that this run reads. A user's code may read any."""
    keep = None if _keeps_all(config) else ("facts",)
    options |= {"config": subset, "keep": keep, "keep_source": config.passes_columns}
    rows = read_problems(name, gold=config.needs_gold, **options)
    return told_apart(rows) if config.episodes.environment_factory else rows


def _keeps_all(config: RunConfig) -> bool:
    return bool(config.reward.scorers) or config.passes_columns


def as_model_takes(rows: Sequence[Row], config: RunConfig, chats: bool) -> list[Row]:
    """The rows with the system prompt, as chat or as plain text. Other columns are kept for a user's scorers."""
    # Arrow cannot hold text and lists of parts in one column.
    in_parts = any(map(_needs_parts, rows))

    def content(turn: Row) -> Any:
        given = turn["content"]
        if in_parts:
            return [{"type": "text", "text": given}] if isinstance(given, str) else given
        return given if isinstance(given, str) else message_text([{"content": given}])

    def prompt(row: Row) -> Any:
        if template := config.data.prompt_template:
            if row.get("images"):
                raise InputError("prompt_template makes plain-text prompts, which cannot hold images. Remove it.")
            return template.replace("{prompt}", user_text(row["prompt"]))
        turns = with_system_prompt(row["prompt"], config.data.system_prompt)
        messages = [{**turn, "content": content(turn)} for turn in turns]
        return messages if chats else as_plain_text(messages)

    def kept(name: str, value: Any) -> bool:
        return name in _COLUMNS or _keeps_all(config) or (name == "facts" and isinstance(value, list | str))

    return [
        {("source_" * (name in _TRL_NAMES) + name): value for name, value in row.items() if kept(name, value)}
        | {"prompt": prompt(row)}
        for row in _with_source_columns(rows, config)
    ]


def columns_fingerprint(rows: Sequence[Row]) -> str:
    """A hash of the extra columns, which only scorers read."""
    others = ({name: value for name, value in row.items() if name not in _COLUMNS} for row in rows)
    return hashlib.sha256(json.dumps(list(others), default=lambda value: type(value).__name__).encode()).hexdigest()[
        :16
    ]


def fingerprint(rows: Sequence[Row]) -> str:
    """A hash of the problems, their gold answers and their order."""
    digest = hashlib.sha256()
    for row in rows:
        digest.update(_content(row, _context(row)) + repr(gold_from_row(row)).encode(errors="replace"))
    return digest.hexdigest()[:16]


def _read(config: RunConfig, name: str, split: str | None, subset: str | None) -> list[Row]:
    data = config.data
    if made := generator(name):
        return made.problems(config.generator)
    roles = {"prompt": data.prompt_column, "answer": data.answer_column, "solution": data.solution_column}
    # The column names and the benchmark describe the training set. Another set may fall back to the defaults.
    own = name == data.dataset_name
    columns = {role: column for role, column in roles.items() if column}
    read = partial(read_source, config, name, split=split, encoding=data.encoding)
    try:
        rows = read(subset=subset, columns=columns, benchmark=data.benchmark)
    except InputError:
        if own or not (columns or data.benchmark):
            raise
        rows = read()
    rows = [{**row, "task": data.task} for row in rows] if data.task else rows
    return _gradable(rows, name) if config.needs_gold else rows


def _with_source_columns(rows: Sequence[Row], config: RunConfig) -> list[Row]:
    """The rows with their columns under the source's own names too, where a user's reward function looks for them."""
    sources = [row.get(SOURCE_ROW) or {} for row in rows]
    # TRL's `accuracy_reward` reads `solution`, even where that became the answer.
    ours = {*_COLUMNS, "facts"} - (set() if config.data.solution_column else {"solution"})
    ours -= set() if config.needs_gold else {"problem_id"}  # A verifier may look its tests up by a number.
    names = dict.fromkeys(name for source in sources for name in source if name not in ours)
    return [
        {name: cell for name, cell in row.items() if name != SOURCE_ROW} | {name: source.get(name) for name in names}
        for row, source in zip(rows, sources, strict=True)
    ]


def _gradable(rows: Sequence[Row], name: str) -> list[Row]:
    """The rows whose gold answer can be parsed. Warns about the others, where every answer would count as wrong."""
    kept, unreadable = [], []
    for number, row in enumerate(rows, 1):
        try:
            cause = gold_problem(gold_from_row(row), user_text(row["prompt"]))
        except InputError as error:
            raise InputError(f"{name}, row {number}: {error}") from None
        if cause is None:
            kept.append(row)
        else:
            unreadable.append(f"  row {number} ({user_text(row['prompt'])[:50]!r}): {cause}")
    named = "\n".join(unreadable[:_NAMED_AT_MOST] + ["  ..."] * (len(unreadable) > _NAMED_AT_MOST))
    if not kept:
        raise InputError(f"No gold answer in {name} can be read. Check --answer_column and --task.\n{named}")
    if unreadable:
        logger.warning(
            "%d of %d gold answers in %s cannot be read, and are left out:\n%s", len(unreadable), len(rows), name, named
        )
    return kept


def _needs_parts(row: Row) -> bool:
    turns = () if isinstance(row["prompt"], str) else row["prompt"]
    parts = (part for turn in turns if isinstance(turn["content"], list) for part in turn["content"])
    return any(part.get("type") != "text" for part in parts)


def _identities(rows: Sequence[Row], config: RunConfig) -> list[bytes]:
    """A hash that identifies each problem. Non-user turns are included only if they vary between rows."""
    contexts = list(map(_context, rows))
    varies = len(set(contexts)) > 1
    if config.episodes.environment_factory:
        contexts, varies = [f"{context} {columns_id(row)}" for row, context in zip(rows, contexts, strict=True)], True
    return [_content(row, context if varies else "") for row, context in zip(rows, contexts, strict=True)]


def _context(row: Row) -> str:
    turns = () if isinstance(row["prompt"], str) else row["prompt"]
    return message_text([turn for turn in turns if turn["role"] != "user"])


def _content(row: Row, context: str) -> bytes:
    words = " ".join(f"{context} {user_text(row['prompt'])} {row.get('board') or ''}".split())
    digest = hashlib.sha256(words.encode(errors="replace"))
    for image in row.get("images") or ():
        digest.update(image.tobytes())
    return digest.digest()
