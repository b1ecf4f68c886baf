"""W&B that never prompts and never stops a run."""

import logging
import netrc
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from liftrl.rewards.base.secrets import hide_in_command, redact

logger = logging.getLogger(__name__)
STEP_AXIS = "train/global_step"
_reported: set[str] = set()


@contextmanager
def tolerated(action: str) -> Iterator[None]:
    """Report a W&B failure, once for each action, and carry on: every figure is in the run's folder too."""
    try:
        yield
    except Exception as error:  # noqa: BLE001  # W&B raises errors of many kinds, and none is worth a training run.
        if action not in _reported:
            _reported.add(action)
            logger.warning("W&B could not %s (%s). The work goes on, and its files are written.", action, error)


@contextmanager
def command_line_hidden() -> Iterator[None]:
    """A W&B run records the command line as it starts. While this is open, that holds no secret."""
    given, sys.argv = sys.argv, hide_in_command(sys.argv)
    try:
        yield
    finally:
        sys.argv = given


def go_offline_without_login() -> None:
    """Call before anything starts a W&B run, which would otherwise ask for a key."""
    import wandb

    if wandb.run is not None or os.environ.get("WANDB_MODE", "online") != "online" or _logged_in():
        return
    os.environ["WANDB_MODE"] = "offline"
    wandb.teardown()  # W&B reads the environment once; this makes it read again.
    logger.warning(
        "There is no W&B login, so this run is logged offline. To upload it later: wandb login, then "
        "wandb sync on the run's wandb/offline-run-* folder."
    )


def ensure_run(directory: str | Path, run_id: str | None = None, **options: Any) -> str | None:
    """Start a W&B run under `directory` unless one is active, and return its id; None if W&B fails.

    With a `run_id`, that run is continued. `options` go to `wandb.init`.
    """
    with tolerated("start a run"):
        import wandb

        if wandb.run is None:
            go_offline_without_login()
            Path(directory).mkdir(parents=True, exist_ok=True)
            options.setdefault("project", os.environ.get("WANDB_PROJECT", "liftrl"))
            # W&B's service may have started in another folder.
            options.setdefault("dir", os.environ.get("WANDB_DIR", str(Path(directory).resolve())))
            if run_id is not None:
                options["id"] = run_id
                if os.environ.get("WANDB_MODE", "online") == "online":
                    options["resume"] = "allow"
            with command_line_hidden():
                wandb.init(**redact(options), settings=wandb.Settings(quiet=True))  # Its summary would bury ours.
            wandb.define_metric(STEP_AXIS)
            wandb.define_metric("*", step_metric=STEP_AXIS)
        return str(wandb.run.id) if wandb.run else None
    return None


def safe_log(metrics: Mapping[str, Any], step: int | None = None) -> None:
    """Log to the active run, if there is one, against the training step."""
    with tolerated("log"):
        import wandb

        if wandb.run is not None:
            wandb.log({**metrics, **({} if step is None else {STEP_AXIS: step})})


def define_metrics(keys: Iterable[str], **options: Any) -> None:
    """Say how the active run, if there is one, shows these keys. Each is named: W&B's patterns match only prefixes."""
    with tolerated("arrange its panels"):
        import wandb

        for key in keys if wandb.run is not None else ():
            wandb.define_metric(key, step_metric=STEP_AXIS, **options)


def finish_run() -> None:
    with tolerated("finish the run"):
        import wandb

        wandb.finish()


def _logged_in() -> bool:
    if os.environ.get("WANDB_API_KEY") or os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        return True
    import wandb

    settings = wandb.setup().settings
    if settings.api_key or settings.mode != "online":
        return True
    try:
        return urlparse(settings.base_url).netloc in netrc.netrc(os.environ.get("NETRC")).hosts
    except (OSError, netrc.NetrcParseError):
        return False
