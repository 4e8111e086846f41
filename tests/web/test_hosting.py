"""Busy chats, leases, outages and shutdown."""

import asyncio
import time
from itertools import count

import pytest

from glmstream import Agent, Approve, RunFinished, ToolContext, tool
from glmstream.testing import Call, FakeGLM, Reply
from glmstream.web.hosting import worker
from tests.web.conftest import free_port, running_redis
from tests.web.support import BOB, error_codes, events, on_every_store, result, until


async def shipping(ann):
    """Start a run, and return when it is in the middle of its second write."""
    asking = asyncio.create_task(ann.say("ship"))
    await ann.until_effect("ship")
    return asking


async def lose_lease(ann, monkeypatch):
    """As if this worker had stalled for longer than its lease."""
    store, run = ann.backend.store, (await ann.history())["run"]
    monkeypatch.setattr(store, "renew", lambda *_: asyncio.sleep(0))
    await store.release("ann", run)
    return run


def told_to_stop(ann):
    async def check():
        return any(each.signal > 1 for each in ann.backend.chats._host._worker.runs.values())

    return until(check)


@pytest.mark.parametrize("workers", [1, 2])
async def test_a_new_message_waits_for_the_write_and_is_then_answered(embed, workers):
    one = embed()
    two = embed() if workers == 2 else one
    first, second = await shipping(one), asyncio.create_task(two.say("say"))
    await told_to_stop(one)
    one.open_gate()
    assert [result(await each)["outcome"] for each in (first, second)] == ["cancelled", "answer"]
    assert error_codes((await two.history())["messages"]) == [None, None, "not_run"]


async def test_messages_that_race_for_one_chat_do_not_count_as_many_runs(embed):
    tabs = [embed(max_runs_per_user=1) for _ in range(2)]
    sent = await asyncio.gather(*(tab.say("say") for tab in tabs * 3))
    assert [each.status_code for each in sent] == [200] * 6


async def test_a_double_send_does_not_stop_its_own_answer(embed):
    ann = embed()
    await ann.leave_at("tool_progress", "hold")
    [message_id] = (await ann.history())["message_ids"]
    assert (await ann.say("hold", id=message_id)).status_code == 409
    assert (await ann.history())["running"]


async def test_load_then_follow_gets_an_answer_that_ended_in_between(embed):
    ann = embed()
    await ann.leave_at("tool_progress", "hold")
    loaded = await ann.history(format="ai-sdk")
    ann.open_gate()
    await ann.get("/chats/c/events")
    assert "All done." in (await ann.get("/ai-sdk/c/stream")).text
    following = f"/chats/c/events?run={loaded['run']}"
    assert result(await ann.get(following))["text"] == "All done."
    await ann.say("say")
    assert (await ann.get("/ai-sdk/c/stream")).status_code == 204
    assert (await ann.get(following)).status_code == 409


async def test_what_is_loaded_during_a_run_ends_where_its_events_begin(embed):
    ann = embed()
    asking = await shipping(ann)
    assert [(each["events"], each["outcome"]) for each in await ann.rounds()] == [([], None)]
    ann.open_gate()
    await asking


async def test_a_browser_tool_goes_to_one_tab(embed):
    one, two = embed(), embed()
    await one.leave_at("tool_progress", "hold,locate")
    await two.history(format="ai-sdk")
    tabs = [asyncio.create_task(tab.get("/ai-sdk/c/stream")) for tab in (one, two, one)]
    one.open_gate()
    handed = [
        chunk
        for response in await asyncio.gather(*tabs)
        for chunk in events(response)
        if chunk["type"] == "tool-input-available" and not chunk.get("providerExecuted")
    ]
    assert [chunk["toolName"] for chunk in handed] == ["locate"]


