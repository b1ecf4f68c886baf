"""A look at a trace file's first rows, for what its column names leave open."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_flag, read_nested
from liftrl.rewards.files.fields.chat import as_messages, is_conversation, role_of
from liftrl.rewards.files.fields.columns import Columns, cell_at, is_usual_name
from liftrl.rewards.files.formats.rows import table_rows
from liftrl.rewards.files.formats.table import NumberedRows, Origin, Position, Records, Row, Table, is_blank
from liftrl.rewards.files.layouts.episodes import EPISODE_NAMES, is_episode, shared_examples
from liftrl.rewards.files.layouts.trace_layout import Hints, TraceLayout
from liftrl.rewards.records import Text

logger = logging.getLogger(__name__)

_ROWS = 128
# These may pay for the format, or say that a request went through, so a gold answer comes before them.
_OUTCOMES = ("success", "is_success", "won", "reward", "rewards", "final_reward", "total_reward", "reward_info.reward")
_TASK_IDS = ("task_id", "instance_id")
_CONVERSATION_ID = re.compile(r"(?:conversation|chat|episode|session|thread|trajectory|task|problem|run)\W?_?id|trial")


def surveyed(table: Table, overrides: Mapping[str, str]) -> tuple[Records, Hints]:
    """The table's records, with one conversation a row, and what they show. Most files are settled by their first."""
    head = list(islice(table_rows(table), 1))
    if head and role_of(first := head[0][1]) in ("system", "user") and _is_message(first, overrides):
        table = Table(table.origin, _conversations(chain(head, table_rows(table))))
        head = list(islice(table_rows(table), 1))
    if not head or _is_settled(head[0][1], overrides, table.origin):
        return chain(head, table.records), Hints()
    head += islice(table_rows(table), _ROWS - 1)
    return chain(head, table.records), _hints([row for _, row in head], overrides, table.origin)


def _is_message(row: Row, overrides: Mapping[str, str]) -> bool:
    found = Columns(row, overrides).found
    has_text = any(key in row for key in ("content", "value", "parts", "text", "message"))
    return has_text and not any(found[role] for role in ("prompt", "completion", "messages"))


def _conversations(messages: NumberedRows) -> NumberedRows:
    """Rows that are each one message. An id tells their conversations apart, or else a new system message does."""
    rows: dict[tuple[Any, ...], tuple[Position, Row]] = {}
    count, last_role = 0, None
    for number, message in messages:
        ids = {key: cell for key, cell in message.items() if _CONVERSATION_ID.fullmatch(key.lower())}
        count += not ids and role_of(message) == "system" != last_role
        last_role = role_of(message)
        _, row = rows.setdefault((count, *map(str, ids.values())), (number, {**ids, "messages": []}))
        row["messages"].append(message)
        for key, cell in message.items():
            if not is_blank(cell) and (
                key in _OUTCOMES or is_usual_name(key, "answer") or is_usual_name(key, "correct")
            ):
                row[key] = cell
    yield from rows.values()


def _is_settled(row: Row, overrides: Mapping[str, str], origin: Origin) -> bool:
    layout = TraceLayout(tuple(row), overrides, origin, Hints())
    if layout.is_paper or layout.is_harness:
        return True
    columns = layout.columns
    in_doubt = any(map(columns.named, (*_OUTCOMES, *EPISODE_NAMES, "labels"))) or columns.found["steps"]
    return not in_doubt and not columns.found["messages"] and isinstance(_turns(layout, row), str)


def _turns(layout: TraceLayout, row: Row) -> Text | None:
    with suppress(InputError):  # It is raised again, with its place, when the row is read.
        return layout.turns(next(iter(layout.samples(row))))
    return None


