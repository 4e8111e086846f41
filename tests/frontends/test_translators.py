"""The translators alone, as another web framework would use them.

`tests/web/clients` checks what they send against the real clients.
"""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from glmstream import (
    Agent,
    Approve,
    ContentDelta,
    PendingCall,
    Route,
    ToolCall,
    ToolContext,
    ToolProgress,
    ToolResult,
    ToolRunning,
    Transcript,
    TurnStarted,
    Window,
    tool,
)
from glmstream.frontends import RequestError, Round, ag_ui, ai_sdk, native, openai
from glmstream.frontends.completions import Completion
from glmstream.frontends.encoder import broken_off
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from tests.frontends.clients import chunks

ENCODERS = {
    "ai_sdk": ai_sdk.Encoder,
    "ag_ui": lambda: ag_ui.Encoder("thread", "run", []),
    "native": lambda: native.Encoder("run"),
    "openai": lambda: completion_encoder({}),
    "open_webui": lambda: completion_encoder({"x-openwebui-chat-id": "c"}),
}


def completion_encoder(headers):
    posted = openai.parse_request({"messages": [{"role": "user", "content": "Hi"}]}, headers)
    return openai.encoder_for(posted, Round(posted.request.entry, "r"), Completion("glm-5.3", 0))


async def respond(encoder, agent, *arguments):
    async with agent.stream(*arguments) as run:
        body = b"".join([frames async for frames in encoder.stream(run)])
    return body, run.result


@pytest.mark.parametrize(
    ("name", "last"), [("ai_sdk", "error"), ("ag_ui", "RUN_ERROR"), ("native", "run_finished")]
)
async def test_a_failure_or_a_lost_ending_is_reported_and_masked(name, last):
    agent = Agent("glm", client=FakeGLM(HTTPError(401, "1000", "secret")).async_client())
    failed, _ = await respond(ENCODERS[name](), agent, "hi")

    async def cut():
        yield TurnStarted(1, 1)
        yield ContentDelta("Hal")

    unfinished = b"".join([frames async for frames in ENCODERS[name]().stream(cut())])
    assert [chunks(body)[-1]["type"] for body in (failed, unfinished)] == [last, last]
    assert b"could not finish" in failed
    assert b"secret" not in failed
    assert b"broke off" in unfinished
    assert failed.endswith(b"data: [DONE]\n\n") == (name == "ai_sdk")


def test_progress_does_not_pass_for_the_result_of_a_lost_call():
    events = [ToolRunning("a", "pay"), ToolProgress("a", "paying"), broken_off("Lost.")]
    *_, ended, _, _ = ai_sdk.Encoder(continues=True).translate(events)
    assert "may or may not" in ended["errorText"]
    *_, ended, _ = ENCODERS["ag_ui"]().translate(events)
    assert "outcome_unknown" in ended["content"]


async def test_a_cut_answer_says_so():
    agent = Agent(
        "glm", client=FakeGLM(respond=lambda _: Reply("Ha", finish="length")).async_client()
    )
    assert chunks((await respond(ai_sdk.Encoder(), agent, "hi"))[0])[-1]["finishReason"] == "length"
    ending = chunks((await respond(ENCODERS["ag_ui"](), agent, "hi"))[0])[-1]
    assert ending["result"] == {"outcome": "length"}


@pytest.mark.parametrize("name", ["ai_sdk", "ag_ui", "native", "open_webui"])
async def test_a_sub_agent_shows_as_progress_and_keeps_its_secrets(name):
    @tool(read_only=True)
    def search(context: ToolContext):
        context.progress("page 2")

    model = FakeGLM(Reply(calls=[Call("search", {})]), HTTPError(401, "1000", "secret key"))
    child = Agent("glm", [search], client=model.async_client(), instructions="secret orders")
    model = FakeGLM(Reply(calls=[Call("research", {"task": "Go"})]), "Sorry.")
    parent = Agent("glm", [child.as_tool("research", "Digs.")], client=model.async_client())
    body, _ = await respond(ENCODERS[name](), parent, "hi")
    assert (b"page 2" in body, b"secret" in body) == (True, False)
    assert name == "native" or "Calling search…".encode() in body


@pytest.mark.parametrize("name", ENCODERS)
async def test_a_fallback_a_message_and_a_typed_output_come_through(name):
    class Total(BaseModel):
        cents: int

    answers = [Reply(calls=[Call("final_answer", {"cents": cents})]) for cents in (41, 42)]
    first = FakeGLM(respond=lambda _: Reply("Void", fault="reset")).async_client()
    fallbacks = [Route("glm", FakeGLM(*answers).async_client())]
    agent = Agent("glm", client=first, fallbacks=fallbacks, output=Total, turn_retries=0)
    async with agent.stream("hi") as run:
        encoder, body = ENCODERS[name](), b""
        async for event in run:
            if event == TurnStarted(1, 2):
                run.send("And the tip")
            body += encoder.encode([event])
    withdrawn = {
        "ai_sdk": b"reset-step",
        "ag_ui": b"MESSAGES_SNAPSHOT",
        "native": b"turn_retrying",
        "openai": b"That attempt failed",
        "open_webui": b'"text":""',
    }
    after_the_void = body.partition(b"Void")[2].partition(withdrawn[name])[2]
    assert b'{"cents":42}' in after_the_void.partition(b"And the tip")[2].replace(b"\\", b"")


