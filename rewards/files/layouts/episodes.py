"""Which turns of a conversation are the prompt, and which are the episode that followed it."""

from collections.abc import Mapping, Sequence
from typing import Any

from liftrl.rewards.files.fields.chat import content_text, user_text
from liftrl.rewards.parsing.messages import completion_text
from liftrl.rewards.records import Text

Turns = Sequence[Mapping[str, Any]]

# Columns of these names hold an episode if they hold messages. They may also hold a count, or questions.
EPISODE_NAMES = ("trajectory", "traj", "transcript", "dialogue", "episode", "rollout", "turns")


def split_episode(turns: Turns, prompt: Text | None, examples: Turns) -> tuple[Turns, Turns]:
    """The episode begins with the model's first turn. Worked examples are not its turns, and belong to the prompt.

    They are known by a mark of their own, by standing before the row's `prompt`, or by being the file's `examples`.
    """
    start = len(examples) if turns[: len(examples)] == examples else 0
    if prompt and turns[0]["role"] != "assistant":
        start = max(start, _end_of(prompt, turns))
    own = (i for i in range(start, len(turns)) if turns[i]["role"] == "assistant" and not _is_given(turns[i]))
    first = next(own, len(turns))
    return turns[:first], turns[first:]


def _end_of(prompt: Text, turns: Turns) -> int:
    """Where the prompt's last question has been asked, or 0 if the conversation does not hold it."""
    if isinstance(prompt, str):
        return next((i + 1 for i, turn in enumerate(turns) if prompt.strip() in user_text([turn])), 0)
    asked = max((i + 1 for i, turn in enumerate(prompt) if turn["role"] == "user"), default=0)
    if list(map(content_text, turns[:asked])) == list(map(content_text, prompt[:asked])):
        return asked
    return _end_of(content_text(prompt[asked - 1]), turns)


def _is_given(turn: Mapping[str, Any]) -> bool:
    """The marks that fine-tuning files, inspect_ai and SWE-agent put on a reply that the model was only shown."""
    untrained = turn.get("weight") == 0 or turn.get("loss") is False
    return (
        untrained
        or turn.get("source") == "input"
        or turn.get("name") == "example_assistant"
        or turn.get("is_demo") is True
    )


def repeats(reply: Text, turns: Turns) -> bool:
    """Whether `reply` is the model's text in the conversation, or its last words, and not the turn that comes next."""
    said = [text for turn in turns if (text := " ".join(completion_text([turn]).split()))]
    text = " ".join(completion_text(reply).split())
    if not said or not text:
        return False
    if turns[-1]["role"] != "user" and (text in said[-1] or text == " ".join(said)):
        return turns[-1]["role"] == "assistant" or turns[0]["role"] == "assistant" or text == said[-1]
    # A request with worked examples ends with a question, whose short answer may well be the last example's.
    return len(text.split()) > 3 and (said[-1].endswith(text) or text == " ".join(said))


def is_episode(turns: Turns) -> bool:
    """Whether anything followed the model's first turn."""
    return any(turn["role"] == "assistant" for turn in turns[:-1])


def shared_examples(conversations: Sequence[Turns]) -> Turns:
    """The turns that all conversations begin with, where those hold a reply and different questions follow."""
    for i, turns in enumerate(zip(*conversations, strict=False)):
        if any(turn != turns[0] for turn in turns):
            opening = conversations[0][:i]
            questions = all(turn["role"] == "user" for turn in turns)
            return opening if questions and any(turn["role"] == "assistant" for turn in opening) else ()
    return ()
