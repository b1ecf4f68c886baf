"""Other tools' trace files. Each is one entry of `TOOLS`: the keys that mark its rows, and where its fields lie."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_nested
from liftrl.rewards.files.fields.columns import USUAL_NAMES, Columns, cell_at
from liftrl.rewards.files.formats.table import Row

# The keys under which a tool's fields join a row's own columns, and the role of each.
TOOL_KEYS = {f"the tool's {role}": role for role in USUAL_NAMES}
_VERDICTS = {"C": True, "I": False, "P": False, "N": False, 1: True, 0: False}
_VERL_END = re.compile(r"(?:assistant|model)\n+\Z")


@dataclass(frozen=True, slots=True)
class Tool:
    name: str
    marks: tuple[str, ...]  # The keys that each of its rows has.
    # The fields of a row with one trace, by role, where the usual names would miss them or get them wrong.
    # Empty for a row that only shares the tool's keys.
    fields: Callable[[Row], Row]
    lists: tuple[str, ...] = ()  # Cells with one item a trace. The first is the traces' own.
    shared: tuple[str, ...] = ()  # Cells that judge all of a row's traces together, and so none of them.

    def traces(self, row: Row, columns: Columns, *, split: bool) -> Iterator[tuple[Row, Row]]:
        """Each trace's row, still in the tool's layout, and its fields."""
        # A completion or a verdict in a usual column is the user's own addition, and comes before the tool's.
        own = {role: [key for key in columns.found[role] if key not in self.marks] for role in _OWN_ROLES}
        for sample in self._samples(row, own["completion"], own["correct"]) if split else [row]:
            try:
                fields = self.fields(sample)
            except InputError:
                raise
            except (AttributeError, KeyError, IndexError, TypeError, ValueError) as error:
                raise InputError(
                    f"the row has the columns of {self.name}, but not its layout ({error!r:.80}). "
                    "Name the model's text with --completion_column."
                ) from None
            yield sample, {f"the tool's {role}": cell for role, cell in fields.items() if not own.get(role)}

    def _samples(self, row: Row, completions: list[str], verdicts: list[str]) -> Iterator[Row]:
        cells = {path: read_nested(cell_at(row, path)) for path in (*self.lists, *completions, *verdicts)}
        traces = cells[self.lists[0]] if self.lists else None
        if not isinstance(traces, list) or len(traces) <= 1:
            yield row
            return
        lists = {path: cell for path, cell in cells.items() if isinstance(cell, list) and cell}
        for path in (*lists, *completions):
            if len(lists.get(path, ())) != len(traces):
                raise InputError(f"{self.lists[0]} has {len(traces)} completions but {path} has not. Match them.")
        for path in (*self.shared, *verdicts):
            if path not in lists and cell_at(row, path) is not None:
                row = _with(row, path, None)
        for i in range(len(traces)):
            sample = {**row, "sample": i}
            for path, cell in lists.items():
                sample = _with(sample, path, [cell[i]])
            yield sample


_OWN_ROLES = ("completion", "correct")


def _with(row: Row, path: str, cell: Any) -> Row:
    key, _, rest = (path, "", "") if path in row else path.partition(".")
    return {**row, key: _with(read_nested(row[key]), rest, cell) if rest else cell}


def _item(row: Row, path: str) -> Any:
    """This trace's item of a cell that has one a trace."""
    cell = read_nested(cell_at(row, path))
    if not isinstance(cell, list):
        return cell_at(row, path)
    return cell[row.get("sample", 0) if len(cell) > 1 else 0] if cell else None


def _agreed(scores: Iterable[Any]) -> bool | None:
    """The verdict of a tool's scorers, if each says right or wrong and all say the same."""
    verdicts = {_VERDICTS.get(score) if isinstance(score, str | int | float) else None for score in scores}
    return verdicts.pop() if len(verdicts) == 1 else None


def _qwen_math(row: Row) -> Row:
    # `pred` is only the answer taken from the trace, and `gt` is the normalised `answer` that it was checked against.
    return {"completion": _item(row, "code"), "answer": row["gt"], "correct": _agreed([_item(row, "score")])}


def _verl(row: Row) -> Row:
    # `score` is a reward, which may pay for the format alone, so it is no verdict.
    # `input` is the chat template without its special tokens.
    text = row["input"]
    if not isinstance(text, str) or not text.startswith(("system\n", "user\n")) or not _VERL_END.search(text):
        return {}
    system, found, question = _VERL_END.sub("", text).partition("user\n")
    turns = {"system": system.removeprefix("system").strip(), "user": question.strip()}
    return {"prompt": [{"role": role, "content": said} for role, said in turns.items() if said]} if found else {}


def _openai_batch(row: Row) -> Row:
    response = read_nested(row["response"])
    if response is not None and not (isinstance(response, Mapping) and "body" in response):
        return {}
    reply: Any = None  # A request that failed has no reply.
    if choice := _item(row, "response.body.choices"):
        reply = {"choices": [choice]}
    elif output := cell_at(row, "response.body.output"):  # The Responses API.
        reply = {"output": output}
    return {"completion": reply, "row_id": row["custom_id"]}


def _reasoning_gym(row: Row) -> Row:
    trace = _item(row, "completions") or {}
    reply, score = trace.get("full_model_response"), trace.get("score")
    return {
        "completion": reply,
        "answer": None if row["expected_answer"] == "None" else row["expected_answer"],  # A puzzle has no one answer.
        "correct": None if reply is None or score is None else score >= 1,  # Less is partial credit.
    }


def _inspect(row: Row) -> Row:
    scores = read_nested(row.get("scores")) or {}
    return {"completion": row["messages"], "correct": _agreed(score["value"] for score in scores.values())}


def _lighteval(row: Row) -> Row:
    doc = read_nested(row["doc"])
    if not isinstance(read_nested(row["model_response"]), Mapping):
        return {}
    if (reply := _item(row, "model_response.text")) is None and cell_at(row, "model_response.logprobs"):
        raise InputError("this task scored log-likelihoods, so it has no traces. Log a generative task.")
    indices = doc["gold_index"] if isinstance(doc["gold_index"], list) else [doc["gold_index"]]
    golds = [doc["choices"][index] for index in indices] if doc["choices"] else []
    return {
        "prompt": doc["query"],
        "completion": reply,
        "thinking": _item(row, "model_response.reasonings"),
        "answer": [each for gold in golds for each in (gold if isinstance(gold, list) else [gold])],
        "correct": _agreed((read_nested(row["metric"]) or {}).values()),
    }


TOOLS = (
    Tool("Qwen2.5-Math", ("code", "pred", "gt"), _qwen_math, ("code", "pred", "report", "score")),
    Tool("verl", ("input", "output", "score", "step"), _verl),
    Tool("an OpenAI batch", ("custom_id", "response"), _openai_batch, ("response.body.choices",)),
    Tool("reasoning-gym", ("completions", "expected_answer", "best_score"), _reasoning_gym, ("completions",)),
    Tool("inspect_ai", ("epoch", "input", "target", "messages", "output"), _inspect),
    Tool(
        "lighteval",
        ("doc", "model_response", "metric"),
        _lighteval,
        tuple(f"model_response.{key}" for key in ("text", "text_post_processed", "reasonings", "output_tokens")),
        shared=("metric",),
    ),
)


def find_tool(columns: Columns) -> Tool | None:
    """A user who names the model's text has said how to read the file."""
    if columns.overrides.get("completion") or columns.overrides.get("messages"):
        return None
    return next((tool for tool in TOOLS if all(mark in columns.keys for mark in tool.marks)), None)
