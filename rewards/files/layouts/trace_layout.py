"""Where the rows of a trace file keep their completion, verdict and problem id."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import is_error, read_flag, read_nested, read_text
from liftrl.rewards.files.fields.chat import as_messages, content_text, is_conversation, read_turns, user_text
from liftrl.rewards.files.fields.columns import Columns, cell_at
from liftrl.rewards.files.fields.problem import OMITTED, content_id, read_prompt, read_question
from liftrl.rewards.files.formats.table import Origin, Position, Row, is_blank
from liftrl.rewards.files.layouts.episodes import EPISODE_NAMES, Turns, repeats, split_episode
from liftrl.rewards.files.layouts.lm_eval import harness_prompt, harness_replies, is_harness_row
from liftrl.rewards.files.layouts.stored import OUR_KEY, PAPER_KEY, UNJUDGED, paper_annotation
from liftrl.rewards.files.layouts.tools import TOOL_KEYS, find_tool
from liftrl.rewards.records import Annotation, Text

_COUNTER = re.compile(r"\D{0,8}\d{1,8}")
# Names that mean the model's text only in a file that has nothing better.
_PREDICTIONS = ("prediction", "pred", "model_answer")
_LAST_RESORTS = (*_PREDICTIONS, "text", "content")


@dataclass(slots=True)
class Hints:
    """What a file's first rows show, and its column names do not."""

    columns: dict[str, str] = field(default_factory=dict)  # By role.
    examples: Turns = ()  # The worked examples that its conversations begin with.


