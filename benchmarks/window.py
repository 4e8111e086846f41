"""CPU per turn as a conversation grows past its window: `python -m benchmarks.window`."""

import asyncio
from itertools import count
from statistics import median
from time import process_time

from glmstream import Agent, Transcript, Window, tool
from glmstream.testing import Call, FakeGLM, Reply

TURNS = (300, 3000, 30_000)
TIMED = 100


@tool
async def note(number: int) -> str:
    """Write a number down."""
    return "Noted."


async def milliseconds_per_turn(turns: int) -> float:
    numbers = count()

    def respond(request):
        model.requests.clear()
        is_asked = request["messages"][-1]["role"] == "user"
        return Reply(calls=[Call("note", {"number": next(numbers)})]) if is_asked else "a" * 200

    model = FakeGLM(respond=respond, fragment_size=200)
    agent = Agent("glm-5.3", [note], client=model.async_client(), window=Window(max_tokens=6000))
    exchange = [{"role": "user", "content": "q" * 200}, {"role": "assistant", "content": "a" * 200}]
    transcript, times = Transcript(exchange * turns), []
    for _ in range(TIMED):
        start = process_time()
        transcript = (await agent.run(transcript.add("q" * 200))).transcript
        times.append(process_time() - start)
    return median(times) * 1000


def main() -> None:
    print("| Turns so far | CPU ms for a turn with one write, FakeGLM included |\n|---|---|")
    for turns in TURNS:
        print(f"| {turns:,} | {asyncio.run(milliseconds_per_turn(turns)):.1f} |")


if __name__ == "__main__":
    main()