def _hints(rows: list[Row], overrides: Mapping[str, str], origin: Origin) -> Hints:
    hints = Hints(_text_column(rows, overrides, origin))
    layouts = [TraceLayout(tuple(row), overrides, origin, hints) for row in rows]
    episodes = [turns for turns in map(_turns, layouts, rows) if isinstance(turns, list) and is_episode(turns)]
    if len(episodes) == len(rows):
        hints.examples = shared_examples(episodes)
    if hints.examples:
        logger.warning(
            "The conversations of %s begin with the same %d messages, which are read as examples in the prompt.",
            origin.name,
            len(hints.examples),
        )
        episodes = [turns for turns in episodes if is_episode(turns[len(hints.examples) :])]
    columns = Columns(_keys(rows), overrides)
    if episodes and _is_open(columns, "id") and (key := _first_of(_TASK_IDS, columns, rows)):
        hints.columns["id"] = key
    golds = [key for role in ("answer", "solution", "board") for key in columns.found[role]]
    gradable = any(not is_blank(cell_at(row, key)) for row in rows for key in golds)
    if _is_open(columns, "correct") and not (layouts[0].tool or layouts[0].is_ours) and (episodes or not gradable):
        hints.columns |= _outcome(_first_of((*_OUTCOMES, *["score"] * bool(episodes)), columns, rows), rows, origin)
    return hints


def _text_column(rows: list[Row], overrides: Mapping[str, str], origin: Origin) -> dict[str, str]:
    """A column of steps or of conversations, which is known by what it holds."""
    columns = Columns(_keys(rows), overrides)
    if "completion" in overrides or overrides.get("steps") or columns.found["messages"]:
        return {}
    if "steps" not in overrides and not columns.found["correct"] and all(map(_has_step_labels, rows)):
        return {"steps": "completions"}
    if columns.found["completion"]:
        return {}
    used = {key for role in ("prompt", "context") for key in columns.found[role]}
    free = [key for key in columns.keys if key not in used and "messages" not in overrides]
    chats = [key for key in free if any(_is_chat(row.get(key)) for row in rows)]
    if named := [key for name in EPISODE_NAMES for key in columns.named(name) if key in chats]:
        return {"messages": named[0]}
    steps = [key for key in columns.found["steps"] if key not in chats]
    if steps and any(isinstance(read_nested(row.get(steps[0])), list) for row in rows) and not chats:
        return {"steps": steps[0]}
    if len(chats) > 1:
        raise InputError(f"{origin.name} has conversations in {' and '.join(chats)}. Name one with --messages_column.")
    return {"messages": chats[0]} if chats else {}


def _has_step_labels(row: Row) -> bool:
    """TRL's stepwise supervision, where `completions` are the steps of one solution."""
    steps, labels = read_nested(row.get("completions")), read_nested(row.get("labels"))
    both = isinstance(steps, list) and isinstance(labels, list) and len(steps) == len(labels)
    return both and all(isinstance(label, bool) for label in labels)


def _is_chat(cell: Any) -> bool:
    """Whether a cell holds a conversation that the model took part in, or a list of them."""
    cell = read_nested(cell)
    items = cell.get("messages") if isinstance(cell, dict) else cell
    if not isinstance(items, list) or not items:
        return False
    if isinstance(items[0], list):
        return _is_chat(items[0])
    turns = as_messages(items, "unknown") if is_conversation(items) else None
    return any(turn["role"] == "assistant" for turn in turns or ())


def _outcome(key: str | None, rows: list[Row], origin: Origin) -> dict[str, str]:
    if key is None:
        return {}
    try:
        for cell in (read_nested(cell_at(row, key)) for row in rows):
            for value in cell if isinstance(cell, list) else [cell]:
                read_flag(value, key)
    except InputError:
        logger.warning("%s in %s is not always 0 or 1, so it is not taken as the verdict.", key, origin.name)
        return {}
    logger.warning('%s in %s is taken as the verdict. If it is none, give --correct_column "".', key, origin.name)
    return {"correct": key}


def _keys(rows: list[Row]) -> Iterator[str]:
    return iter(dict.fromkeys(key for row in rows for key in row))


def _is_open(columns: Columns, role: str) -> bool:
    return not columns.found[role] and role not in columns.overrides


def _first_of(names: Iterable[str], columns: Columns, rows: list[Row]) -> str | None:
    keys = (key for name in names for key in columns.named(name))
    return next((key for key in keys if any(not is_blank(cell_at(row, key)) for row in rows)), None)
