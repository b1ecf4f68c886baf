"""A version of the trainer's W&B callback whose errors do not stop training."""

from typing import Any

from transformers.integrations import WandbCallback

from liftrl.train.wandb_run import command_line_hidden, tolerated

_tolerant = tolerated("take the trainer's logs")


class TolerantWandbCallback(WandbCallback):  # type: ignore[misc]
    """The trainer logs just before it saves, so an error here would cost the checkpoint."""

    setup = command_line_hidden()(WandbCallback.setup)
    on_train_begin = _tolerant(WandbCallback.on_train_begin)
    on_log = _tolerant(WandbCallback.on_log)
    on_save = _tolerant(WandbCallback.on_save)
    on_train_end = _tolerant(WandbCallback.on_train_end)


def make_failures_harmless(trainer: Any) -> None:
    handler = trainer.callback_handler
    handler.callbacks = [TolerantWandbCallback() if type(each) is WandbCallback else each for each in handler.callbacks]