class TraceLayout:
    """Worked out once for all the rows of a file that have the same keys."""

    def __init__(self, keys: tuple[str, ...], overrides: Mapping[str, str], origin: Origin, hints: Hints) -> None:
        self.origin = origin
        self._examples = hints.examples
        self.columns = columns = Columns(
            keys, {TOOL_KEYS[key]: key for key in keys if key in TOOL_KEYS} | {**overrides}
        )
        found = columns.found
        self.tool = find_tool(columns)
        # Without the last resorts below, by which a tool's `pred` would pass for the user's own completion.
        self.named_columns = Columns(keys, overrides) if self.tool else columns
        hinted = {role: names for role, name in hints.columns.items() if (names := columns.named(name))}
        steps = found["steps"] if "steps" in overrides else hinted.get("steps", [])
        found.update({role: names for role, names in hinted.items() if not found[role]})
        if steps and "steps" not in overrides and any(map(columns.named, _PREDICTIONS)):
            found["thinking"] = steps
        elif steps:
            found["completion"] = steps
        if not found["completion"] and not found["messages"] and "completion" not in overrides:
            found["completion"] = next(filter(None, map(columns.named, _LAST_RESORTS)), [])
            if not found["completion"]:
                found["completion"], found["thinking"] = found["thinking"], []
        self._joins_steps = any(key in steps or "steps" in key.lower() for key in found["completion"])
        usual = () if "messages" in overrides else (key for name in EPISODE_NAMES for key in columns.named(name))
        self._chat_key = next(iter(found["messages"] or usual), None)
        self._ids_are_tasks = "id" in hinted
        self.has_text = bool(found["completion"] or found["messages"])
        self.is_ours = OUR_KEY in columns.keys
        self.is_paper = PAPER_KEY in columns.keys
        self.is_harness = is_harness_row(columns.keys)
        self.overrides_verdict = bool(overrides.get("correct"))
        self.text_key = self._only_key("completion") if not (found["thinking"] or self._chat_key) else None
        self._id_key = self._only_key("id")
        self._benchmark_key = self._only_key("benchmark")
        # A bare number means the same problem only within one file; the harness numbers each task from 0.
        several_sets = not origin.alone or self._id_key == "doc_id" or bool(found["task"])
        self._counters_collide = several_sets and "id" not in overrides

    def _only_key(self, role: str) -> str | None:
        keys = self.columns.found[role]
        return keys[0] if len(keys) == 1 and keys[0] in self.columns.keys else None

    def samples(self, row: Row) -> Iterable[Row]:
        """The row itself, or a copy for each completion where it lists several."""
        columns = self.columns
        keys = columns.found["completion"] or columns.found["messages"]
        key = next((key for key in keys if row.get(key) is not None), None)
        if key is None or self._joins_steps:
            return [row]
        cell = harness_replies(row) if self.is_harness and key == "resps" else row[key]
        if not self.origin.typed and key.lower().endswith("s"):
            cell = read_nested(cell)
        if not isinstance(cell, list) or is_conversation(cell) or (len(cell) <= 1 and not isinstance(row[key], str)):
            return [row]
        if not columns.found["completion"] and not all(isinstance(each, list) for each in cell):
            return [row]
        verdicts = {name: read_nested(cell_at(row, name)) for name in columns.found["correct"]}
        for name, each in verdicts.items():
            if isinstance(each, list) and len(each) != len(cell):
                raise InputError(f"{key} has {len(cell)} completions but {name} has {len(each)} verdicts. Match them.")
            if len(cell) > 1 and not isinstance(each, list) and not is_blank(each) and self._needs_its_verdict(key):
                raise InputError(
                    f"{key} has {len(cell)} items but {name} has one verdict. If they are the steps of one trace, give "
                    f'--steps_column {key}. If they are several traces, give --correct_column "".'
                )
        # One verdict for several completions is a vote's or the best one's, and belongs to none of them.
        shared = len(cell) > 1
        if not cell:
            return [{**row, key: None}]
        return (
            {
                **row,
                key: completion,
                **{name: v[i] if isinstance(v, list) else None if shared else v for name, v in verdicts.items()},
                "sample": i,
            }
            for i, completion in enumerate(cell)
        )

    def _needs_its_verdict(self, key: str) -> bool:
        """Only a list under a plural name is surely several traces, and a verdict that was asked for must be used."""
        return self.overrides_verdict or not (key.lower().endswith("s") or self.tool)

    def turns(self, row: Row) -> Text | None:
        """The model's text, or the whole conversation that holds it."""
        columns, named = self.columns, self.columns.overrides
        cell = columns.get(row, "completion")
        reply = read_turns(_joined(cell) if self._joins_steps else cell, columns.name("completion"))
        if not self._chat_key or (reply is not None and (named.get("completion") or named.get("steps"))):
            return reply
        if named.get("messages") or (reply is None and columns.found["messages"]):
            chat = read_turns(read_nested(columns.get(row, "messages")), self._chat_key)
        else:
            chat = as_messages(read_nested(row[self._chat_key]))
        if isinstance(chat, str) and chat.strip() and named.get("messages"):
            raise InputError(f"{self._chat_key} holds text and not chat messages. Name it with --completion_column.")
        if not chat or isinstance(chat, str):
            return reply
        asked_for = named.get("messages") and any(turn["role"] == "assistant" for turn in chat)
        # An episode's file often repeats the model's text, or its last reply, in a column of its own.
        return chat if reply is None or asked_for or repeats(reply, chat) else reply

    def _split(self, row: Row) -> tuple[Text | None, Text | None]:
        """What the conversation begins with, if the row has one, and the completion."""
        turns = self.turns(row)
        if turns is None or isinstance(turns, str):
            return None, turns
        opening, rest = split_episode(turns, read_question(row, self.columns), self._examples)
        return (None if self.columns.found["completion"] and not opening else opening), rest or None

    def completion(self, row: Row) -> Text | None:
        completion = self._split(row)[1]
        if completion is None or completion == OMITTED or is_error(completion):
            return None
        thinking = _joined(self.columns.get(row, "thinking"))
        named = self.columns.overrides.get("thinking")
        if not isinstance(thinking, str) or not (named or isinstance(completion, str)):
            return completion
        first, *rest = [{"role": "assistant", "content": completion}] if isinstance(completion, str) else completion
        if _is_separate(thinking.strip(), content_text(first), named=bool(named)):
            return [{**first, "reasoning_content": thinking}, *rest]
        return completion

    def prompt(self, row: Row) -> tuple[Text | None, list[Any]]:
        opening = None if read_question(row, self.columns) else self._split(row)[0]
        prompt, images = read_prompt(row, self.columns, opening)
        if prompt is None and self.is_harness:
            return harness_prompt(row), images
        return (None if prompt == OMITTED else prompt), images

    def paper(self, row: Row) -> Annotation | None:
        """Where the paper's judge failed on a row, it has no labels and no verdict, and gets none of ours."""
        return paper_annotation(row[PAPER_KEY]) or (UNJUDGED if "model_cot" in row else None)

    def verdict(self, row: Row) -> bool | None:
        if self.is_paper and not self.overrides_verdict and (paper := self.paper(row)):
            return paper.correct
        names = self.columns.found["correct"]
        cells = {name: read_flag(row[name], name) for name in names} if len(names) > 1 else row
        return read_flag(self.columns.get(cells, "correct"), self.columns.name("correct"))

    def problem_id(self, row: Row, number: Position) -> str:
        """The same for the same problem under any model or in any file, and different for different problems."""
        if self._id_key and self._benchmark_key:  # The usual case of a large file, kept short.
            given, benchmark = row[self._id_key], row[self._benchmark_key]
            if (type(given) is int or (type(given) is str and given)) and type(benchmark) is str and benchmark:
                return f"{benchmark}/{given}"
        given = read_text(self.columns.get(row, "id"))
        if given is None and self.columns.found["id"]:
            given = self.columns.next_best(row, "id")
        benchmark = read_text(self.columns.get(row, "benchmark"))
        if given and benchmark:
            return f"{benchmark}/{given}"
        if given and not (self._counters_collide and _COUNTER.fullmatch(given)):
            return given
        prompt, images = self.prompt(row)
        if given and self._ids_are_tasks:
            # A simulated user words one task anew each time. The system prompt tells one set of tasks from another.
            system = (
                content_text(turn) for turn in prompt or () if isinstance(turn, dict) and turn["role"] == "system"
            )
            return f"{content_id(' '.join(system), ())}/{given}"
        board = self.columns.get(row, "board")
        if prompt and (user_text(prompt) or images or board):
            return content_id(prompt, images, board)
        # Only now a plain `id`, which as often numbers the traces as the problems.
        given = given or read_text(self.columns.get(row, "row_id"))
        if given is None:
            return self.origin.place(number)
        scope = benchmark or (self.origin.name if not self.origin.alone and _COUNTER.fullmatch(given) else None)
        return f"{scope}/{given}" if scope else given


def _joined(cell: Any) -> Any:
    """A list of steps as one text. Any other cell comes back unchanged."""
    steps = read_nested(cell)
    return "\n\n".join(steps) if isinstance(steps, list) and all(isinstance(step, str) for step in steps) else cell


def _is_separate(thinking: str, completion: str, *, named: bool) -> bool:
    is_setting = not named and thinking.isascii() and " " not in thinking  # Such as "true" or "high".
    return not is_setting and thinking not in completion and "</think>" not in completion
