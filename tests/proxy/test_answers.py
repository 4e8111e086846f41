"""What a caller gets of each ending."""

import openai
import pytest

from glmstream import Source, Usage
from glmstream.testing import Call, HTTPError, Reply
from tests.proxy.support import BROKEN, MESSAGES, PARIS, arguments, ask, chunks

MARKUP = "<tool_call>weather<arg_key>city</arg_key><arg_value>Rome</arg_value></tool_call>"
SPOILT = {
    "cut": {"calls": [PARIS], "fault": "cut"},
    "reset": {"calls": [PARIS], "fault": "reset"},
    "garbage": {"calls": [PARIS], "fault": "garbage"},
    "error": {"calls": [PARIS], "fault": "error"},
    "network_error": {"calls": [PARIS], "finish": "network_error"},
    "one broken call": {"calls": [PARIS, BROKEN]},
}
each_spoilt = pytest.mark.parametrize("spoilt", SPOILT.values(), ids=SPOILT)


def test_a_conversation_with_the_callers_own_tools(connect, model, stream):
    calls = [PARIS, Call("weather", '{"id": 123456789012345678901234567890, "t": 1.50}')]
    sdk = connect(Reply("\nOne moment.", reasoning="Hmm.", calls=calls, interleave=True), "Mild.")
    first = ask(sdk, stream)
    message = first.choices[0].message
    assert (message.role, message.reasoning_content) == ("assistant", "Hmm.")
    assert (message.content, first.choices[0].finish_reason) == ("\nOne moment.", "tool_calls")
    assert arguments(first) == ['{"city":"Paris"}', calls[1].arguments]

    results = [{"role": "tool", "tool_call_id": c.id, "content": "18"} for c in message.tool_calls]
    [choice] = ask(sdk, stream, messages=[*MESSAGES, message, *results]).choices
    assert (choice.message.content, choice.finish_reason) == ("Mild.", "stop")
    assert model.requests[1]["messages"][1]["reasoning_content"] == "Hmm."


def test_each_call_comes_whole_in_one_chunk(connect):
    sdk = connect(Reply(calls=[PARIS, Call("clock.now", "")]))
    pieces = [calls for chunk in chunks(sdk) if (calls := chunk.choices[0].delta.tool_calls)]
    assert [(c.index, c.function.name, c.function.arguments) for [c] in pieces] == [
        (0, "weather", '{"city":"Paris"}'),
        (1, "clock.now", "{}"),
    ]


def test_reasoning_and_text_come_before_the_turn_ends(connect):
    with chunks(connect(Reply("Hi", reasoning="Hm", fault="stall"))) as stream:
        thought, said = (next(stream).choices[0].delta for _ in range(2))
    assert (thought.reasoning_content, said.content) == ("Hm", "Hi")


@each_spoilt
def test_it_asks_again_while_only_reasoning_was_shown(connect, stream, spoilt):
    rome = Call("weather", {"city": "Rome"})
    sdk = connect(Reply("\n", reasoning="One.", **spoilt), Reply(reasoning="Two.", calls=[rome]))
    completion = ask(sdk, stream)
    message = completion.choices[0].message
    assert arguments(completion) == ['{"city":"Rome"}']
    assert message.reasoning_content == ("One.\n\nTwo." if stream else "Two.")
    assert not message.content


@each_spoilt
def test_after_text_a_spoilt_turn_is_an_error_and_no_call_goes_out(connect, model, spoilt):
    seen = []
    with pytest.raises(openai.APIError):
        seen += chunks(connect(Reply("Let me look.", **spoilt), "Unused."))
    assert "".join(chunk.choices[0].delta.content for chunk in seen) == "Let me look."
    assert not any(chunk.choices[0].finish_reason for chunk in seen)
    assert len(model.requests) == 1


def test_unstreamed_text_was_never_shown_so_it_asks_again(connect):
    sdk = connect(Reply("Half", fault="cut"), MARKUP, "Whole.")
    assert ask(sdk, False).choices[0].message.content == "Whole."


def test_a_call_written_as_text_is_no_answer(connect):
    with pytest.raises(openai.APIError, match="as text"):
        ask(connect(MARKUP), True)


def test_all_kinds_of_retry_share_one_count(connect, model, stream):
    sdk = connect(HTTPError(503), Reply(), Reply(calls=[BROKEN]), "Unused.")
    with pytest.raises(openai.InternalServerError, match="broken call"):
        ask(sdk, stream)
    assert len(model.requests) == 3


@pytest.mark.parametrize(
    "choice", ["required", {"type": "function", "function": {"name": "weather"}}]
)
def test_an_ignored_tool_choice_is_no_answer(connect, choice):
    sdk = connect("Sunny, I guess.", Reply(calls=[PARIS]), "Sunny, I guess.")
    assert arguments(ask(sdk, False, tool_choice=choice)) == ['{"city":"Paris"}']
    with pytest.raises(openai.APIError, match="tool_choice"):
        ask(sdk, True, tool_choice=choice)


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Here", calls=[PARIS, BROKEN], finish="length"),
        Reply("Here", calls=[PARIS], usage=Usage(5, 64, 69)),
    ],
    ids=["said so", "closed by the server"],
)
def test_a_turn_cut_by_the_limit_is_length_without_calls(connect, stream, reply):
    completion = ask(connect(reply), stream, max_completion_tokens=64)
    [choice] = completion.choices
    assert (choice.finish_reason, choice.message.content) == ("length", "Here")
    assert not arguments(completion)


def test_the_providers_own_search_is_offered_and_cited(connect, model, stream):
    search = {"type": "web_search", "web_search": {"enable": True}}
    sdk = connect(Reply("Mild.", sources=[Source("https://weather.example/", "Weather")]))
    [note] = ask(sdk, stream, tools=[search]).choices[0].message.annotations
    assert (note.url_citation.url, model.requests[0]["tools"]) == (
        "https://weather.example/",
        [search],
    )


def test_usage(connect, stream):
    reply = Reply("Hi", usage=Usage(10, 5, 15, 2, 8))
    sdk = connect(reply, reply)
    usage = ask(sdk, stream).usage
    assert (usage.prompt_tokens, usage.completion_tokens, usage.total_tokens) == (10, 5, 15)
    assert usage.completion_tokens_details.reasoning_tokens == 2
    assert usage.prompt_tokens_details.cached_tokens == 8
    *_, last = chunks(sdk, stream_options={"include_usage": True})
    assert (last.choices, last.usage) == ([], usage)


@pytest.mark.parametrize("choice", ["none", {"type": "function", "function": {"name": "weather"}}])
def test_a_call_that_tool_choice_forbids_does_not_go_out(connect, stream, choice):
    sdk = connect(*[Reply(calls=[PARIS, Call("delete", {})])] * 3)
    with pytest.raises(openai.APIError, match="tool_choice forbids"):
        ask(sdk, stream, tool_choice=choice)
