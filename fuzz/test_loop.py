"""Any script, any decisions and a stop at any moment: the loop keeps its promises."""

import asyncio
import itertools
import json
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace

from hypothesis import given, settings
from hypothesis import strategies as st

from glmstream import (
    Agent,
    Approve,
    Deny,
    GLMStreamError,
    Output,
    RunFinished,
    Tool,
    ToolCallFailed,
    ToolCallStarted,
    ToolContext,
    ToolError,
    ToolProgress,
    ToolResult,
    ToolRunning,
    Transcript,
    TurnFinished,
    TurnStarted,
    event_from_json,
    event_to_json,
    tool,
)
from glmstream.testing import Call, Drop, FakeGLM, HTTPError, Reply
from tests.agent.support import assert_valid, of, status

WRITES = {"write", "append", "refund"}
NEED_APPROVAL = {"refund", "peek"}
GOOD = ['{"item":"a"}', '{"item":"b"}', '{"item":"slow"}', '{"item":"boom"}', '{"item":"crash"}']
CRASHES = [KeyError, TimeoutError, ConnectionResetError, SystemExit, asyncio.CancelledError]
BAD = ['{"item":"forbidden"}', '{"item":[]}', '{"item":"a', '{"item":"a"}{"item":"b"}', ""]
FAILURES = [{"finish": reason} for reason in ("network_error", "length", "sensitive")]
FAILURES += [{"fault": fault} for fault in ("cut", "reset", "garbage", "error")]


def mostly(usual, unusual):
    return st.integers(0, 3).flatmap(lambda roll: unusual if roll == 3 else usual)


calls = st.builds(
    Call,
    mostly(
        st.sampled_from(["write", "read", "refund", "append"]),
        st.sampled_from(["peek", "click", "no such tool"]),
    ),
    mostly(st.sampled_from(GOOD), st.sampled_from(BAD)),
)
turns = st.builds(
    lambda ending, **fields: Reply(**ending, **fields),
    ending=mostly(st.just({}), st.sampled_from(FAILURES)),
    text=st.sampled_from(["", "Let me see."]),
    reasoning=st.sampled_from(["", "Hmm."]),
    calls=st.lists(calls, min_size=1, max_size=5),
    interleave=st.booleans(),
    fault_after=st.none() | st.integers(0, 10),
)
scripts = st.lists(
    mostly(turns, st.sampled_from([Drop(), HTTPError(429, "1305"), Reply(), Reply("Hello.")])),
    min_size=1,
    max_size=4,
).flatmap(lambda script: mostly(st.just(script), st.just(script * 3)))  # A model that loops.
options = st.fixed_dictionaries(
    {}, optional={"parallel_tool_calls": st.booleans(), "max_calls": st.integers(3, 9)}
)


@dataclass(frozen=True)
class Visit:
    """What the user does in one run: their replies to pending calls, and when they stop it."""

    replies: list[str]
    stop_on: type | None
    stop_after: int
    stop_delay: int
    gently: bool
    as_transcript: bool


visits = st.builds(
    Visit,
    replies=st.lists(mostly(st.just("yes"), st.sampled_from(["no", "later"])), min_size=1),
    stop_on=st.none() | st.sampled_from([object, TurnFinished, ToolRunning, ToolResult]),
    stop_after=st.integers(0, 2) | st.integers(0, 30),
    stop_delay=st.integers(0, 4),
    gently=st.booleans(),
    as_transcript=st.booleans(),
)