@pytest.mark.parametrize("name", ["ai_sdk", "ag_ui", "native"])
async def test_a_trimmed_window_is_told(name):
    long = [{"role": role, "content": "word " * 2000} for role in ("user", "assistant") * 3]
    agent = Agent("glm", client=FakeGLM("Hi.").async_client(), window=Window(max_tokens=3000))
    assert b"trimmed" in (await respond(ENCODERS[name](), agent, Transcript(long).add("Hi")))[0]


def test_an_edit_keeps_the_digits_that_javascript_rounded_off():
    pending = [PendingCall(ToolCall("a", "f", {"id": 2**63 + 1, "all": 1}), "approval", "t")]
    decision = {"approval_id": "t", "approved": True, "arguments": {"id": 2.0**63, "all": True}}
    [approve] = native.parse_request("c", {"decisions": [decision]}).decisions(pending).values()
    assert json.dumps(approve.arguments) == json.dumps({"id": 2**63 + 1, "all": True})


def test_an_ag_ui_result_may_hold_images_and_unusable_parts_are_skipped():
    parts = [
        {"type": "text", "text": "A chart"},
        {"type": "image", "source": {"type": "data", "value": "AAAA", "mimeType": "image/png"}},
        {"type": "image", "source": {"type": "url", "value": "file:///etc/motd"}},
    ]
    messages = [{"role": "tool", "toolCallId": "a", "content": parts}]
    returned = ag_ui.parse_request({"threadId": "c", "runId": "r", "messages": messages}).outputs[
        "a"
    ]
    assert returned.value.value == "A chart"
    assert list(returned.value.images) == ["data:image/png;base64,AAAA"]


def test_a_pages_tools_are_browser_tools_and_shadow_none_of_the_servers():
    tools = {name: {"parameters": {"type": "object"}} for name in ("refund", "scroll")}
    message = {"role": "user", "content": "Hi", "parts": [{"type": "text", "text": "Hi"}]}
    body = {"id": "c", "threadId": "c", "runId": "r", "messages": [message]}
    listed = [{"name": name, **tool} for name, tool in tools.items()]
    for request in (
        ai_sdk.parse_request(body | {"tools": tools}),
        ag_ui.parse_request(body | {"tools": listed}),
    ):
        assert [(t.name, t.handler) for t in request.client_tools({"refund"})] == [("scroll", None)]
    with pytest.raises(RequestError, match="cannot be used"):
        ai_sdk.parse_request(body | {"tools": {"a b": {}}}).client_tools({})


async def test_an_approval_goes_round_without_chat_app():
    @tool(needs_approval=True)
    def pay(cents: int):
        return cents

    model = FakeGLM(Reply(calls=[Call("pay", {"cents": 10**30})]), "Paid.")
    agent = Agent("glm", [pay], client=model.async_client())
    body, paused = await respond(ai_sdk.Encoder(), agent, "pay")
    [asked] = [chunk for chunk in chunks(body) if chunk["type"] == "tool-approval-request"]
    part = {
        "state": "approval-responded",
        "input": {"cents": 1e30},
        "approval": {"id": asked["approvalId"], "approved": True},
    }
    request = ai_sdk.parse_request(
        {"id": "c", "messages": [{"role": "assistant", "parts": [part]}]}
    )
    decisions = request.decisions(paused.pending)
    assert decisions == {asked["toolCallId"]: Approve()}
    body, _ = await respond(ai_sdk.Encoder(continues=True), agent, paused.messages, decisions)
    assert chunks(body)[:2] == [
        {"type": "start"},
        {
            "type": "tool-output-available",
            "toolCallId": asked["toolCallId"],
            "output": 10**30,
            "providerExecuted": True,
        },
    ]


@pytest.mark.parametrize(
    ("content", "output"),
    [('{"a":[1]}', {"a": [1]}), ("18", 18), ("1.10", "1.10"), ("NaN", "NaN"), ("ok", "ok")],
)
def test_results_reach_the_page_unchanged(content, output):
    [_, chunk] = ai_sdk.Encoder(continues=True).translate([ToolResult("a", "f", content)])
    assert chunk["output"] == output


WORDS = st.sampled_from(
    "id messages role user assistant tool parts type text file url mediaType media_type state "  # noqa: SIM905
    "approval approved approval-responded output-available output-error toolCallId content source "
    "data value mimeType interruptId status resolved cancelled payload approval_id call_id output "
    "arguments input a name parameters image_url file_data tool_call_id toolCalls".split()
)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=5),
)
ITEMS = st.lists(JSON, max_size=3)


@given(st.sampled_from(["user", "assistant", "tool"]), ITEMS | JSON, ITEMS | JSON)
def test_any_request_is_read_or_refused(role, parts, extra):
    message = {"id": extra, "role": role, "parts": parts, "content": parts}
    body = {"id": "c", "threadId": "c", "runId": "r", "messages": [message], "resume": extra}
    body |= {"messages": [*(extra if isinstance(extra, list) else ()), message], "tools": extra}
    pending = [PendingCall(ToolCall("a", "f", {"a": 1}), "approval", "a")]
    for parse, given_body in [
        (ai_sdk.parse_request, body),
        (ag_ui.parse_request, body | {"resume": []}),
        (ag_ui.parse_request, body),
        (lambda body: openai.parse_request(body, {}).request, body),
        (lambda body: native.parse_request("c", body), {"text": "hi", "files": parts}),
        (lambda body: native.parse_request("c", body), {"decisions": parts}),
    ]:
        with suppress(RequestError):
            request = parse(given_body)
            assert request.message is None or request.message["role"] == "user"
            assert request.decisions(pending).keys() <= {"a"}
            assert all(tool.handler is None for tool in request.client_tools({}))
