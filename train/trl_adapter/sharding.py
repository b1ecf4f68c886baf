"""Saving a loadable model from a trainer whose weights are sharded by FSDP or ZeRO-3."""

from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

from transformers import TrainerCallback


def whole_weights(trainer: Any) -> AbstractContextManager[Any]:
    """Within this context, `save_model` gathers the full weights. By default it writes none, or only shards.

    The shards that a run resumes from are saved apart, in the form that the launcher asked for.
    """
    if trainer.is_fsdp_enabled:
        from torch.distributed.fsdp import StateDictType

        return patch.object(trainer.accelerator.state.fsdp_plugin, "state_dict_type", StateDictType.FULL_STATE_DICT)
    if trainer.is_deepspeed_enabled and trainer.deepspeed is not None:
        return patch.object(trainer.deepspeed, "zero_gather_16bit_weights_on_model_save", lambda: True)
    return nullcontext()


def load_shards(trainer: Any, checkpoint: Path) -> None:
    """Load a checkpoint and take no step. Only `train` can shard the model and read shards into it."""
    with patch.object(trainer.callback_handler, "callbacks", [_Stop()]), suppress(_Loaded):
        trainer.train(resume_from_checkpoint=str(checkpoint))


class _Loaded(Exception):
    pass


class _Stop(TrainerCallback):  # type: ignore[misc]
    def on_train_begin(self, *_: Any, **__: Any) -> None:
        raise _Loaded
