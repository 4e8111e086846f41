"""`Client` against the SDK that it would replace, on every shape of stream."""

import asyncio
import math

from benchmarks.cpu import contenders, race_on
from benchmarks.harness import table
from benchmarks.workloads import (
    ANTHROPIC,
    BATCHED,
    CALLS,
    CHAT,
    CODE_FILE,
    UNALIKE,
    VARYING,
    long_text,
    objects,
    recordings,
)


def _goals():
    """Each workload, and how many times less than openai's `create` it should cost."""
    for each in (CHAT, long_text(20_000), CODE_FILE, objects(200), *BATCHED):
        yield each.name, each, 5
    if recorded := recordings():
        yield f"{len(recorded)} Z.ai recordings", recorded, 5
    for each in (CALLS, *VARYING, UNALIKE):
        yield each.name, each, 3


def _row(name, costs, goal):
    own, *_, rival = costs.values()
    ratio = math.floor(rival / own * 10) / 10
    verdict = f"{goal}x" if ratio >= goal else f"{goal}x, **missed**"
    return [name, *(f"{cost:.1f}" for cost in costs.values()), f"{ratio}x less", verdict]


async def _measure():
    async with contenders() as (own, others):
        for title, names, goals in [
            ("Chat completions", ["Client", "bare loop", "openai create"], _goals()),
            (
                "Anthropic's dialect",
                ["Client, Anthropic's dialect", "anthropic stream()"],
                [(each.name, each, 5) for each in ANTHROPIC],
            ),
        ]:
            rows = [_row(n, await race_on(w, own | others, names), goal) for n, w, goal in goals]
            table(f"{title}: microseconds of CPU per chunk", ["", *names, "Ours is", "Goal"], rows)


def main():
    asyncio.run(_measure())
