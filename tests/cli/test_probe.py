import json
import re
from dataclasses import replace

import pytest

from glmstream.testing import Call, FakeGLM, HTTPError, Reply

BASICS = ("right_tool", "no_tool", "two_calls", "tool_result", "tool_error")
SWITCHES = ("tool_choice_required", "tool_choice_function", "parallel_tool_calls_false")


def ignoring(request):
    """A capable model behind a server that reads none of the fields under test."""
    last = request["messages"][-1]
    prompt = last["content"]
    if last["role"] == "tool":
        return Reply(f"MODEL TEXT {prompt}")
    if "count_words" in prompt:
        return Reply(calls=[Call("count_words", [json.dumps({"text": prompt})])])
    cities = re.findall("Paris|Tokyo", prompt)
    return Reply("MODEL TEXT", calls=[Call("get_weather", {"city": city}) for city in cities])


def obeying(request):
    reply = ignoring(request)
    match request:
        case {"tool_choice": {"function": {"name": name}}}:
            return Reply(calls=[Call(name, {"city": "Paris"})])
        case {"tool_choice": "required"}:
            return Reply(calls=[Call("get_time", {"city": "Paris"})])
        case {"parallel_tool_calls": False}:
            return replace(reply, calls=reply.calls[:1])
        case {"tool_stream": True}:
            return Reply(calls=[Call("count_words", {"text": "word " * 60})])
    return reply


def rejecting(request):
    extra = request.keys() & {"tool_stream", "stream_options", "tool_choice", "parallel_tool_calls"}
    return HTTPError(400, "1210", f"MODEL TEXT: no {extra}") if extra else ignoring(request)


def verdicts(ran):
    return {name: check["verdict"] for name, check in json.loads(ran.out)["checks"].items()}


@pytest.mark.parametrize("provider", ["zai", "generic"])
@pytest.mark.parametrize(
    ("server", "streaming", "switches"),
    [
        (obeying, "passed", "enforced"),
        (ignoring, "ignored", "ignored"),
        (rejecting, "rejected", "rejected"),
    ],
)
def test_tells_what_the_server_does(cli, route, provider, server, streaming, switches):
    fake = FakeGLM(respond=server)
    ran = cli("probe", "--json", "--provider", provider, *route(fake))
    assert verdicts(ran) == (
        dict.fromkeys(BASICS, "passed")
        | {"tool_stream": streaming}
        | dict.fromkeys(SWITCHES, switches)
    )
    assert ran.status == 0
    assert ran.err.startswith(f"Sending up to {len(fake.requests)} requests")
    assert all(len(request["tools"]) == 3 for request in fake.requests)
    assert "MODEL TEXT" not in ran.out + ran.err


def test_prints_a_table_and_its_progress_apart(cli, route):
    ran = cli("probe", *route(FakeGLM(respond=ignoring)))
    assert len(ran.rows) == 9
    assert ("ignored", "parallel_tool_calls=false (made 2 calls)") in ran.rows
    assert "3/9 two calls in a turn" in ran.err


def test_what_the_model_does_anyway_is_not_called_enforced(cli, route):
    fake = FakeGLM(respond=lambda _: Reply(calls=[Call("get_time", {"city": "Paris"})]))
    ran = cli("probe", "--json", *route(fake))
    assert {verdicts(ran)[name] for name in BASICS} == {"failed"}
    assert {verdicts(ran)[name] for name in SWITCHES} == {"inconclusive"}
    assert "5 of the 5 basic checks did not pass" in ran.complaint


def test_a_field_is_not_blamed_if_its_prompt_is_refused_without_it(cli, route):
    fake = FakeGLM("Sunny.", respond=lambda _: HTTPError(400, "1210"))
    found = verdicts(cli("probe", "--json", *route(fake)))
    assert (found["no_tool"], found["tool_choice_required"]) == ("rejected", "inconclusive")


