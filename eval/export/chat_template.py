"""Building the run's prompt into the chat template, so that a bare question gets an answer with a confidence."""

import logging
from typing import Any

from jinja2 import TemplateError

from liftrl.eval.runs.saved.profile import PLACEHOLDER, TEMPLATE_SWITCH, Prompting
from liftrl.train.sampling.codec import Codec

logger = logging.getLogger(__name__)
_ON = f"{TEMPLATE_SWITCH} | default(true)"
_LAST_QUESTION = (
    "{%- set asked = (messages | selectattr('role', 'equalto', 'user') | list | last)['content'] -%}"
    "{%- set asked = (asked if asked is string else asked | map(attribute='text') | join) | trim -%}"
)
_QUESTION = "What is 6 * 7?"


def build_prompt_in(codec: Codec, prompting: Prompting) -> bool:
    """Change the codec's chat template, if the new one gives a question the very tokens that training gave it.

    A caller's own system message still replaces the run's. Returns whether the template was changed.
    """
    owner, original = codec.processing_class, getattr(codec.processing_class, "chat_template", None)
    if not isinstance(original, str):
        return False
    template = _as_plain_text(codec, prompting, original) or _with_defaults(codec, prompting, original)
    if template == original:
        return False
    bare, plain = [{"role": "user", "content": _QUESTION}], Codec(owner)
    switched_off = Codec(owner, {**prompting.chat_template_kwargs, TEMPLATE_SWITCH: False})
    expected = codec.encode(prompting.apply(_QUESTION, chats=True)).ids, codec.encode(bare).ids
    owner.chat_template = template
    try:
        same = (plain.encode(bare).ids, switched_off.encode(bare).ids) == expected
    except TemplateError:
        same = False
    if not same:
        owner.chat_template = original
        logger.warning("The chat template cannot add the run's prompt by itself. The model card says how to give it.")
    return same


def _with_defaults(codec: Codec, prompting: Prompting, original: str) -> str:
    # Jinja reads Python's literals, and `ascii` escapes whatever could end one early.
    lines = [
        f"{{%- if {_ON} and {name} is not defined -%}}{{%- set {name} = {value!a} -%}}{{%- endif %}}\n"
        for name, value in prompting.chat_template_kwargs.items()
    ]
    if text := prompting.system_prompt:
        content: Any = [{"type": "text", "text": text}] if codec.takes_images else text
        system = {"role": "system", "content": content}
        lines.append(
            f"{{%- if {_ON} and messages[0]['role'] != 'system' -%}}"
            f"{{%- set messages = [{system!a}] + messages -%}}{{%- endif %}}\n"
        )
    return "".join(lines) + original


def _as_plain_text(codec: Codec, prompting: Prompting, original: str) -> str | None:
    """For a run that never used chat turns: the last question, in its `prompt_template`."""
    if not prompting.prompt_template:
        return None
    # A tokenizer puts its first token before plain text, but leaves that to the template in a chat.
    first = codec.encode(_QUESTION).ids[0]
    start = codec.tokenizer.bos_token if first == codec.tokenizer.bos_token_id else ""
    text = " ~ asked ~ ".join(map(ascii, (start + prompting.prompt_template).split(PLACEHOLDER)))
    original = original.removesuffix("\n")  # Jinja drops a template's last newline, but not one in its middle.
    return f"{{%- if {_ON} -%}}{_LAST_QUESTION}{{{{- {text} -}}}}{{%- else %}}\n{original}{{%+ endif %}}"
