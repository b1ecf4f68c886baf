"""Asking a server many questions at once, through the cache, and giving up early if it is dead."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Protocol, TypeVar

from liftrl.rewards.base.secrets import hide
from liftrl.rewards.judge.cache import ReplyCache
from liftrl.rewards.judge.client import NEUTRAL_SAMPLING, Client, Failure
from liftrl.rewards.judge.config import JudgeConfig
from liftrl.rewards.judge.usage import Usage

# This many requests in a row, each out of retries, are an outage. Waiting out the rest could take hours.
OUTAGE_AFTER = 8

Answer = TypeVar("Answer", covariant=True)


class Question(Protocol[Answer]):
    @property
    def identity(self) -> Hashable:
        """Equal questions must get equal answers, and need only be paid for once."""

    def request(self, config: JudgeConfig) -> dict[str, Any]:
        """The request's fields, but for `model` and `extra_body`."""

    def read(self, content: object) -> Answer | Failure:
        """The answer in a reply. `content` is None for one that is not in the cache."""


class Server:
    """A judge's or a critic's server. It holds no connection between calls, so it pickles.

    `optional` are further request fields, which are left out if the server refuses them.
    """

    def __init__(self, config: JudgeConfig, optional: Mapping[str, Any] | None = None) -> None:
        self.config = config
        self.usage = Usage()
        self.last_error: str | None = None  # The cause and the fix of the latest failure.
        self._cache = ReplyCache(config.cache_dir, config.base_url) if config.cache_dir else None
        self._optional = {**NEUTRAL_SAMPLING, **(optional or {})}
        self._refused: set[str] = set()

    def ask(self, questions: Sequence[Question[Answer]], cached: bool = True) -> tuple[list[Answer | Failure], bool]:
        """Each question's outcome, and whether the batch was abandoned."""
        if not questions:
            return [], False
        config = self.config
        client = Client(config, self._optional, self._refused)
        batch = _Batch(config, client, self._cache if cached else None, self.usage)
        outcomes = batch.ask(questions)
        if failure := batch.stopped_by or next((item for item in outcomes if isinstance(item, Failure)), None):
            self.last_error = hide(f"The {config.role} {config.model} at {config.base_url} failed: {failure.message}")
        return outcomes, batch.stopped_by is not None


class _Batch:
    """One call's worth of requests. Threads rather than asyncio, so that it runs inside a notebook's event loop."""

    def __init__(self, config: JudgeConfig, client: Client, cache: ReplyCache | None, usage: Usage) -> None:
        self.stopped_by: Failure | None = None
        self._config, self._client, self._cache, self._usage = config, client, cache, usage
        self._counting = threading.Lock()
        self._building = threading.Lock()
        self._unavailable_in_a_row = 0

    def ask(self, questions: Sequence[Question[Answer]]) -> list[Answer | Failure]:
        distinct = {question.identity: question for question in questions}
        pool = ThreadPoolExecutor(self._config.concurrency, thread_name_prefix="liftrl-judge")
        try:
            outcomes = dict(zip(distinct, pool.map(self._answer, distinct.values()), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self._client.close()
        return [outcomes[question.identity] for question in questions]

    def _answer(self, question: Question[Answer]) -> Answer | Failure:
        config, cache = self._config, self._cache
        # PIL decodes a file on first use, which two threads must not do to one image.
        with self._building:
            request = {"model": config.model, **question.request(config)}
        if config.extra_body:
            request["extra_body"] = dict(config.extra_body)
        if cache and not isinstance(answer := question.read(cache.read(path := cache.path(request))), Failure):
            with self._counting:
                self._usage.cached += 1
            return answer
        if self.stopped_by:
            return self._count(Failure("not_sent", self.stopped_by.message))

        response = self._client.send(request)
        with self._counting:
            self._usage.prompt_tokens += response.prompt_tokens
            self._usage.completion_tokens += response.completion_tokens
        if isinstance(response.content, Failure):
            return self._count(response.content)
        answer = question.read(response.content)
        if cache and not isinstance(answer, Failure):
            cache.write(path, response.content)
        return self._count(answer)

    def _count(self, outcome: Answer | Failure) -> Answer | Failure:
        with self._counting:
            if not isinstance(outcome, Failure):
                self._usage.answered += 1
                self._unavailable_in_a_row = 0
                return outcome
            self._usage.failures[outcome.kind] += 1
            self._unavailable_in_a_row = self._unavailable_in_a_row + 1 if outcome.kind == "unavailable" else 0
            if outcome.kind == "misconfigured" or self._unavailable_in_a_row >= OUTAGE_AFTER:
                self.stopped_by = self.stopped_by or outcome
            return outcome