class World:
    """Records what really happened, apart from what the loop says."""

    def __init__(self, script, options):
        self.calls = {}
        self.earlier = {}  # The ids before each call in its turn.
        self.doomed = set()
        self.approved, self.supplied = set(), set()
        self.started, self.succeeded, self.running = [], set(), set()
        self.saved = {}
        self.effects = []  # Since the user spoke: each write that may have happened, and its key.
        self.faults = []  # The loop would mask an assertion in a tool or a checkpoint.
        self.serial = options.get("parallel_tool_calls") is False
        self.model = FakeGLM(*map(self._number, script), respond=lambda _: "Done.", fragment_size=7)
        tools = [
            tool(self.handle, name="write"),
            tool(self.handle, name="read", read_only=True),
            tool(self.handle, name="append", repeatable=True),
            tool(self.handle, name="refund", needs_approval=True),
            tool(self.handle, name="peek", read_only=True, needs_approval=lambda _: True),
        ]
        tools.append(Tool(name="click", parameters=tools[0].parameters))
        client = self.model.async_client()
        self.agent = Agent("glm-5.3", tools, client=client, authorize=self.authorize, **options)

    def _number(self, entry):
        if not isinstance(entry, Reply):
            return entry
        ids = [f"c{len(self.calls) + offset}" for offset in range(len(entry.calls))]
        for position, (call_id, call) in enumerate(zip(ids, entry.calls, strict=True)):
            self.calls[call_id], self.earlier[call_id] = replace(call, id=call_id), ids[:position]
        if entry.finish or entry.fault:
            self.doomed.update(ids)
        return replace(entry, calls=[self.calls[call_id] for call_id in ids])

    def expect(self, condition, promise):
        if not condition:
            self.faults.append(promise)

    async def authorize(self, call, _):
        await asyncio.sleep(0)
        return call.arguments["item"] != "forbidden"

    async def handle(self, item: str, context: ToolContext):
        call = self.calls[context.call_id]
        self._check_start(call)
        if call.name in WRITES:
            self._check_repeat(call, context.idempotency_key)
        happened = True
        self.started.append(call.id)
        self.running.add(call.id)
        try:
            for _ in range(20 if item == "slow" else 1):
                await asyncio.sleep(0)
            context.progress(item)
            if item == "boom":
                happened = False
                raise ToolError("Boom.")
            if item == "crash":
                raise CRASHES[len(self.started) % len(CRASHES)]
            self.succeeded.add(call.id)
        finally:
            self.running.remove(call.id)
            if happened and call.name in WRITES:
                self.effects.append((call, context.idempotency_key))

    def _check_repeat(self, call, key):
        names = [(each.name, each.arguments) for each, _ in self.effects]
        same = [at for at, each in enumerate(names) if each == (call.name, call.arguments)]
        keys = {self.effects[at][1] for at in same}
        if call.name == "append" or not same:
            self.expect(key not in [each for _, each in self.effects], "a new write has a new key")
            return
        self.expect(keys == {key}, "a repeat has the first one's key")
        self.expect(self.effects[same[-1]][0].id in self.succeeded, "no uncertain write twice")
        is_new = [names[at] not in names[:at] for at in range(same[-1] + 1, len(names))]
        self.expect(any(is_new), "no repeat, until a new write has come between")

    def _check_start(self, call):
        expect, earlier = self.expect, [self.calls[each] for each in self.earlier[call.id]]
        expect(call.id not in self.started, "nothing runs twice")
        expect(call.name not in NEED_APPROVAL or call.id in self.approved, "approval comes first")
        expect(
            not any(self.calls[each].name in WRITES for each in self.running), "writes run alone"
        )
        expect(not (self.serial and self.running), "one call at a time")
        later = [each for each in self.started if call.id in self.earlier[each]]
        expect(not any(self.calls[each].name in WRITES for each in later), "no write jumps ahead")
        if call.name not in WRITES:
            return
        expect(call.id not in self.doomed, "no write from a failed turn")
        expect(call.arguments in GOOD, "no write with bad arguments")
        expect(not self.running and not later, "a write waits, and holds back what follows")
        expect(self.saved.get(call.id) == "outcome_unknown", "a write is on record first")
        done = self.succeeded | self.supplied
        effects = {(each.name, each.arguments) for each, _ in self.effects}
        for each in earlier:
            is_repeat = each.name != "append" and (each.name, each.arguments) in effects
            is_repeat &= self.saved[each.id] == "not_run"
            is_read = each.name in ("read", "peek")
            expect(is_read or is_repeat or each.id in done, "no write after one that failed")

    async def checkpoint(self, messages):
        await asyncio.sleep(0)
        try:
            self.last_saved = messages
            self.saved = self.check_history(Transcript(messages).closed("paused").messages)
        except Exception as fault:
            self.faults.append(fault)

    def check_history(self, messages):
        assert_valid(messages)
        said = {m["tool_call_id"]: status(m["content"]) for m in messages if m["role"] == "tool"}
        asked = [call["id"] for message in messages for call in message.get("tool_calls", ())]
        assert list(said) == asked
        assert not said.keys() & self.doomed
        for call_id in self.started:
            if self.calls[call_id].name in WRITES:
                assert said[call_id] in ("ok", "tool_error", "outcome_unknown")
                assert (said[call_id] == "ok") == (call_id in self.succeeded)
        return said

    def decide(self, pending, replies):
        decisions = {}
        for call, reply in zip(pending, itertools.cycle(replies)):
            if reply == "no":
                decisions[call.id] = Deny()
            elif reply == "yes" and call.needs == "approval":
                decisions[call.id] = Approve()
                self.approved.add(call.id)
            elif reply == "yes":
                decisions[call.id] = Output("clicked")
                self.supplied.add(call.id)
                self.effects.append((self.calls[call.id], None))
        return decisions

    async def visit(self, messages, pending, visit):
        decisions, events, seen = self.decide(pending, visit.replies), [], itertools.count()
        with suppress(GLMStreamError):
            async with self.agent.stream(messages, decisions, checkpoint=self.checkpoint) as run:
                async for event in run:
                    events.append(event)
                    if isinstance(event, visit.stop_on or ()) and next(seen) == visit.stop_after:
                        for _ in range(visit.stop_delay):
                            await asyncio.sleep(0)
                        run.stop() if visit.gently else run.cancel()
        assert not self.faults
        assert self.last_saved == run.result.messages
        assert (self.running, self.model.open_streams) == (set(), 0)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return events, run.result


