"""A critic on an OpenAI-compatible server, through the judge's client and cache."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, ClassVar

import msgspec

from liftrl.rewards.base.errors import InputError
from liftrl.rewards.judge.batch import OUTAGE_AFTER, Server
from liftrl.rewards.judge.client import Failure
from liftrl.rewards.judge.config import JudgeConfig
from liftrl.rewards.scorers.critic.answers import Answers, value_of
from liftrl.rewards.scorers.protocol import Policy

logger = logging.getLogger(__name__)

_TOP_LOGPROBS = 20  # The most that vLLM, Ollama and OpenAI give by default.
# vLLM and llama.cpp take the first, and Ollama the second.
_THINKING_OFF = {"chat_template_kwargs": {"enable_thinking": False}, "reasoning_effort": "none"}
_NO_ANSWER = Failure(
    "malformed",
    "its first token was never Yes or No, or came without logprobs. Use a server that gives top_logprobs, and a chat "
    "model whose thinking can be turned off, if need be by critic.extra_body.",
)
_TOO_LONG = ("rejected", "truncated")
_SAMPLE = "Problem:\nWhat is 6 * 7?\n\nStep 1: 6 * 7 = 42.\n\nIs step 1 correct? Answer Yes or No."


@dataclass(frozen=True)
class ServerConfig(JudgeConfig):
    role: ClassVar[str] = "critic"


class _Token(msgspec.Struct):
    token: str
    logprob: float


@dataclass(frozen=True, slots=True)
class _Question:
    identity: str

    def request(self, config: JudgeConfig) -> dict[str, Any]:
        return {
            "messages": [{"role": "user", "content": self.identity}],
            "max_completion_tokens": 1,
            "temperature": 1.0,
            "logprobs": True,
            "top_logprobs": _TOP_LOGPROBS,
        }

    def read(self, content: object) -> float | Failure:
        try:
            top = msgspec.json.decode(str(content), type=list[_Token])
        except msgspec.DecodeError:
            return _NO_ANSWER
        value = value_of([(each.token, each.logprob) for each in top])
        return _NO_ANSWER if value is None else value


class Served:
    def __init__(self, config: ServerConfig) -> None:
        self.server = Server(config, _THINKING_OFF)
        self._warned = False

    def __call__(self, traces: Sequence[Sequence[str]], policy: Policy | None) -> list[Answers]:
        """Each trace's questions, answered."""
        outcomes = self.server.ask([_Question(question) for each in traces for question in each])[0]
        # If every request fails, treat the server as misconfigured, whatever error it reports.
        worked = self.server.usage.answered + self.server.usage.cached and len(outcomes) < OUTAGE_AFTER
        working, remaining = worked or not all(isinstance(each, Failure) for each in outcomes), iter(outcomes)
        return [self._answers(list(islice(remaining, len(each))), bool(working)) for each in traces]

    def check(self) -> None:
        """Raise, with the cause, unless the server answers a short question now."""
        if isinstance(self.server.ask([_Question(_SAMPLE)], cached=False)[0][0], Failure):
            raise InputError(self.server.last_error)

    def _answers(self, outcomes: Sequence[float | Failure], working: bool) -> Answers:
        """A question that is too long, or is answered with neither Yes nor No, only leaves its own steps unchecked."""
        failures = [each for each in outcomes if isinstance(each, Failure)]
        lasting = all(each.kind in _TOO_LONG or each == _NO_ANSWER for each in failures)
        failed = bool(failures) and not (working and lasting)
        if failures and not (failed or self._warned):
            logger.warning("The critic leaves some steps unchecked: %s", failures[0].message)
            self._warned = True
        return Answers([None if isinstance(each, Failure) else each for each in outcomes], failed)
