"""Chunks as text, as dicts and from other SDKs, and real recordings."""

import json
from types import MappingProxyType

import httpx
import openai
import pytest
import zai

from fuzz.promises import cut, exact, read_and_check
from fuzz.wire import DONE, call, delta, end, more, say, sse, think
from glmstream import Assembler
from tests.assembly.support import events_of, fed

REQUEST = {"model": "glm-5.2", "messages": [{"role": "user", "content": "hi"}], "stream": True}
USAGE = {"completion_tokens": 4, "completion_tokens_details": {"reasoning_tokens": 3}}
STREAMS = {
    "interleaved calls": [
        *[think("hm"), say("So"), call(0, "a", "f", '{"x":'), call(1, "b", "g", '{"y":2}')],
        *[*more(0, "1}"), delta("tool_calls"), {"choices": [], "usage": USAGE}, DONE],
    ],
    "fields outside the schema": [
        delta(reasoning="h"),
        delta(content=[{"type": "thinking", "thinking": [{"type": "text", "text": "m"}]}]),
        call(..., ..., "f", {"n": 10**30}),
        *end(),
    ],
    "half a surrogate pair": [say("\ud83e"), say("\udd89"), *end("stop")],
    "a failed ending": [call(0, "a", "f", '{"x":1}'), *end("network_error")],
}


def sdk_chunks(sdk, body):
    headers = {"content-type": "text/event-stream"}
    transport = httpx.MockTransport(lambda _: httpx.Response(200, headers=headers, content=body))
    with httpx.Client(transport=transport) as http:
        client = sdk(api_key="id.secret", base_url="http://127.0.0.1/v1", http_client=http)
        yield from client.chat.completions.create(**REQUEST)


def as_text(stream):
    return [chunk if chunk is DONE else json.dumps(chunk) for chunk in stream]


FORMS = {
    "str": as_text,
    "bytes": lambda stream: map(str.encode, as_text(stream)),
    "dict": lambda stream: stream[:-1],
    "mapping": lambda stream: map(MappingProxyType, stream[:-1]),
    "openai": lambda stream: sdk_chunks(openai.OpenAI, sse(stream)),
    "zai": lambda stream: sdk_chunks(zai.ZaiClient, sse(stream)),
}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
@pytest.mark.parametrize("stream", STREAMS.values(), ids=STREAMS)
def test_every_form_of_a_chunk_gives_the_same_events(form, stream):
    assert fed(form(stream)) == events_of(stream)


def test_something_that_is_no_chunk_is_the_callers_mistake():
    with pytest.raises(TypeError, match="not list"):
        Assembler().feed([say("hi")])


def recordings(captures):
    """Each recording's body, and what its folder's index says is in it."""
    rows = [*map(json.loads, captures.with_suffix(".jsonl").read_bytes().splitlines())]
    assert rows
    return [(row, (captures / f"{row['name']}.sse").read_bytes()) for row in rows]


@pytest.mark.parametrize("folder", ["captures", "anthropic"])
def test_real_recordings_assemble_as_indexed(captures, folder):
    for row, body in recordings(captures.with_name(folder)):
        reads = cut(body, range(0, len(body), 61))
        turn = read_and_check(body, reads, argument_deltas=True, **row.get("options", {}))[-1].turn
        expected = row["expect"]
        got = {
            "outcome": turn.outcome,
            "reasoning": turn.reasoning,
            "content": turn.content,
            "calls": [
                {"id": want["id"] and got.id, "name": got.name, "arguments": got.arguments}
                for got, want in zip(turn.tool_calls, expected["calls"], strict=True)
            ],
            "failed": len(turn.failed_calls),
            "usage": {field: getattr(turn.usage, field) for field in expected.get("usage", ())},
        }
        assert exact(got) == exact({"usage": {}} | expected), row["name"]


@pytest.mark.parametrize("sdk", [openai.OpenAI, zai.ZaiClient])
def test_real_recordings_give_the_same_turn_through_an_sdk(captures, sdk):
    for row, body in recordings(captures):
        if row["name"].startswith("zai-glm-5"):
            assert fed(sdk_chunks(sdk, body))[-1] == read_and_check(body)[-1], row["name"]