def check_events(events, result):
    assert of(RunFinished, events) == [RunFinished(result)] == events[-1:]
    assert [event_from_json(event_to_json(event)) for event in events] == events
    assert result.outcome != "internal_error"
    assert not (result.error and result.error.kind == "invalid_request"), result.error
    marks = list(map(type, of(TurnStarted | TurnFinished, events)))
    assert marks == [TurnStarted, TurnFinished] * (len(marks) // 2)
    started, ended = set(), set()
    for event in events:
        if isinstance(event, ToolCallStarted | ToolRunning | ToolProgress):
            assert event.id not in ended
            started.add(event.id)
        elif isinstance(event, ToolCallFailed | ToolResult):
            ended.add(event.id)
    assert result.outcome == "paused" or started <= ended


async def converse(world, visits):
    messages, pending, told = [{"role": "user", "content": "Go"}], (), Counter()
    for visit in visits:
        events, result = await world.visit(messages, pending, visit)
        check_events(events, result)
        told.update(event.id for event in of(ToolResult, events))
        messages, pending = json.loads(json.dumps(result.messages)), result.pending
        stored = Transcript.from_json(result.transcript.to_json())
        assert stored == result.transcript
        assert bool(pending) == (result.outcome == "paused")
        assert told == Counter(each["tool_call_id"] for each in messages if each["role"] == "tool")
        if not pending:
            said = world.check_history(messages)
            assert all(said[call_id] == "ok" for call_id in world.supplied)
            messages.append({"role": "user", "content": "Go on"})
            stored, world.effects = stored.add("Go on"), []
        messages = stored if visit.as_transcript else messages
    world.model.script.clear()
    last = await world.agent.run([*messages, {"role": "user", "content": "Never mind"}])
    world.check_history(last.messages)
    assert (last.text, world.faults) == ("Done.", [])


@settings(max_examples=max(400, settings().max_examples))
@given(scripts, options, st.lists(visits, min_size=2, max_size=5))
def test_the_loop_keeps_its_promises(script, options, visits):
    asyncio.run(converse(World(script, options), visits))
