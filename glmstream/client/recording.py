"""Saves responses for `inspect` and `FakeGLM`."""

import logging
import os
import secrets
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

_log = logging.getLogger("glmstream")


def record(folder: Path, body: bytes) -> None:
    """Save `body` in a new file that only this user can read."""
    name = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{secrets.token_hex(3)}.sse"
    try:
        with open(folder / name, "xb", opener=partial(os.open, mode=0o600)) as file:
            file.write(body)
    except OSError as error:  # A full disk is no reason to lose the turn.
        _log.warning("A response was not recorded: %s", error)
