"""An in-memory upstream, the tools, and interleaved timing with every result checked."""

import gc
import inspect
import json
import statistics
import time
from contextlib import contextmanager
from dataclasses import dataclass, field

from pydantic import BaseModel

from benchmarks.workloads import ANSWER

MODEL, BASE_URL = "glm-5.3", "http://upstream.invalid/v4"
MESSAGES = [{"role": "user", "content": "Go."}]


class Upstream:
    """What the next request is answered with."""

    workload = None

    @classmethod
    def client(cls, http, kind):
        """A client of `http`, which is httpx or the fork of it that openai uses."""

        class Body(http.SyncByteStream, http.AsyncByteStream):
            def __init__(self, reads):
                self.reads = reads

            def __iter__(self):
                return iter(self.reads)

            async def __aiter__(self):
                for read in self.reads:
                    yield read

        def handle(request):
            workload = ANSWER if b'"tool_call_id"' in request.content else cls.workload
            headers = {"content-type": "text/event-stream"}
            return http.Response(200, headers=headers, stream=Body(workload.reads))

        return getattr(http, kind)(transport=http.MockTransport(handle))


class Row(BaseModel):
    id: int
    name: str
    price: float
    ok: bool


executed = []


async def get_weather(city: str, days: int) -> str:
    """The weather in a city."""
    executed.append("get_weather")
    return "sunny"


async def write_file(path: str, content: str) -> str:
    """Save a file."""
    executed.append("write_file")
    return "saved"


async def save_rows(rows: list[Row]) -> str:
    """Save some rows."""
    executed.append("save_rows")
    return "saved"


@dataclass
class Seen:
    """What a contender handed to its user. Arguments may be text; they are parsed off the clock."""

    reasoning: str
    content: str
    calls: list
    ran_tools: bool = False

    def check(self, workload):
        calls = [(n, json.loads(a) if isinstance(a, str) else a) for n, a in self.calls]
        ran = [name for name, _ in workload.calls] if self.ran_tools else []
        content = workload.content + (ANSWER.content if ran else "")
        expected = (workload.reasoning, content, workload.calls, ran)
        assert (self.reasoning, self.content, calls, executed) == expected


@dataclass
class Timing:
    seconds: float = 0
    samples: list = field(default_factory=list)


async def _time_once(contender, workloads):
    """Microseconds of CPU per chunk, in all threads, over enough runs to read the clock well."""
    seconds = chunks = 0
    gc.collect()
    while seconds < 0.03:
        for workload in workloads if isinstance(workloads, list) else [workloads]:
            Upstream.workload = workload
            executed.clear()
            start = time.process_time()
            seen = await contender() if inspect.iscoroutinefunction(contender) else contender()
            seconds += time.process_time() - start
            (seen() if callable(seen) else seen).check(workload)
            chunks += len(workload.events)
    return seconds, seconds / chunks * 1e6


async def race(entries, rounds, budget=1.0):
    """The median cost of each `(contender, workload)`. They take turns, so noise hits all alike.

    An entry that has used `budget` seconds sits out the remaining rounds.
    """
    timings = {key: Timing() for key in entries}
    for _ in range(rounds):
        for key, (contender, workload) in entries.items():
            if (timing := timings[key]).seconds < budget:
                seconds, cost = await _time_once(contender, workload)
                timing.seconds += seconds
                timing.samples.append(cost)
    return {key: statistics.median(timing.samples) for key, timing in timings.items()}


@contextmanager
def settled_heap():
    """Keep the collector from charging contenders for each other's imports."""
    gc.collect()
    gc.freeze()
    yield
    gc.unfreeze()


def table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("|", " | ".join(map(str, row)), "|", flush=True)
