"""Reading a cell as plain text or as chat messages, whichever API or agent framework wrote them."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.files.fields.cells import read_nested
from liftrl.rewards.files.formats.table import is_blank
from liftrl.rewards.records import Text

Message = dict[str, Any]

_ROLES = {
    **dict.fromkeys(("assistant", "gpt", "model", "bot", "chatbot", "ai", "agent"), "assistant"),
    **dict.fromkeys(("user", "human", "customer"), "user"),
    "system": "system",
    "tool": "tool",
}
# These name the speaker only where they hold one of the roles above.
_OTHER_ROLE_KEYS = ("speaker", "sender", "author", "source", "type")
_CONTENT_KEYS = ("content", "value", "parts", "text", "message")
_THOUGHTS = ("reasoning_content", "reasoning", "thinking")
_TOOL_RESULT = re.compile(r"(?:output|result|response|return)$")
_SPELT_OUT = re.compile(
    r"""\s*\[?\s*\{\s*["'](?:(?:role|content|from|value|reasoning_content|choices)["']"""
    rf"""|.*?["']\s*:\s*["'](?:{"|".join(_ROLES)})["'])""",
    re.DOTALL,
)


def read_turns(value: Any, column: str, role: str = "assistant") -> Text | None:
    """A string is returned unchanged, unless it spells out messages, as a CSV cell must.

    `role` is that of a message which names none.
    """
    if isinstance(value, str):
        return as_messages(value, role) or value
    if is_blank(value):
        return None
    if isinstance(value, int | float):
        return str(value)
    value = read_nested(value)
    if isinstance(value, list) and len(value) <= 1 and not any(isinstance(item, Mapping) for item in value):
        return read_turns(value[0], column, role) if value else None
    if messages := as_messages(value, role):
        return messages
    raise InputError(f"{column} holds {value!r:.60}, which is neither text nor chat messages. Name another column.")


def as_messages(value: Any, role: str = "assistant") -> list[Message] | None:
    """None if the cell holds something else."""
    if isinstance(value, str):
        parsed = read_nested(value) if _SPELT_OUT.match(value) else None
        spelt = None if isinstance(parsed, str) else as_messages(parsed, role)
        # A reply may itself be JSON, such as {"name": "Ann", "role": "user"}.
        said = (turn["role"] == role or (turn["role"] in _ROLES and turn["content"]) for turn in spelt or ())
        return spelt if any(said) else None
    value = read_nested(value)
    items = _items(value) if isinstance(value, Mapping) else value
    if not isinstance(items, list | tuple) or not all(isinstance(item, Mapping) for item in items):
        return None
    messages: list[Message] = []
    loose = False  # Whether the last item was a part outside any message.
    for item in items:
        if (turns := _turns(item, role)) is None:
            return None
        follows_part, loose = loose, _is_part(item)
        # The Responses API lists one turn's reasoning, text and tool calls as items side by side.
        if (loose or follows_part) and messages and messages[-1]["role"] == turns[0]["role"] == role:
            messages[-1]["content"] = [*_parts(messages[-1]), *_parts(turns.pop(0))]
        messages += turns
    return messages


def is_conversation(items: list[Any]) -> bool:
    """Whether a list is the turns of one trace, and not several traces."""
    return any(isinstance(item, Mapping) and (role_of(item) or _is_part(item) or _is_step(item)) for item in items)


def role_of(item: Mapping[str, Any]) -> str | None:
    if named := item.get("role") or item.get("from"):
        role = unicodedata.normalize("NFKC", str(named)).strip(" .:").lower()
        return _ROLES.get(role, role)
    roles = (_ROLES.get(cell.lower()) for key in _OTHER_ROLE_KEYS if isinstance(cell := item.get(key), str))
    return next(filter(None, roles), None)


def _is_part(item: Mapping[str, Any]) -> bool:
    return isinstance(item.get("type"), str) and item["type"] != "message" and role_of(item) is None


def _is_step(item: Mapping[str, Any]) -> bool:
    return "action" in item and ("thought" in item or "observation" in item) and role_of(item) is None


def _items(reply: Mapping[str, Any]) -> Any:
    """The messages in a server's whole reply, or else the mapping as one message."""
    choices = reply.get("choices") or reply.get("candidates")
    if isinstance(choices, list) and len(choices) == 1 and isinstance(choice := choices[0], Mapping):
        return [choice.get("message") or choice.get("content") or {"content": choice.get("text")}]
    return next((reply[key] for key in ("output", "messages") if isinstance(reply.get(key), list)), [reply])


def _turns(item: Mapping[str, Any], default_role: str) -> list[Message] | None:
    # Parquet gives every message, and every part of one, the keys of all the others, as nulls.
    cells = {key: cell for key, cell in item.items() if cell is not None}
    for wrapper in ("data", "message"):
        if isinstance(cells.get(wrapper), Mapping) and "content" in cells[wrapper]:
            return _turns({"role": role_of(item), **cells[wrapper]}, default_role)
    if _is_step(item):
        said = cells.get("response") or "\n".join(str(cells[key]) for key in ("thought", "action") if cells.get(key))
        seen = str(cells.get("observation", ""))
        return [{"role": "assistant", "content": str(said)}, {"role": "tool", "content": seen}]
    if _is_part(item):
        return [{"role": "tool" if _TOOL_RESULT.search(item["type"]) else default_role, "content": [_part(cells)]}]
    key = next((key for key in _CONTENT_KEYS if key in cells), None)
    if key is None and role_of(item) is None and "content" not in item:
        return None
    role = role_of(item) or default_role
    content = cells.pop(key) if key else ""
    if isinstance(content, list):
        content = list(map(_part, content))
    elif not isinstance(content, str):
        if role in ("system", "user", "assistant") and not isinstance(content, int | float):
            return None
        content = str(content)  # A tool may return anything.
    rest = {key: cell for key, cell in cells.items() if key not in ("role", "from")}
    return [{"role": role, "content": content, **rest}]


def _parts(message: Message) -> list[Any]:
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _part(part: Any) -> dict[str, Any]:
    """In the form that chat templates take, where a part's content is under the name of its type."""
    if not isinstance(part, Mapping):
        return {"type": "text", "text": str(part)}
    cells = {key: cell for key, cell in part.items() if cell is not None}
    # Gemini and Bedrock give a part no type. Its one key says what it is.
    untyped = "reasoning" if cells.get("thought") else "text" if "text" in cells else next(iter(cells), "text")
    kind = cells.setdefault("type", untyped)
    if kind in ("input_text", "output_text"):
        kind = cells["type"] = "text"
    if kind in ("text", "image", "image_url", *_THOUGHTS) and kind not in cells and "text" not in cells:
        if key := next((key for key in ("value", "content", "summary") if cells.get(key)), None):
            cells[kind] = cells.pop(key)
        if kind in _THOUGHTS and isinstance(cells.get(kind), list):
            cells[kind] = "\n\n".join(str(_part(each).get("text", "")) for each in cells[kind])
    return cells


def up_to_last_question(turns: Text | None) -> Text | None:
    """A conversation without what follows its last user turn."""
    if turns is None or isinstance(turns, str):
        return turns
    return (
        turns[: max((i + 1 for i, turn in enumerate(turns) if turn["role"] in ("user", "system")), default=0)] or None
    )


def content_text(message: Mapping[str, Any]) -> str:
    content = message["content"]
    return content if isinstance(content, str) else "".join(str(part.get("text", "")) for part in content)


def user_text(prompt: Text) -> str:
    """The question without system text, so that it is the same in plain and in chat form."""
    if isinstance(prompt, str):
        return prompt.strip()
    return "\n".join(content_text(turn) for turn in prompt if turn["role"] == "user").strip()


def reply_length(completion: Text) -> int:
    """Characters written by the model, thinking included."""
    if isinstance(completion, str):
        return len(completion)
    replies = [turn for turn in completion if turn["role"] == "assistant"]
    parts = [part for turn in replies if isinstance(turn["content"], list) for part in turn["content"]]
    thoughts = (next(filter(None, map(each.get, _THOUGHTS)), "") for each in (*replies, *parts))
    return sum(len(content_text(turn)) for turn in replies) + sum(len(str(thought)) for thought in thoughts)


def with_text_added(prompt: Text, addition: str) -> Text:
    """The prompt with more text at the end of its last user turn."""
    if isinstance(prompt, str):
        return prompt.rstrip() + addition
    turns = list(prompt)
    last = max((i for i, turn in enumerate(turns) if turn["role"] == "user"), default=len(turns) - 1)
    content = turns[last]["content"]
    added = content.rstrip() + addition if isinstance(content, str) else [*content, {"type": "text", "text": addition}]
    turns[last] = {**turns[last], "content": added}
    return turns
