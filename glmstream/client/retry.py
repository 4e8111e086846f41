"""Whether and when to ask a route again. Clients, runs and the proxy all decide it here."""

import math
import random
import time
from collections.abc import Mapping
from email.utils import mktime_tz, parsedate_tz

from glmstream.core import Failure

LONGEST_WAIT = 60.0
"""A server that asks for more is not waited for; the error carries its `retry_after`."""


def retry_delay(failure: Failure, retries: int, allowed: int, first_delay: float) -> float | None:
    """The seconds until another attempt, after `retries` of those `allowed`. None: give up."""
    if not failure.retryable or retries >= allowed or (failure.retry_after or 0) > LONGEST_WAIT:
        return None
    return backoff(retries, first_delay, failure.retry_after)


def is_retried_by_client(failure: Failure, *, began: bool) -> bool:
    """A client retries unseen, so only before the first event. The rest is its caller's to do."""
    return not began and failure.kind in ("connection", "rate_limit", "server")


def backoff(retries_so_far: int, first_delay: float, retry_after: float | None = None) -> float:
    """Doubling up to 16 times `first_delay`, with jitter so that clients do not return at once."""
    delay = first_delay * 2.0 ** min(retries_so_far, 4) * random.uniform(0.5, 1)
    return delay if retry_after is None else retry_after + delay * 0.1


def read_retry_after(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` in seconds, whether it came as seconds or as a date."""
    value = headers.get("retry-after", "")
    try:
        date = parsedate_tz(value)
        seconds = mktime_tz(date) - time.time() if date else float(value)
    except (ValueError, OverflowError):
        return None
    return max(seconds, 0) if math.isfinite(seconds) else None
