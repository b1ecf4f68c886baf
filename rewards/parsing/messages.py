"""Plain text from what TRL passes: strings, chat messages, content parts and rendered chat templates."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.parsing.thinking import open_thinking_at
from liftrl.rewards.records import Text

_REASONING_KEYS = ("reasoning_content", "reasoning", "thinking")
_TOOL_PART = re.compile("tool|function|result|_call")
_USER_TURN = re.compile(
    r"<\|im_start\|>user\b(?:<\|im_sep\|>)?|<\|start_header_id\|>user<\|end_header_id\|>|<start_of_turn>user\b"
    r"|<\|turn>user\b|<\|start\|>user<\|message\|>|<[|｜](?:[Uu]ser|USER_TOKEN)[|｜]>|\[INST\]|<user>"
    r"|<\|message_user\|>(?:<\|content_text\|>)?"
)
_ASSISTANT_TURN = re.compile(
    r"<\|im_start\|>assistant\b|<\|start_header_id\|>assistant<\|end_header_id\|>|<start_of_turn>model\b"
    r"|<\|turn>model\b|<\|start\|>assistant\b|<[|｜](?:[Aa]ssistant|CHATBOT_TOKEN|message_model)[|｜]>|\[/INST\]"
    r"|<assistant>|\b(?:Assistant|ASSISTANT):"
)
END_OF_TURN = re.compile(
    r"<\|(?:im_end|eot_id|eot|end|end_message|endoftext|end_of_text|return|END_OF_TURN_TOKEN)\|>"
    r"|<end_of_(?:turn|utterance)>|<turn\|>|<｜end▁of▁sentence｜>|</(?:s|user|assistant)>|<eos>|<pad>"
)
# Any token of a chat template, apart from GLM's box, which holds an answer.
TEMPLATE_TOKEN = re.compile(
    rf"{END_OF_TURN.pattern}|<[|｜](?!\w+_of_box)[\w▁]{{1,40}}[|｜]>(?:assistant\b|system\b)?|<start_of_turn>(?:model)?"
)
_TRANSCRIPT = re.compile(r"\s*(?:<s>|<bos>|<[|｜](?:im_start|begin.of.(?:text|sentence)|start|system)[|｜]>)")


def message_text(text: Text | None) -> str:
    """Everything that the messages say, one after another. A string comes back unchanged; images are left out."""
    if isinstance(text, str):
        return text
    return "\n".join(_with_reasoning(message) for message in _messages(text))


def assistant_turns(completion: Text | None) -> list[str]:
    """The model's text in each of its messages. Thinking that has a field of its own is put between <think> tags.

    A string is one turn. A message that only calls a tool gives "", and other roles' messages give nothing.
    """
    if isinstance(completion, str):
        return [completion]
    return [_with_reasoning(turn) for turn in _messages(completion) if _role(turn, "assistant") == "assistant"]


def completion_text(completion: Text | None) -> str:
    """Everything that the model wrote, with a blank line between its turns."""
    return "\n\n".join(filter(None, assistant_turns(completion)))


def own_turn(completion: str) -> str:
    """A completion without the user's turn that a model may go on to invent. A whole transcript is kept."""
    turn = any(word in completion for word in ("user", "User", "USER", "[INST]")) and _USER_TURN.search(completion)
    if not turn or not turn.start() or _TRANSCRIPT.match(completion) or "<tool_response>" in completion:
        return completion
    return completion[: turn.start()]


def read_prompt(prompt: Text | None) -> tuple[str, bool]:
    """The problem as the user put it, and whether the prompt leaves the model inside open thinking."""
    if isinstance(prompt, str):
        return _read_rendered(prompt)
    messages = _messages(prompt)
    asked = [message for message in messages if _role(message, "user") in ("user", "human")]
    problem = _content(asked[-1].get("content")) if asked else ""
    prefilled = bool(messages) and _role(messages[-1], "user") == "assistant"
    return problem, prefilled and open_thinking_at(_content(messages[-1].get("content"))) is not None


