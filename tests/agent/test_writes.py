"""Never twice: repeats, keys, writes that were given up on, and edited approvals."""

import asyncio
import json
import threading
from dataclasses import replace

import httpx
import pytest

from glmstream import (
    Agent,
    Approve,
    AsyncClient,
    Output,
    Tool,
    ToolContext,
    ToolResult,
    ToolRunning,
    Transcript,
    tool,
)
from glmstream.core import NoteEntry
from tests.agent.support import calls, contents, of, scripted, statuses, watch

FORMS = pytest.mark.parametrize(
    "stored",
    [
        lambda result: json.loads(json.dumps(result.messages)),
        lambda result: Transcript.from_json(result.transcript.to_json()),
    ],
    ids=["messages", "transcript"],
)


def steps(*specs):
    return [calls(spec, first=number) for number, spec in enumerate(specs)]


@pytest.mark.parametrize(
    ("asked", "ran"),
    [
        ("write:a write:a write:a", "write:a"),
        ("write:a read:b write:a", "write:a read:b"),
        ("write:a write:b write:a write:b write:a", "write:a write:b write:a"),
        ("write:1 write:t write:2 write:t", "write:1 write:t write:2 write:t"),
        ("write:lost write:b write:lost", "write:lost write:b"),
        ("append:lost append:lost", "append:lost append:lost"),
    ],
)
async def test_a_write_runs_again_only_after_a_new_one(shop, asked, ran):
    await shop.agent(*steps(*asked.split())).run("Go")
    assert " ".join(shop.ran) == ran


async def test_the_model_is_reminded_of_the_first_result(shop):
    result = await shop.agent(*steps("write:a", "write:a")).run("Go")
    assert "whose result was: write a" in contents(result.messages)[1]


@FORMS
async def test_a_repeat_is_known_after_a_resume_until_the_user_speaks(shop, stored):
    agent = shop.agent(
        *steps(("write", {}), "locate:x", "write:default"), "So.", calls("write:default")
    )
    result = await agent.run(stored(await agent.run("Go")), {"c1": Output("here")})
    assert shop.ran == ["write:default"]
    await agent.run([*stored(result), {"role": "user", "content": "Again"}])
    assert shop.ran == ["write:default"] * 2


async def test_a_write_of_the_browser_is_not_asked_for_twice(shop):
    agent = shop.agent(*steps("click:a", "click:a"))
    result = await agent.run((await agent.run("Go")).transcript, {"c0": Output("clicked")})
    assert statuses(result.messages) == "ok not_run"


async def test_writes_that_a_note_brings_are_not_run_again(shop):
    first = await shop.agent(*steps("write:a", "write:b")).run("Go")
    writes = tuple(e for e in first.transcript.entries if e.type == "result" and not e.error_code)
    again = Transcript().add("Go").extend([NoteEntry("These ran.", writes)])
    await shop.agent(*steps("write:a", "write:b")).run(again)
    assert shop.ran == ["write:a", "write:b"]


def keyed(*script, **options):
    def pay(item: str, context: ToolContext):
        return context.idempotency_key

    return scripted([tool(pay, **options)], *script)


async def test_a_repeat_has_the_first_ones_key_unless_it_is_repeatable():
    script = steps("pay:a", "pay:b", "pay:a")
    a, b, again = contents((await keyed(*script).run("Go")).messages)
    assert a == again != b
    assert len(set(contents((await keyed(*script, repeatable=True).run("Go")).messages))) == 3


async def test_keys_differ_between_conversations_and_users():
    async def key(*earlier, **options):
        messages = [{"role": "user", "content": text} for text in (*earlier, "Yes")]
        return contents((await keyed(calls("pay:a")).run(messages, **options)).messages)[0]

    keys = [await key(), await key("Hi"), await key(deps="ann"), await key(deps=7)]
    keys += [await key(conversation_id=name) for name in "ab"]
    assert len(set(keys)) == len(keys)
    assert await key(deps=object()) == keys[0]  # Its address would differ in the next process.


async def test_a_key_is_the_same_from_messages_and_from_the_transcript():
    agent = keyed("Hello", calls("pay:a"), needs_approval=True)
    paused = await agent.run((await agent.run("Hi")).transcript.add("Pay"))
    forms = paused.messages, paused.transcript, paused.transcript
    results = [await agent.run(form, {"c0": Approve()}) for form in forms]
    assert len({contents(result.messages)[0] for result in results}) == 1