async def test_no_later_run_or_follower_is_given_that_browser_tool_again(embed):
    one, two = embed(), embed()
    _, refund = result(await one.say("locate+refund"))["pending"]
    assert result(await two.get("/chats/c/events"))["pending"] == [refund]
    await two.chats.decide("ann", "c", refund["approval_id"], Approve(), by="sue")
    assert result(await two.get("/chats/c/events"))["pending"] == []
    assert [each["needs"] for each in (await two.history())["pending"]] == ["output"]


async def test_a_tab_may_answer_a_pause_one_call_at_a_time(embed):
    ann = embed()
    locate, refund = result(await ann.say("locate+refund"))["pending"]
    answered = await ann.decide({"approval_id": refund["approval_id"], "approved": True})
    assert result(answered)["pending"] == [locate]


async def test_a_tab_gets_the_browser_tool_that_a_supervisor_let_through(embed):
    ann = embed()
    [approval] = await ann.pause("sign")
    await ann.chats.decide("ann", "c", approval["approval_id"], Approve(), by="sue")
    tabs = [result(await ann.get("/chats/c/events"))["pending"] for _ in range(2)]
    assert list(map(len, tabs)) == [1, 0]


async def test_what_the_browser_ran_outlives_a_worker_that_dies_at_once(embed, monkeypatch):
    one, two = embed(), embed()
    first, _ = result(await one.say("locate+refund"))["pending"]
    monkeypatch.setattr(worker.Worker, "host", lambda *_: None)
    async with one.stream(
        "POST",
        "/chats/c/decisions",
        json={"decisions": [{"call_id": first["call"]["id"], "output": "here"}]},
    ):
        await lose_lease(one, monkeypatch)
    messages = (await two.history())["messages"]
    assert (messages[2]["content"], error_codes(messages)) == ("here", [None, "not_run"])


@on_every_store
async def test_a_lapsed_lease_is_retaken_if_nobody_has_acted(embed, monkeypatch):
    one, two = embed(lease_seconds=0.4), embed()
    await one.leave_at("tool_progress", "hold,note")
    with monkeypatch.context() as stalled:
        run = await lose_lease(one, stalled)
    await until(lambda: two.backend.store.is_alive(run))
    one.open_gate()
    assert result(await one.get("/chats/c/events"))["outcome"] == "answer"
    assert ((await two.history())["outcome"], one.effects) == ("answer", ["note by ann"])


async def test_a_reader_leaves_a_worker_time_to_renew_after_an_outage(embed, monkeypatch):
    one, two = embed(), embed()
    await one.leave_at("tool_progress", "hold")
    run, is_alive = await lose_lease(one, monkeypatch), two.backend.store.is_alive

    async def renewed_just_after(run):
        found = await is_alive(run)
        await two.backend.store.renew({run: "ann"}, 60)
        return found

    monkeypatch.setattr(two.backend.store, "is_alive", renewed_just_after)
    history = await two.history()
    assert (history["run"], history["running"]) == (run, True)


async def test_a_follower_is_told_of_no_interruption_that_a_reload_denies(embed, monkeypatch):
    one, two = embed(), embed(lease_seconds=0.2)
    await one.leave_at("tool_progress", "hold,note")
    async with two.frames("GET", "/chats/c/events") as frames:
        await lose_lease(one, monkeypatch)
        told = [frame async for frame in frames][-1].json()["result"]["outcome"]
    one.open_gate()
    await one.get("/chats/c/events")
    assert (told, (await one.history())["outcome"], one.effects) == ("interrupted", told, [])


async def test_a_follower_waits_for_a_worker_that_only_stalls(embed, monkeypatch):
    monkeypatch.setattr("glmstream.web.hosting.host.TICK", 0)
    one, two = embed(), embed()
    await one.leave_at("tool_progress", "hold,note")
    async with two.frames("GET", "/chats/c/events") as frames:
        await lose_lease(one, monkeypatch)
        await asyncio.sleep(0.3)
        one.open_gate()
        told = [frame async for frame in frames][-1].json()["result"]["outcome"]
    assert (told, one.effects) == ("answer", ["note by ann"])