def without_system_turn(messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """The messages with their system text at the head of the next turn."""
    turns = [dict(turn) for turn in messages]
    if len(turns) < 2 or turns[0].get("role") != "system":
        return turns
    lead, content = f"{message_text(turns[:1])}\n\n", turns[1]["content"]
    turns[1]["content"] = lead + content if isinstance(content, str) else [{"type": "text", "text": lead}, *content]
    return turns[1:]


def begun_reply(prompt: Text | None) -> str:
    """What the prompt has already written of the assistant's turn."""
    if isinstance(prompt, str):
        start = max((turn.end() for turn in _USER_TURN.finditer(prompt)), default=0)
        return prompt[max((turn.end() for turn in _ASSISTANT_TURN.finditer(prompt, start)), default=len(prompt)) :]
    messages = _messages(prompt)
    return _content(messages[-1].get("content")) if messages and _role(messages[-1], "user") == "assistant" else ""


@lru_cache(maxsize=64)  # A group shares its prompt.
def _read_rendered(prompt: str) -> tuple[str, bool]:
    start = max((turn.end() for turn in _USER_TURN.finditer(prompt)), default=0)
    reply = max(_ASSISTANT_TURN.finditer(prompt, start), key=re.Match.start, default=None)
    opened = open_thinking_at(prompt, reply.end() if reply else start)
    # Outside the assistant's turn, a tag with text after it belongs to instructions about the format.
    if opened and not reply and prompt[opened[1] :].strip():
        opened = None
    end = reply.start() if reply else opened[0] if opened else len(prompt)
    if start and (closed := END_OF_TURN.search(prompt, start, end)):
        end = closed.start()
    whole = start == 0 and end == len(prompt)
    return prompt if whole else prompt[start:end].strip(), opened is not None


def _messages(text: Any) -> Sequence[Mapping[str, Any]]:
    if text is None:
        return []
    if isinstance(text, Mapping):
        return [text]
    messages = text.tolist() if hasattr(text, "tolist") else text
    if not isinstance(messages, Sequence) or not all(isinstance(message, Mapping) for message in messages):
        raise InputError(
            f"A prompt or completion is {text!r:.60}. Give a string, or a list of messages with a role and content."
        )
    # A bare list of content parts is one message.
    if messages and all("type" in part and "role" not in part for part in messages):
        return [{"content": messages}]
    return messages


def _role(message: Mapping[str, Any], default: str) -> str:
    role = message.get("role") or default
    return "assistant" if role == "model" else str(role)


def _with_reasoning(message: Mapping[str, Any]) -> str:
    content = _content(message.get("content"))
    reasoning = next((message[key] for key in _REASONING_KEYS if message.get(key)), None)
    if reasoning is None:
        return content
    return _thought(_content(reasoning), content, finished=bool(content or message.get("tool_calls")))


def _thought(reasoning: str, reply: str, finished: bool) -> str:
    # A response parser leaves nothing but the thinking when that was cut off.
    return f"<think>{reasoning}</think>{reply}" if finished else f"<think>{reasoning}"


def _content(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, int | float):
        return str(content)
    said, thought, calls = [], [], False
    for part in [content] if isinstance(content, Mapping) else content:
        if not isinstance(part, Mapping):
            said.append(str(part))
        elif part.get("type") in _REASONING_KEYS:
            thought.append(_content(part.get(part["type"]) or part.get("text") or _value(part)))
        elif _TOOL_PART.search(str(part.get("type"))):
            calls = True
        elif isinstance(part.get("text"), str):
            said.append(part["text"])
        elif part.get("type") == "text":
            said.append(_content(_value(part)))
    reply = "".join(said)
    return _thought("".join(thought), reply, finished=bool(reply) or calls) if any(thought) else reply


def _value(part: Mapping[str, Any]) -> Any:
    return part.get("value") or part.get("content")
