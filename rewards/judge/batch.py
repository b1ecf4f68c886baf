"""Asking the judge about many traces at once, through the cache, and giving up early on a dead server."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from liftrl.rewards.judge.cache import ReplyCache
from liftrl.rewards.judge.client import MALFORMED, Client, Failure
from liftrl.rewards.judge.config import JudgeConfig
from liftrl.rewards.judge.prompt import build_messages
from liftrl.rewards.judge.reply import Findings, read_findings, response_format
from liftrl.rewards.judge.usage import Usage
from liftrl.rewards.records import Trace

# This many requests in a row, each out of retries, are an outage. Waiting out the rest could take hours.
OUTAGE_AFTER = 8


@dataclass(frozen=True, slots=True)
class Question:
    trace: Trace
    names: tuple[str, ...]
    images: Sequence[Any]

    @property
    def identity(self) -> tuple[object, ...]:
        return self.trace.prompt, self.trace.text, self.names, *map(id, self.images)


class Batch:
    """One call's worth of requests. Threads rather than asyncio, so that it runs inside a notebook's event loop."""

    def __init__(self, config: JudgeConfig, cache: ReplyCache | None, usage: Usage, refused: set[str]) -> None:
        self.stopped_by: Failure | None = None
        self._config, self._cache, self._usage = config, cache, usage
        self._client = Client(config, refused)
        self._counting = threading.Lock()
        self._building = threading.Lock()
        self._unavailable_in_a_row = 0

    def ask(self, questions: Sequence[Question]) -> list[Findings | Failure]:
        # Equal rollouts of a group must get equal labels, and need only be paid for once.
        distinct = {question.identity: question for question in questions}
        pool = ThreadPoolExecutor(self._config.concurrency, thread_name_prefix="liftrl-judge")
        try:
            outcomes = dict(zip(distinct, pool.map(self._answer, distinct.values()), strict=True))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
            self._client.close()
        return [outcomes[question.identity] for question in questions]

    def _answer(self, question: Question) -> Findings | Failure:
        # PIL decodes a file on first use, which two threads must not do to one image.
        with self._building:
            request = self._request(question)
        cache = self._cache
        if cache and (findings := read_findings(cache.read(path := cache.path(request)), question.names)):
            with self._counting:
                self._usage.cached += 1
            return findings
        if self.stopped_by:
            return self._count(Failure("not_sent", self.stopped_by.message))

        response = self._client.send(request)
        with self._counting:
            self._usage.prompt_tokens += response.prompt_tokens
            self._usage.completion_tokens += response.completion_tokens
        if isinstance(response.content, Failure):
            return self._count(response.content)
        findings = read_findings(response.content, question.names)
        if cache and findings:
            cache.write(path, response.content)
        return self._count(findings or MALFORMED)

    def _request(self, question: Question) -> dict[str, Any]:
        config = self._config
        request: dict[str, Any] = {
            "model": config.model,
            "messages": build_messages(question.trace, question.names, config.variant, question.images),
            "response_format": response_format(question.names),
            "max_completion_tokens": config.max_tokens,
        }
        if config.temperature is not None:
            request["temperature"] = float(config.temperature)
        if config.extra_body:
            request["extra_body"] = dict(config.extra_body)
        return request

    def _count(self, outcome: Findings | Failure) -> Findings | Failure:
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