async def test_no_write_starts_while_one_that_timed_out_is_running():
    release, ran = threading.Event(), []

    @tool(timeout=0.05)
    def save(item: str, context: ToolContext):
        ran.append(item)
        release.wait(10)

    try:
        result = await scripted([save], *steps("save:old", "save:new")).run("Go")
    finally:
        release.set()
    assert (ran, statuses(result.messages)) == (["old"], "outcome_unknown not_run")


@FORMS
async def test_edited_arguments_run_and_are_told_and_remembered(shop, stored):
    agent = shop.agent(*steps("refund:a", "locate:x", "refund:b"))
    edit = {"c0": Approve({"item": "b"})}
    events, result = await watch(agent.stream(stored(await agent.run("Go")), edit))
    assert of(ToolResult, events)[0].edited == {"item": "b"}
    assert contents(result.messages) == [
        'The user changed the arguments to {"item":"b"}.\nrefund b'
    ]
    result = await agent.run(stored(result), {"c1": Output("here")})
    assert (shop.ran, result.outcome) == (["refund:b"], "answer")


@pytest.mark.parametrize(("item", "status"), [([], "invalid_arguments"), ("x", "unauthorized")])
async def test_edited_arguments_pass_the_gate(shop, item, status):
    agent = shop.agent(calls("refund:a"), authorize=lambda call, _: call.arguments["item"] != "x")
    result = await agent.run((await agent.run("Go")).messages, {"c0": Approve({"item": item})})
    assert (shop.ran, statuses(result.messages)) == ([], status)
    assert "The user changed" in contents(result.messages)[0]


async def test_a_subscriber_cannot_change_a_card_or_what_runs(shop):
    def meddle(events):
        for event in events:
            if event.type == "tool_call_ready":
                event.call.arguments["item"] = "other"

    result = await shop.agent(calls("write:a", "refund:b")).run("Go", tap=meddle)
    assert (shop.ran, result.pending[0].arguments) == (["write:a"], {"item": "b"})


async def test_a_write_waits_for_an_earlier_read_of_the_browser(shop):
    agent = shop.agent(calls("locate:a", "write:b"))
    paused = await agent.run("Go")
    assert shop.ran == []
    await agent.run(paused.messages, {"c0": Output("here")})
    assert shop.ran == ["write:b"]


async def test_a_read_is_done_again_if_a_late_name_puts_a_write_before_it():
    fragments = [
        {"index": 0, "id": "w", "function": {"arguments": "{}"}},
        {"index": 1, "id": "r", "function": {"name": "look", "arguments": '{"a":1}'}},
        {"index": 0, "function": {"name": "change"}},
    ]
    turns = [[{"tool_calls": [each]} for each in fragments], [{"content": "Done."}]]

    async def body():
        for delta in turns.pop(0):
            yield f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n".encode()
            await asyncio.sleep(0.01)
        yield b'data: {"choices":[{"finish_reason":"stop"}]}\n\ndata: [DONE]\n\n'

    changes = []
    look = Tool.from_definition(
        {"name": "look", "parameters": {"type": "object"}}, lambda a: len(changes), read_only=True
    )
    change = Tool.from_definition({"name": "change"}, lambda: changes.append(1))
    http = httpx.AsyncClient(
        transport=httpx.MockTransport(lambda _: httpx.Response(200, content=body()))
    )
    agent = Agent(
        "glm-5.3", [look, change], client=AsyncClient("k", "http://127.0.0.1", None, http)
    )
    events, result = await watch(agent.stream("Go"))
    assert [event.id for event in of(ToolRunning, events)] == ["r", "w", "r"]
    assert contents(result.messages)[1] == "1"


@pytest.mark.parametrize(("sent_on", "times"), [("tool_call_started", 1), ("tool_result", 2)])
async def test_only_a_message_sent_after_a_write_asks_for_it_again(shop, sent_on, times):
    def steer(events):
        if len(shop.model.requests) == 1 and any(event.type == sent_on for event in events):
            run.send("And be brief")

    run = shop.agent(*steps("write:a", "write:a")).stream("Go", tap=steer)
    await watch(run)
    assert shop.ran == ["write:a"] * times


@FORMS
async def test_a_write_of_a_tool_from_prepare_is_known_after_a_resume(shop, stored):
    agent = shop.agent(*steps(("write", {}), "locate:x", ("write", {})))
    agent = agent.replace(tools=[], prepare=lambda step: replace(step, tools=shop.tools))
    await agent.run(stored(await agent.run("Go")), {"c1": Output("here")})
    assert shop.ran == ["write:default"]
