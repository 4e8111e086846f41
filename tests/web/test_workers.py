"""Two worker processes on one store."""

import asyncio
import socket
import subprocess
import sys
from contextlib import AsyncExitStack

import pytest

from tests.web.support import Browser, error_codes, on_every_store, result, until


@pytest.fixture
async def workers(store_url, tmp_path, pytestconfig):
    async with AsyncExitStack() as stack:
        browsers = []
        for _ in range(2):
            with socket.create_server(("127.0.0.1", 0)) as listener:
                browser = Browser(f"http://127.0.0.1:{listener.getsockname()[1]}", tmp_path)
                arguments = [str(tmp_path), store_url, str(listener.fileno())]
                browser.process = subprocess.Popen(  # noqa: ASYNC220
                    [sys.executable, "-m", "tests.web.backend", *arguments],
                    pass_fds=[listener.fileno()],
                    cwd=pytestconfig.rootpath,
                )
            stack.enter_context(browser.process)
            stack.callback(browser.process.kill)
            browsers.append(await stack.enter_async_context(browser))
        yield browsers


@on_every_store
async def test_either_worker_can_resume_stop_and_approve(workers):
    one, two = workers
    [approval] = await one.pause()
    clicks = await asyncio.gather(two.decide(approval), one.decide(approval), two.decide(approval))
    assert sorted(click.status_code for click in clicks) == [200, 409, 409]
    assert one.effects == ["refund 25"]

    await one.leave_at("tool_progress", "hold")
    assert (await two.post("/chats/c/stop")).json()["outcome"] == "cancelled"

    seen = await one.leave_at("tool_progress", "hold")
    async with two.frames("GET", "/chats/c/events") as frames:
        assert [(await anext(frames)).data for _ in seen] == [frame.data for frame in seen]
        one.open_gate()
        assert [frame async for frame in frames][-1].json()["result"]["text"] == "All done."


@on_every_store
async def test_after_kill_9_the_write_is_unknown_and_is_not_repeated(workers):
    one, two = workers
    await one.leave_at("turn_finished", "ship")

    async def shipping():
        return "ship" in one.effects

    await until(shipping)
    following = asyncio.create_task(two.get("/chats/c/events"))
    assert (await two.history())["running"]
    one.process.kill()

    assert result(await following)["outcome"] == "interrupted"
    history = await two.history()
    assert (history["running"], history["outcome"]) == (False, "interrupted")
    assert error_codes(history["messages"]) == [None, "outcome_unknown", "not_run"]
    regenerated = await two.say("ship", id=history["message_ids"][0], replace=True)
    assert result(regenerated)["outcome"] == "answer"
    assert two.effects == ["note by ann", "ship"]


async def test_sigterm_ends_a_run_even_while_its_browser_is_connected(workers):
    one, two = workers
    await one.leave_at("tool_progress", "hold")
    async with one.frames("GET", "/chats/c/events") as frames:
        one.process.terminate()
        assert [frame async for frame in frames][-1].json()["result"]["error"]
    await asyncio.to_thread(one.process.wait)
    history = await two.history()
    assert (history["outcome"], error_codes(history["messages"])) == ("interrupted", ["cancelled"])
