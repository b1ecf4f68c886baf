"""The judge's replies on disk: a file a reply, so that ranks and runs can share a folder without locks."""

import hashlib
import logging
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from liftrl.rewards.base.atomic import write_json
from liftrl.rewards.base.migrations import is_stale_reply
from liftrl.rewards.base.secrets import without_secrets
from liftrl.rewards.records import FORMAT_VERSION

logger = logging.getLogger(__name__)
# Partial files are named by process, so two of its threads must not write one key at once.
_WRITING = threading.Lock()

_KEY_VERSION = 1  # Not the format's version: replies that were paid for outlive a release.


class ReplyCache:
    def __init__(self, folder: str, base_url: str) -> None:
        self._folder = Path(folder).expanduser()
        self._base_url = without_secrets(base_url).rstrip("/")
        self._warned = False

    def path(self, request: Mapping[str, Any]) -> Path:
        """The key is the whole request and its server, without secrets: a new API key keeps the replies."""
        if "extra_body" in request:
            request = {**request, "extra_body": without_secrets(request["extra_body"])}
        key = hashlib.sha256(orjson.dumps([_KEY_VERSION, self._base_url, request])).hexdigest()
        return self._folder / key[:2] / f"{key}.json"

    def read(self, path: Path) -> object:
        """The stored reply. A missing or damaged entry is None, and is asked for again."""
        try:
            entry = orjson.loads(path.read_bytes())
            return None if is_stale_reply(entry, self._base_url) else entry["reply"]
        except (OSError, orjson.JSONDecodeError, KeyError, TypeError):
            return None

    def write(self, path: Path, reply: str) -> None:
        with _WRITING:
            try:
                write_json(path, {"format_version": FORMAT_VERSION, "reply": reply})
            except OSError as error:
                # The reply has been paid for: a full disk must not lose it, nor stop a training run.
                if not self._warned:
                    logger.warning("The judge's replies are not being cached in %s: %s", self._folder, error)
                self._warned = True
