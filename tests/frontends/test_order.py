"""Any conversation, with its events lost from any point on, obeys each protocol's rules.

No call is released before its turn has ended cleanly, and a reload shows what was streamed.
"""

import asyncio
import copy
import itertools
from contextlib import suppress

from hypothesis import example, given, settings
from hypothesis import strategies as st

from fuzz.test_loop import scripts
from glmstream import (
    Agent,
    Approve,
    Deny,
    GLMStreamError,
    Output,
    Source,
    Tool,
    ToolContext,
    ToolError,
    ToolReturn,
    Transcript,
    TurnFinished,
    TurnStarted,
    tool,
)
from glmstream.frontends import ChatRequest, ag_ui, ai_sdk, broken_off, openai, rounds
from glmstream.frontends.completions import Completion
from glmstream.testing import Call, FakeGLM, Reply
from tests.frontends.clients import (
    FINAL,
    HttpAgent,
    OpenWebUI,
    UseChat,
    chunks,
    visible_messages,
    visible_parts,
)

STEERING = "One more thing"
DECISIONS = [Approve(), Approve({"item": "edited"}), Deny("No.")]
visits = st.tuples(
    st.lists(st.sampled_from(DECISIONS), min_size=1, max_size=2),
    st.none() | st.tuples(st.sampled_from(["cancel", "send"]), st.integers(0, 30)),
)
POSTED = openai.parse_request(
    {
        "messages": [{"role": "user", "content": "Go"}],
        "tools": [{"function": {"name": "ask_user"}}],
    },
    {"x-openwebui-chat-id": "c"},
)
READ_THEN_FAIL = Reply(calls=[Call("read", {"item": "a"})] * 3, finish="network_error", delay=0.002)


async def handle(item: str, context: ToolContext, note: str = "none"):
    context.progress(item)
    await asyncio.sleep(0)
    if item == "boom":
        raise ToolError("Boom.")
    return ToolReturn({"item": item}, ui=[item], sources=[Source("https://example.com", item)])


TOOLS = [
    tool(handle, name="write"),
    tool(handle, name="read", read_only=True),
    tool(handle, name="refund", needs_approval=True),
    Tool(name="click", parameters={"type": "object"}),
]


async def run_once(agent, transcript, decisions, meddling):
    action, at = meddling or (None, -1)
    events = []
    with suppress(GLMStreamError):
        async with agent.stream(transcript, decisions) as run:
            async for event in run:
                if len(events) == at:
                    run.cancel() if action == "cancel" else run.send(STEERING)
                events.append(event)
    return events, run.result


def show(client, encoder, events):
    """An event at a time, to see what is released when."""
    may_release = True
    for event in events:
        if isinstance(event, TurnStarted | TurnFinished):
            may_release = isinstance(event, TurnFinished) and event.turn.outcome == "tool_calls"
        before = len(client.released)
        for chunk in chunks(encoder.encode([event])):
            client.take(chunk)
        assert may_release or len(client.released) == before
    return client


def show_everywhere(chat, thread, so_far, events):
    intent, entry = ("decide", None) if so_far.reply else ("send", so_far.message)
    request = ChatRequest("c", intent, entry, request_id="r", echo=copy.deepcopy(thread.messages))
    show(chat, ai_sdk.encoder_for(request, so_far), events)
    show(thread, ag_ui.encoder_for(request, so_far), events)
    encoder = openai.encoder_for(POSTED, so_far, Completion("glm-5.3", 0))
    cards = show(OpenWebUI(), encoder, events)
    assert cards.ids("function_call") == cards.ids("function_call_output")


def assert_alike(*shown):
    """Entries do not say if a message came before or after a last attempt that failed."""
    reloaded, streamed = (sorted(each, key=lambda it: STEERING in str(it)) for each in shown)
    assert reloaded == streamed


async def converse(script, visits, lost_after):
    model = FakeGLM(*script, respond=lambda _: "Done.", fragment_size=7)
    agent = Agent("glm-5.3", TOOLS, client=model.async_client())
    transcript, pending, thread = Transcript(), (), HttpAgent([])
    for replies, meddling in visits:
        if not pending:
            transcript, chat = transcript.add("Go"), UseChat()
            thread.messages.append({"id": transcript.entries[-1].id, **transcript.messages[-1]})
        decisions = {
            call.id: reply if call.needs == "approval" else Output("clicked")
            for call, reply in zip(pending, itertools.cycle(replies))
        }
        so_far = rounds(transcript.entries)[-1]
        events, result = await run_once(agent, transcript, decisions, meddling)
        lost = [*events[: lost_after % len(events)], broken_off("Lost.")]
        show_everywhere(copy.deepcopy(chat), copy.deepcopy(thread), so_far, lost)
        show_everywhere(chat, thread, so_far, events)

        transcript, pending = result.transcript, result.pending
        reloaded = ai_sdk.to_messages(rounds(transcript.entries), pending)[-1]
        assert reloaded["metadata"] == chat.metadata
        assert_alike(visible_parts(reloaded["parts"]), visible_parts(chat.parts))
        if not pending:
            assert {part["state"] for part in chat.calls.values()} <= FINAL
            reloaded = ag_ui.to_messages(rounds(transcript.entries))
            assert_alike(visible_messages(reloaded), visible_messages(thread.messages))


@settings(max_examples=max(200, settings().max_examples))
@given(scripts, st.lists(visits, min_size=2, max_size=4), st.integers(0, 200))
@example([READ_THEN_FAIL], [([Approve()], None)], 0)
def test_every_stream_is_in_order_and_equals_its_reload(script, visits, lost_after):
    asyncio.run(converse(script, visits, lost_after))