async def test_an_outage_is_logged_once(embed, monkeypatch, caplog):
    ann, visits = embed(lease_seconds=0.02), count()

    async def down(_):
        if next(visits) == 5:
            ann.open_gate()
        raise OSError("the store is down")

    monkeypatch.setattr(ann.backend.store, "signals", down)
    await ann.say("hold")
    assert caplog.text.count("could not be reached") == 1


async def test_a_worker_that_lost_its_chat_starts_no_write(embed, monkeypatch):
    one, two = embed(), embed()
    monkeypatch.setattr(one.backend.store, "signals", lambda _: asyncio.sleep(0, {}))
    await one.leave_at("tool_progress", "hold,note")
    following = asyncio.create_task(one.get("/chats/c/events"))
    await lose_lease(one, monkeypatch)
    lost = await two.history()
    one.open_gate()
    assert (result(await following)["outcome"], one.effects) == ("interrupted", [])
    assert await two.history() == lost


async def test_a_run_that_was_given_up_for_dead_is_stopped(embed, monkeypatch):
    one, two = embed(), embed()
    await one.leave_at("tool_progress", "hold")
    following = asyncio.create_task(one.get("/chats/c/events"))
    await lose_lease(one, monkeypatch)
    assert (await two.post("/chats/c/stop")).json()["outcome"] == "interrupted"
    assert result(await following)["outcome"] == "interrupted"


async def test_a_deleted_chat_gets_no_events_back_from_a_stalled_worker(embed, monkeypatch):
    one, two = embed(lease_seconds=0.2), embed()
    await one.leave_at("tool_progress", "hold")
    following = asyncio.create_task(one.get("/chats/c/events"))
    with monkeypatch.context() as stalled:
        stalled.setattr(one.backend.store, "signals", lambda _: asyncio.sleep(0, {}))
        with monkeypatch.context() as lapsed:
            run = await lose_lease(one, lapsed)
            await two.delete("/chats/c")
        await until(lambda: two.backend.store.is_alive(run))
        one.open_gate()
        await following
    assert await two.backend.store.read(run, 0) == []


async def test_a_dead_workers_chat_keeps_its_place_in_the_list(embed, monkeypatch):
    one, two = embed(), embed()
    await one.leave_at("tool_progress", "hold")
    await two.say("say", chat="newer")
    await lose_lease(one, monkeypatch)
    for _ in range(2):
        listed = [(each.id, each.outcome) for each in await two.chats.list("ann")]
        assert listed == [("newer", "answer"), ("c", "interrupted")]


@on_every_store
async def test_a_chat_that_is_deleted_as_its_run_ends_leaves_no_events(embed, monkeypatch):
    one, two, is_ending = embed(), embed(), asyncio.Event()
    release = one.backend.store.release

    async def slowly(*arguments):
        is_ending.set()
        await asyncio.sleep(0.1)
        await release(*arguments)

    monkeypatch.setattr(one.backend.store, "release", slowly)
    asking = asyncio.create_task(one.say("say"))
    await is_ending.wait()
    assert await two.chats.delete("ann", "c")
    assert await two.backend.store.read((await asking).headers["x-run-id"], 0) == []


async def test_a_bill_may_wait_for_a_slow_database(embed, monkeypatch):
    monkeypatch.setattr("glmstream.agent.following.run.HANDLER_PATIENCE", 0.001)
    bills = []

    async def bill(event):
        await asyncio.sleep(0.05)
        bills.append(event.result.outcome)

    await embed(on_run=lambda user, chat, run: run.on(RunFinished, bill)).say("say")
    assert bills == ["answer"]


def fail_commits(store, monkeypatch, should_fail, *, after_storing=False):
    commit = store.commit

    async def failing(row, expected, parts):
        if not should_fail(row):
            return await commit(row, expected, parts)
        if after_storing:
            await commit(row, expected, parts)
        raise OSError("the store is down")

    monkeypatch.setattr(store, "commit", failing)


