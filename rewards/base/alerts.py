"""Warnings that a run is going wrong, for the log and for W&B's alerts."""

import logging
import sys

from liftrl.rewards.base.secrets import hide

_LONGEST_TITLE, _LONGEST_TEXT = 63, 4000  # W&B's limits.


def alert(logger: logging.Logger, title: str, text: str) -> None:
    """Log `text` as a warning, and send it to the active W&B run, if there is one.

    W&B sends one alert a minute of each title, so give each kind of warning its own.
    """
    text = hide(text)
    logger.warning("%s", text)
    # A process that has not imported W&B has no run, and should not pay for the import.
    run = getattr(sys.modules.get("wandb"), "run", None)
    if run is None:
        return
    try:
        run.alert(title[:_LONGEST_TITLE], text[:_LONGEST_TEXT], level="WARN")
    except Exception as error:  # noqa: BLE001  # W&B raises errors of many kinds, and none is worth a training run.
        logger.warning("W&B could not take that warning as an alert (%s). The work goes on.", error)
