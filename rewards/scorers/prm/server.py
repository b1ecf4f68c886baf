"""A process reward model behind vLLM's `/pooling` endpoint. The `openai` client does the retries."""

import os
from collections.abc import Sequence
from typing import Any, TypeVar

import msgspec
import openai
from scipy.special import expit

from liftrl.rewards.base.deadline import DeadlineClient
from liftrl.rewards.base.errors import InputError
from liftrl.rewards.scorers.prm.backend import Encoded, Style

_TRACES_A_REQUEST = 64

Reply = TypeVar("Reply")


class _Model(msgspec.Struct):
    id: str
    max_model_len: int | None = None
    root: str | None = None


class _Models(msgspec.Struct):
    data: list[_Model]


class _Output(msgspec.Struct):
    index: int
    data: list[list[float]]


class _Outputs(msgspec.Struct):
    data: list[_Output]


class Server:
    def __init__(self, base_url: str, name: str, style: Style, api_key_env: str, timeout: float) -> None:
        self._url, self._style = base_url.rstrip("/").removesuffix("/v1"), style
        self._key = os.environ.get(api_key_env, "").strip()
        # The client insists on a key, and a self-hosted server needs none.
        self._client = openai.OpenAI(
            base_url=self._url, api_key=self._key or "none", timeout=timeout, http_client=DeadlineClient(timeout)
        )
        served = self._ask("/v1/models", _Models).data
        found = next((model for model in served if name in (model.id, model.root) and model.max_model_len), None)
        if found is None or found.max_model_len is None:
            names = ", ".join(model.id for model in served)
            raise self._error(f"it serves {names!r:.200}, and not {name} through vLLM", f"Run `vllm serve {name}`")
        self._name, self.context = found.id, found.max_model_len

    def __call__(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        values: list[list[float]] = []
        for first in range(0, len(inputs), _TRACES_A_REQUEST):
            batch = inputs[first : first + _TRACES_A_REQUEST]
            request = {
                "model": self._name,
                "input": [encoded.ids for encoded in batch],
                "task": "token_classify",
                "use_activation": self._style == "qwen",
            }
            outputs = sorted(self._ask("/pooling", _Outputs, request).data, key=lambda output: output.index)
            if [output.index for output in outputs] != list(range(len(batch))):
                raise self._error(f"it gave {len(outputs)} outputs for {len(batch)} traces", "Check the server's log")
            values += map(self._values, batch, outputs)
        return values

    def _values(self, encoded: Encoded, output: _Output) -> list[float]:
        rows, width = output.data, 2 if self._style == "qwen" else 1
        if len(rows) == len(encoded.ids):  # ALL pooling gives a row for each token, and STEP for each separator.
            rows = [rows[end] for end in encoded.ends]
        if len(rows) != len(encoded.ends) or any(len(row) != width for row in rows):
            raise self._error(
                f"it did not give {width} numbers for each of a trace's {len(encoded.ends)} steps",
                f"Check that prm.style ({self._style}) fits the model, and the server's --pooler-config",
            )
        return [row[1] if self._style == "qwen" else float(expit(row[0])) for row in rows]

    def _ask(self, path: str, kind: type[Reply], request: dict[str, Any] | None = None) -> Reply:
        try:
            if request is None:
                body = self._client.get(path, cast_to=bytes)
            else:
                body = self._client.post(path, cast_to=bytes, body=request)
            return msgspec.json.decode(body, type=kind)
        except (openai.APIError, msgspec.DecodeError) as error:
            fix = "Check that vLLM is serving the model there, and prm.api_key_env and prm.timeout"
            said = str(getattr(error, "body", None) or error.__cause__ or "")
            said = said.replace(self._key, "***") if self._key else said
            status = getattr(error, "status_code", None)
            raise self._error(f"{path} failed ({f'HTTP {status}' if status else error}, {said!r:.300})", fix) from None

    def _error(self, cause: str, fix: str) -> InputError:
        return InputError(f"prm cannot use the server at {self._url}: {cause}. {fix}.")
