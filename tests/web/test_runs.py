"""A run outlives its connection, and ends in the open."""

import asyncio
from unittest.mock import AsyncMock

from tests.web.support import error_codes, events, result, until


async def test_a_reload_replays_and_last_event_id_goes_on(ann):
    seen = await ann.leave_at("tool_progress", "hold")
    assert (await ann.history())["messages"] == [{"role": "user", "content": "hold o"}]
    async with ann.frames("GET", "/chats/c/events", headers={"last-event-id": seen[-1].id}) as rest:
        ann.open_gate()
        seen += [frame async for frame in rest]
    replayed = events(await ann.get("/chats/c/events"))
    assert replayed == [frame.json() for frame in seen]
    assert replayed[-1]["result"]["text"] == "All done."
    assert [int(frame.id.split(":")[1]) for frame in seen] == list(range(1, len(seen) + 1))
    caught_up = await ann.get("/chats/c/events", headers={"last-event-id": seen[-1].id})
    assert caught_up.status_code == 204


async def test_stop_closes_the_upstream_and_keeps_the_finished_write(ann):
    await ann.leave_at("tool_result", "stall")
    async with ann.frames("GET", "/chats/c/events") as frames:
        while (await anext(frames)).json().get("name") != "locate":
            pass
        assert (await ann.post("/chats/c/stop")).json()["outcome"] == "cancelled"
        kinds = [frame.json()["type"] async for frame in frames]
    assert kinds[-3:] == ["tool_call_failed", "turn_finished", "run_finished"]
    assert ann.backend.model.open_streams == 0
    messages = (await ann.history())["messages"]
    assert (error_codes(messages), messages[-1]["content"]) == ([None], "One moment.")
    assert result(await ann.say("say"))["outcome"] == "answer"


async def test_a_quiet_stream_gets_heartbeats(launch):
    ann = await launch(heartbeat_seconds=0.01)
    async with ann.stream("POST", "/chats/c/messages", json={"text": "hold o"}) as response:
        lines = response.aiter_lines()
        while await anext(lines) != ": keep-alive":
            pass
        ann.open_gate()
        assert "run_finished" in [line async for line in lines if line.startswith("data")][-1]


async def test_a_stalled_reader_holds_up_nobody_and_catches_up_from_the_store(ann, monkeypatch):
    monkeypatch.setattr("glmstream.agent.state.log.CAPACITY", 16)
    chats = ann.backend.chats._host.events
    follow, released = chats.follow, []

    async def stalling(*arguments):
        async for batch in follow(*arguments):
            yield batch
            while not released:  # noqa: ASYNC110
                await asyncio.sleep(0.01)

    monkeypatch.setattr(chats, "follow", stalling)
    stalled = asyncio.create_task(ann.say("flood"))

    async def stored():
        return (await ann.get("/chats/c")).json().get("outcome") == "answer"

    await until(stored)
    assert not stalled.done()
    released.append(True)
    assert "".join(event.get("text", "") for event in events(await stalled)) == "word " * 5000


async def test_tokens_are_stored_in_batches(ann):
    store = ann.backend.store
    store.append = AsyncMock(wraps=store.append)
    await ann.say("flood")
    assert 1 <= store.append.await_count < 500
    assert (await ann.get("/chats/c/events")).text.count("content_delta") == 5000


async def test_a_pending_approval_survives_a_restart_and_its_log_does_not(launch):
    before = await launch(log_seconds=0.05)
    [approval] = await before.pause()
    after = await launch()

    async def expired():
        return (await after.get("/chats/c/events")).status_code == 204

    await until(expired)
    assert result(await after.decide(approval))["outcome"] == "answer"
    assert after.effects == ["refund 25"]


async def test_deleting_stops_the_run_and_leaves_nothing(ann):
    await ann.leave_at("tool_progress", "hold")
    assert (await ann.delete("/chats/c")).status_code == 204
    for path in ("/chats/c", "/chats/c/events"):
        assert (await ann.get(path)).status_code == 404
    await ann.say("say")
    assert len((await ann.history())["messages"]) == 2


async def test_a_write_that_cannot_be_recorded_does_not_run(launch, monkeypatch):
    ann = await launch(lease_seconds=0.2)
    store = ann.backend.store
    commit = store.commit

    async def only_the_first(row, expected, parts):
        if expected:
            raise OSError("disk full")
        return await commit(row, expected, parts)

    monkeypatch.setattr(store, "commit", only_the_first)
    response = await ann.say("note")
    assert result(response)["error"]["message"] == "The answer broke off. Please try again."
    assert ann.effects == []
    monkeypatch.setattr(store, "commit", commit)
    assert (await ann.history())["outcome"] == "interrupted"
