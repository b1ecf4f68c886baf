"""Process reward models in this process. Both are Qwen2 with a head, so no code from the Hub is run."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import Qwen2Model, Qwen2PreTrainedModel

from liftrl.rewards.scorers.loading import load_model
from liftrl.rewards.scorers.prm.backend import Encoded, Style

_TOKENS_A_BATCH = 8192


class _Qwen(Qwen2PreTrainedModel):  # type: ignore[misc]
    _keys_to_ignore_on_load_unexpected = ("lm_head",)

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = Qwen2Model(config)
        width = config.hidden_size
        self.score = torch.nn.Sequential(torch.nn.Linear(width, width), torch.nn.ReLU(), torch.nn.Linear(width, 2))
        self.post_init()

    def probabilities(self, states: torch.Tensor) -> Any:
        return self.score(states).float().softmax(-1)[:, 1]


class _Skywork(Qwen2PreTrainedModel):  # type: ignore[misc]
    _keys_to_ignore_on_load_unexpected = ("lm_head",)

    def __init__(self, config: Any) -> None:
        super().__init__(config)
        self.model = Qwen2Model(config)
        self.v_head = torch.nn.ModuleDict({"summary": torch.nn.Linear(config.hidden_size, 1)})
        self.post_init()

    def probabilities(self, states: torch.Tensor) -> Any:
        return self.v_head["summary"](states).float().sigmoid()[:, 0]


class Local:
    def __init__(self, name: str, style: Style, device: str | None) -> None:
        self._model = load_model(_Qwen if style == "qwen" else _Skywork, name, "prm.model", device, gpu_dtype="auto")
        self.context: int = self._model.config.max_position_embeddings

    @torch.inference_mode()
    def __call__(self, inputs: Sequence[Encoded]) -> list[list[float]]:
        values: dict[int, list[float]] = {}
        waiting = sorted(range(len(inputs)), key=lambda index: -len(inputs[index].ids))
        while waiting:
            size = max(1, _TOKENS_A_BATCH // len(inputs[waiting[0]].ids))
            batch, waiting = waiting[:size], waiting[size:]
            # The padding is on the right of a causal model's input, where no step can see it.
            ids_BT = torch.nn.utils.rnn.pad_sequence([torch.tensor(inputs[i].ids) for i in batch], batch_first=True)
            states_BTH = self._model.model(ids_BT.to(self._model.device), use_cache=False).last_hidden_state
            for index, states_TH in zip(batch, states_BTH, strict=True):
                values[index] = self._model.probabilities(states_TH[inputs[index].ends]).tolist()
        return [values[index] for index in range(len(inputs))]