async def test_an_ending_that_is_not_stored_is_no_success(embed, monkeypatch):
    ann = embed(lease_seconds=0.2)
    with monkeypatch.context() as down:
        fail_commits(ann.backend.store, down, lambda row: b'"running":false' in row.data)
        assert result(await ann.say("say"))["outcome"] == "interrupted"
    assert (await ann.history())["outcome"] == "interrupted"


@pytest.mark.parametrize("after_storing", [False, True])
async def test_saves_are_retried_and_store_nothing_twice(embed, monkeypatch, after_storing):
    ann, turns = embed(), iter([False, *[True, False] * 20])
    fail_commits(ann.backend.store, monkeypatch, lambda _: next(turns), after_storing=after_storing)
    ending = result(await ann.say("note"))
    assert (ending["outcome"], ann.effects) == ("answer", ["note by ann"])
    history = await ann.history()
    assert (history["messages"][1:], history["usage"]) == (ending["messages"], ending["usage"])


async def test_a_save_that_timed_out_in_a_stall_is_tried_again(embed, monkeypatch):
    ann, commits = embed(lease_seconds=0.1), count()

    def stalls(_):
        is_the_ending = next(commits) == 1
        time.sleep(0.2 * is_the_ending)
        return is_the_ending

    fail_commits(ann.backend.store, monkeypatch, stalls)
    assert result(await ann.say("say"))["outcome"] == "answer"


class TestARestartOfRedis:
    @pytest.fixture
    def store_url(self):
        return f"redis://127.0.0.1:{free_port()}"

    async def test_loses_no_result_and_no_answer(self, embed, store_url, tmp_path):
        port, ann = store_url.rpartition(":")[2], embed(lease_seconds=60)
        with running_redis(tmp_path, port, "--appendonly", "yes"):
            asking = await shipping(ann)
        ann.open_gate()
        await asyncio.sleep(0.3)
        with running_redis(tmp_path, port, "--appendonly", "yes"):
            assert result(await asking)["outcome"] == "answer"
            assert error_codes((await ann.history())["messages"]) == [None, None, None]


async def test_shutdown_lets_runs_finish_and_takes_no_more(embed):
    ann = embed(drain_seconds=30)
    asking, closing = await shipping(ann), asyncio.create_task(ann.backend.chats.aclose())
    assert (await ann.say("say", chat="other")).status_code == 503
    ann.open_gate()
    await closing
    assert result(await asking)["outcome"] == "answer"


@pytest.mark.parametrize(("grace", "second"), [(30, None), (0, "outcome_unknown")])
async def test_what_outlasts_the_drain_is_interrupted(embed, monkeypatch, grace, second):
    monkeypatch.setattr(worker, "WRITE_GRACE_SECONDS", grace)
    ann = embed(drain_seconds=0)
    asking, closing = await shipping(ann), asyncio.create_task(ann.backend.chats.aclose())
    if grace:
        await asyncio.sleep(0.05)
        ann.open_gate()
    await closing
    history = await ann.history()
    assert result(await asking)["outcome"] == history["outcome"] == "interrupted"
    assert history["error"] and error_codes(history["messages"]) == [None, second, "not_run"]


async def test_idempotency_keys_differ_between_chats_and_users(embed):
    keys = []

    @tool
    def pay(context: ToolContext):
        keys.append(context.idempotency_key)

    model = FakeGLM(*[Reply(calls=[Call("pay", {}, id="call_0")]), "Paid."] * 3)
    agent = Agent("glm", [pay], client=model.async_client())
    ann = embed(agent_for=lambda *_: agent, deps=lambda *_: None)
    for where in ({}, {"chat": "other"}, {"headers": BOB}):
        await ann.say("pay", **where)
    assert len(set(keys)) == 3
