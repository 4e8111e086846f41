"""How long an import takes, and how soon a read starts."""

import asyncio
import statistics
import subprocess
import sys
import time

from benchmarks.harness import MODEL, table
from glmstream import Agent, AsyncClient, tool
from glmstream.testing import Call, FakeGLM, Reply, serve

IMPORTS = [
    "import glmstream",
    "from glmstream import Client",
    "from glmstream import Agent, tool",
    "import openai",
]


def imports():
    samples = {statement: [] for statement in IMPORTS}
    for _ in range(11):
        for statement, seconds in samples.items():
            timed = (
                f"from time import perf_counter as now; t = now(); {statement}; print(now() - t)"
            )
            seconds.append(float(subprocess.check_output([sys.executable, "-c", timed])))
    rows = [[f"`{name}`", f"{statistics.median(s) * 1000:.0f}"] for name, s in samples.items()]
    table("Imports", ["", "Milliseconds"], rows)


async def _early_reads():
    closed, started = [], []

    @tool(read_only=True)
    async def coroutine(city: str):
        started.append(time.perf_counter())

    @tool(read_only=True)
    def function(city: str):
        started.append(time.perf_counter())

    async def stamping(scope, receive, send):
        async def stamp(message):
            if b'"arguments":"}"' in message.get("body", b""):
                closed.append(time.perf_counter())
            await send(message)

        await model(scope, receive, stamp)

    model, rows = FakeGLM(delay=0.02), []
    with serve(stamping) as url:
        async with AsyncClient("key", url, "zai") as client:
            for read in (coroutine, function):
                call = Call(read.name, ['{"city":', '"Paris"', "}"])
                for _ in range(9):
                    model.script += [Reply(calls=[call], pause_before_finish=0.5), "Done."]
                    await Agent(MODEL, [read], client=client).run("Go.")
                waits = [(b - a) * 1000 for a, b in zip(closed[-9:], started[-9:], strict=True)]
                rows.append([read.name, f"{statistics.median(waits):.1f}", f"{max(waits):.1f}"])
    title = "From the closing fragment leaving the server to a read starting (goal: 5 ms)"
    table(title, ["The tool is a", "Median, ms", "Worst of 9, ms"], rows)


def main():
    imports()
    asyncio.run(_early_reads())
