"""CPU per chunk, through each interface, against the alternatives."""

import asyncio
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from benchmarks import ours, peers
from benchmarks.harness import race, settled_heap, table
from benchmarks.workloads import CALLS, CHAT, CODE_FILE, TENFOLD

ROUNDS = 9
_OTHER_DIALECT = ("Client, Anthropic's dialect", "anthropic stream()")


@asynccontextmanager
async def contenders():
    """Ours and the others, by name."""
    with tempfile.TemporaryDirectory() as folder:
        app, own = ours.contenders(Path(folder))
        others = peers.contenders()
        with settled_heap():
            yield own, others
        await app.aclose()


async def race_on(workload, everyone, names):
    entries = {name: (everyone[name], workload) for name in names}
    await race(entries, 1)  # Lazy imports and caches.
    return await race(entries, ROUNDS)


async def _measure(chart):
    async with contenders() as (own, others):
        own = {name: each for name, each in own.items() if name not in _OTHER_DIALECT}
        names = [name for name in own | others if name not in _OTHER_DIALECT]
        costs = {w.name: await race_on(w, own | others, names) for w in (CHAT, CODE_FILE, CALLS)}
        rows = [[name, *(f"{column[name]:.1f}" for column in costs.values())] for name in names]
        table("Microseconds of CPU per chunk", ["", *costs], rows)
        await _tenfold(own)
    if chart:
        _draw(costs[CHAT.name], own, chart)


def main(chart=None):
    asyncio.run(_measure(chart))


async def _tenfold(own):
    rows = {name: [name] for name in own}
    for pair in TENFOLD:
        entries = {(name, size): (own[name], size) for name in own for size in pair}
        costs = await race(entries, 5)
        for name, row in rows.items():
            row.append(f"{costs[name, pair[1]] / costs[name, pair[0]]:.2f}")
    header = ["", *(large.name for _, large in TENFOLD)]
    table("Cost per chunk, over that at a tenth of the size (goal: 1.15)", header, rows.values())


def _draw(costs, own, path):
    from matplotlib.figure import Figure

    names = sorted(costs, key=costs.get, reverse=True)
    figure = Figure(figsize=(7.5, 5.5), layout="constrained")
    axes = figure.subplots()
    colours = ["#3b4fd8" if name in own else "#a2a5b0" for name in names]
    axes.bar_label(
        axes.barh(names, [costs[n] for n in names], color=colours), fmt="%.1f", padding=3
    )
    axes.set(title="A chat turn (glmstream in blue)", xlabel="Microseconds of CPU per chunk")
    axes.margins(x=0.08, y=0.01)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)
