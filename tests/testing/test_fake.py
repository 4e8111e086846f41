"""What `FakeGLM` sends, as a transport and over a socket."""

import itertools
import json

import httpx
import openai
import pytest

import glmstream as g
from glmstream.testing import (
    Call,
    Drop,
    FakeGLM,
    HTTPError,
    Recording,
    Reply,
    completions,
    serve,
    wire,
)
from tests.client.support import ASK

STREAM = ASK | {"stream": True, "tool_stream": True}
WEATHER = Call("get_weather", {"city": "Paris"})


def chunks(body):
    *events, done, rest = body.split(b"\n\n")
    assert (done, rest) == (b"data: [DONE]", b"")
    return [json.loads(event.removeprefix(b"data: ")) for event in events]


def call_fragments(response):
    deltas = [chunk["choices"][0]["delta"] for chunk in chunks(response.content)]
    calls = [call for delta in deltas for call in delta.get("tool_calls", ())]
    return [(call["index"], call["function"]["arguments"]) for call in calls]


def turn_of(client):
    with client.stream(**ASK) as stream:
        return list(stream)[-1].turn


def test_it_sends_the_very_bytes_of_a_real_turn_but_for_the_envelope(connect, captures):
    real = (captures / "zai-glm-5.3-tool-stream-1.sse").read_bytes()
    *events, finished = g.iter_events([real])
    pieces = {
        kind: [event.text for event in events if type(event) is kind]
        for kind in (g.ReasoningDelta, g.ContentDelta, g.ToolCallDelta)
    }
    [call] = finished.turn.tool_calls
    reply = Reply(
        pieces[g.ContentDelta],
        reasoning=pieces[g.ReasoningDelta],
        calls=[Call(call.name, pieces[g.ToolCallDelta], call.id)],
        usage=finished.turn.usage,
    )
    faked = connect(FakeGLM(reply)).post("/", json=STREAM | {"model": "glm-5.3"}).content
    for field in ("id", "created"):
        ours, theirs = (str(chunks(body)[0][field]).encode() for body in (faked, real))
        assert len(ours) == len(theirs)
        faked = faked.replace(ours, theirs)
    assert faked == real


def test_it_plays_the_script_then_the_responder_and_keeps_the_requests(client_of):
    fake = FakeGLM("One", respond=lambda request: request["messages"][-1]["content"])
    client = client_of(fake)
    assert [turn_of(client).content for _ in range(2)] == ["One", "Hello"]
    assert fake.requests == [STREAM, STREAM]


def test_an_unknown_fault_is_refused():
    with pytest.raises(ValueError, match="'hang' is no fault"):
        Reply(fault="hang")


def test_a_spent_script_says_so(client_of):
    with pytest.raises(g.InvalidRequestError, match="no reply left for request 1"):
        turn_of(client_of(FakeGLM()))


@pytest.mark.parametrize(
    ("interleave", "tool_stream", "expected"),
    [
        (False, True, [(0, '{"a"'), (0, ":1}"), (1, "{"), (1, "bad"), (1, "!")]),
        (True, True, [(0, '{"a"'), (1, "{"), (0, ":1}"), (1, "bad"), (1, "!")]),
        (False, False, [(0, '{"a":1}'), (1, "{bad!")]),
    ],
)
def test_arguments_come_in_fragments_under_tool_stream(connect, interleave, tool_stream, expected):
    reply = Reply(calls=[Call("f", {"a": 1}), Call("g", ["{", "bad", "!"])], interleave=interleave)
    response = connect(FakeGLM(reply)).post("/", json=STREAM | {"tool_stream": tool_stream})
    assert call_fragments(response) == expected


def test_without_stream_it_sends_one_completion(connect):
    response = connect(FakeGLM(Reply("Hi", reasoning="Hm", calls=[WEATHER]))).post("/", json=ASK)
    completion = openai.types.chat.ChatCompletion.model_validate(response.json())
    [choice] = completion.choices
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", "Hi")
    assert choice.message.tool_calls[0].function.arguments == '{"city":"Paris"}'


