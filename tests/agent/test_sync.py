"""Blocking code, real sockets and real recordings."""

import asyncio
import contextvars
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from glmstream import Agent, AsyncClient, ContentDelta, Preamble, RunError, ToolRunning, tool
from glmstream.testing import FakeGLM, Recording, Reply, serve
from tests.agent.support import Shop, calls, contents, of, scripted, statuses, watch


def over_socket(url, tools=(), http=None):
    return Agent("glm-5.3", tools, client=AsyncClient("key", url, "zai", http, max_retries=0))


@pytest.fixture(autouse=True)
def no_thread_is_left():
    yield
    for thread in threading.enumerate():
        if thread.name.startswith("glmstream-tool"):
            thread.join(30)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("glmstream")]


@pytest.mark.parametrize("own_http", [False, True])
def test_run_sync_works_again_and_again_over_a_socket(own_http):
    http = httpx.AsyncClient() if own_http else None
    with serve(FakeGLM(*[calls("read:a"), "Done."] * 3)) as url:
        agent = over_socket(url, Shop().tools, http)
        assert [agent.run_sync("Go").text for _ in range(3)] == ["Done."] * 3
    assert not (http and http.is_closed)


async def test_run_sync_works_inside_a_running_loop():
    assert [Shop().agent(calls("read:a")).run_sync("Go").text for _ in range(2)] == ["Done."] * 2


def test_many_threads_share_one_agent():
    model = FakeGLM(respond=lambda request: request["messages"][0]["content"])
    agent, prompts = Agent("glm-5.3", client=model.async_client()), list(map(str, range(40)))
    with ThreadPoolExecutor(8) as pool:
        assert [result.text for result in pool.map(agent.run_sync, prompts)] == prompts


def test_stream_sync_gives_the_same_events():
    events, _ = asyncio.run(watch(Shop().agent(calls("write:a")).stream("Go")))
    handled = []
    with Shop().agent(calls("write:a")).stream_sync("Go") as run:
        run.on(ContentDelta, handled.append)
        with pytest.raises(TypeError, match="plain handlers"):
            run.on(ContentDelta, asyncio.sleep)
        assert list(run) == events == list(run.subscribe())
    assert handled == of(ContentDelta, events)


def test_a_failed_run_raises():
    with pytest.raises(RunError) as raised:
        Shop().agent(calls("read:a"), max_steps=1).run_sync("Go")
    assert raised.value.result.outcome == "max_steps"


def test_ctrl_c_in_the_block_ends_the_run():
    agent = Shop().agent(calls("write:hang"))
    with pytest.raises(KeyboardInterrupt), agent.stream_sync("Go") as run:
        next(event for event in run if isinstance(event, ToolRunning))
        raise KeyboardInterrupt
    assert (run.result.outcome, statuses(run.result.messages)) == ("cancelled", "outcome_unknown")


def test_a_plain_tool_sees_the_callers_context_and_may_run_another_agent():
    user = contextvars.ContextVar("user")
    user.set("ann")

    def delegate(item: str):
        return f"{user.get()}: {scripted([]).run_sync(item).text}"

    result = scripted([delegate], calls("delegate:a")).run_sync("Go")
    assert contents(result.messages) == ["ann: Done."]


async def test_leaving_early_closes_the_socket():
    with serve(model := FakeGLM(Reply("Once", fault="stall"))) as url:
        agent = over_socket(url)
        async with agent.client:
            async with agent.stream("Go") as run:
                await anext(event async for event in run if isinstance(event, ContentDelta))
            while model.open_streams:  # noqa: ASYNC110 (the server is on another loop)
                await asyncio.sleep(0.01)


PROGRAM = """
import asyncio, sys
from glmstream import Agent, AsyncClient
agent = Agent("glm-5.3", client=AsyncClient("key", sys.argv[1]))
for _ in range(2):
    print(agent.run_sync("Go").text, asyncio.run(agent.run("Go")).text)
"""


def test_a_program_that_closes_nothing_exits_without_a_warning():
    with serve(FakeGLM(respond=lambda _: "Hi")) as url:
        command = [sys.executable, "-W", "always::ResourceWarning", "-c", PROGRAM, url]
        done = subprocess.run(command, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("Hi Hi\nHi Hi\n", "")


def test_real_recordings_drive_a_real_tool(captures):
    cities = []

    @tool(read_only=True)
    def get_weather(city: str):
        cities.append(city)
        return {"condition": "sunny", "celsius": 18}

    model = FakeGLM(*(Recording(captures / f"zai-glm-5.3-tool-stream-{n}.sse") for n in (1, 2)))
    with serve(model) as url, over_socket(url, [get_weather]).stream_sync("Weather?") as run:
        [preamble] = of(Preamble, run)
    _, turn, result = model.requests[1]["messages"]
    assert (cities, run.result.text) == (["Paris"], "It's currently sunny and 18°C in Paris.")
    assert turn["content"] == preamble.text
    assert turn["reasoning_content"].endswith("Then call weather.")
    assert result["tool_call_id"] == turn["tool_calls"][0]["id"]
    assert (run.result.usage.prompt_tokens, run.result.usage.reasoning_tokens) == (555, 26)


def test_ctrl_c_in_run_sync_brings_the_history():
    def write(item: str):
        if item == "b":
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    agent = scripted([write], calls("write:a", "write:b"), Reply(fault="stall"))
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            agent.run_sync("Go")
    finally:
        signal.signal(signal.SIGINT, before)
    assert statuses(raised.value.result.messages) in ("ok ok", "ok outcome_unknown")