@pytest.mark.parametrize("arguments", [{"city": "Rome"}, '{"city":"Paris'])
def test_the_right_tool_needs_the_right_arguments(cli, route, arguments):
    fake = FakeGLM(Reply(calls=[Call("get_weather", arguments)]), respond=obeying)
    assert verdicts(cli("probe", "--json", *route(fake)))["right_tool"] == "failed"


@pytest.mark.parametrize(
    "mishap",
    [
        HTTPError(429, "1305"),
        HTTPError(500),
        Reply("Hal", fault="cut"),
        Reply("Hal", finish="length"),
        Reply(reasoning="Hm."),
    ],
)
def test_a_mishap_is_inconclusive_and_is_not_retried(cli, route, mishap):
    fake = FakeGLM(respond=lambda request: mishap if len(fake.requests) > 5 else obeying(request))
    ran = cli("probe", "--json", *route(fake))
    assert {verdicts(ran)[name] for name in ("tool_stream", *SWITCHES)} == {"inconclusive"}
    assert len(fake.requests) == 9


@pytest.mark.parametrize(
    ("error", "said"),
    [
        (HTTPError(401, "1000", "Bad key sk-0123456789"), "Check the API key"),
        (HTTPError(400, "1211", "Unknown model"), "Unknown model"),
    ],
)
def test_stops_at_once_on_a_bad_key_or_model(cli, route, monkeypatch, error, said):
    monkeypatch.setenv("GATEWAY_KEY", "sk-0123456789")
    fake = FakeGLM(respond=lambda _: error)
    ran = cli("probe", "--api-key-env", "GATEWAY_KEY", *route(fake))
    assert said in ran.complaint
    assert (len(fake.requests), ran.out) == (1, "")
    assert "sk-0123456789" not in ran.err


def test_reports_what_it_found_before_the_money_ran_out(cli, route):
    fake = FakeGLM(Reply(calls=[Call("get_weather", {"city": "Paris"})]), HTTPError(429, "1113"))
    ran = cli("probe", "--json", *route(fake))
    assert verdicts(ran) == {"right_tool": "passed"}
    assert "Top up" in ran.complaint
    assert len(fake.requests) == 2


def test_the_zai_key_goes_to_zai_base_url_and_no_other(cli, route, monkeypatch):
    sent = []

    async def app(scope, receive, send):
        if scope["type"] == "http":
            sent.append(dict(scope["headers"]).get(b"authorization"))
        await FakeGLM(HTTPError(401))(scope, receive, send)

    option, url = route(app)
    monkeypatch.setenv("ZAI_API_KEY", "sk-0123456789")
    cli("probe", option, url)
    monkeypatch.setenv("ZAI_BASE_URL", url)
    cli("probe")
    assert sent == [None, b"Bearer sk-0123456789"]


def obeying_in_anthropics_dialect(request):
    [block] = request["messages"][-1]["content"]
    last = {"role": "user" if "text" in block else "tool"}
    plain = {"messages": [last | {"content": block.get("text") or block["content"]}]}
    match request:
        case {"tool_choice": {"type": "tool", "name": name}}:
            plain["tool_choice"] = {"function": {"name": name}}
        case {"tool_choice": {"type": "any"}}:
            plain["tool_choice"] = "required"
        case {"tool_choice": {"disable_parallel_tool_use": True}}:
            plain["parallel_tool_calls"] = False
        case {"tools": [{"eager_input_streaming": True}, *_]}:
            plain["tool_stream"] = True
    return obeying(plain)


def test_asks_the_same_in_anthropics_dialect(cli, route):
    fake = FakeGLM(respond=obeying_in_anthropics_dialect)
    ran = cli("probe", "--json", "--provider", "zai-anthropic", *route(fake))
    passed = dict.fromkeys([*BASICS, "tool_stream"], "passed")
    assert verdicts(ran) == passed | dict.fromkeys(SWITCHES, "enforced")