@pytest.mark.parametrize(("after", "content"), [(None, "abcdefgh"), (1, "abcd"), (0, "")])
@pytest.mark.parametrize(
    ("fault", "kind"),
    [
        ("cut", g.StreamInterruptedError),
        ("reset", g.ConnectionFailedError),
        ("stall", g.StalledError),
        ("garbage", g.StreamInterruptedError),
        ("error", g.RateLimitError),
    ],
)
def test_each_fault_comes_where_it_is_scripted(connect, client_of, fault, kind, after, content):
    patience = 60 if fault != "stall" else 1 if connect.over_asgi else 0.05
    fake = FakeGLM(Reply("abcdefgh", fault=fault, fault_after=after))
    with pytest.raises(g.GLMStreamError) as caught:
        turn_of(client_of(fake, stall_timeout=patience))
    assert (type(caught.value), caught.value.turn.content) == (kind, content)


def test_a_scripted_error_has_zais_form(connect):
    error = HTTPError(429, "1305", "Busy", {"Retry-After": "3"})
    response = connect(FakeGLM(error)).post("/", json=STREAM)
    assert (response.status_code, response.headers["retry-after"]) == (429, "3")
    assert response.json() == {"error": {"code": "1305", "message": "Busy"}}


def test_a_drop_is_a_lost_connection_or_over_asgi_a_bad_gateway(connect, client_of):
    with pytest.raises(g.ServerError if connect.over_asgi else g.ConnectionFailedError):
        turn_of(client_of(FakeGLM(Drop())))


def test_a_recording_is_replayed_byte_for_byte(connect, tmp_path):
    (path := tmp_path / "turn.sse").write_bytes(body := b"data: 1\r\n\r\n\ndata: \xff\n\n\nda")
    http = connect(FakeGLM(Recording(body), Recording(path), Recording(str(path))))
    assert [http.post("/", json=STREAM).content for _ in range(3)] == [body] * 3


def test_a_missing_recording_is_noticed_when_it_is_scripted(tmp_path):
    with pytest.raises(FileNotFoundError):
        Recording(tmp_path / "typo.sse")


def test_a_client_that_leaves_during_a_pause_ends_the_stream(client_of):
    fake = FakeGLM(Reply("Hi", pause_before_finish=1000))
    with client_of(fake).stream(**ASK) as stream:
        next(iter(stream))
        assert fake.open_streams == 1


@pytest.mark.parametrize(("delay", "pauses"), [(None, [2, 2, 7]), (1, [1, 1, 6])])
def test_pauses_come_before_each_chunk_and_the_ending(delay, pauses):
    reply = Reply("ab", delay=delay, pause_before_finish=5)
    take = wire.take_of(reply, fragment_size=1, prompt_tokens=0, whole_calls=False)
    beats = wire.reply_response(completions, reply, take, STREAM, delay=2).body
    assert list(itertools.islice(beats, 0, None, 2)) == pauses


async def test_its_own_clients_need_no_setup():
    fake = FakeGLM(Drop(), "One", Drop(), "Two")
    assert turn_of(fake.client()).content == "One"
    async with fake.async_client().stream(**ASK) as stream:
        assert [event async for event in stream][-1].turn.content == "Two"


async def test_it_is_an_asgi_app_without_a_server_too():
    async with httpx.AsyncClient(transport=httpx.ASGITransport(FakeGLM("Hi"))) as http:
        assert len(chunks((await http.post("http://fake.invalid", json=STREAM)).content)) == 2


def test_the_openai_sdk_reads_it():
    with serve(FakeGLM("Hello there")) as url, openai.OpenAI(base_url=url, api_key="x") as sdk:
        stream = sdk.chat.completions.create(**ASK, stream=True)
        assert "".join(chunk.choices[0].delta.content for chunk in stream) == "Hello there"
