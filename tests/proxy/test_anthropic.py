"""In front of a route in Anthropic's dialect."""

import openai
import pytest

from glmstream.testing import HTTPError, Reply
from tests.proxy.support import MESSAGES, PARIS, arguments, ask

ROUTE = {"provider": "anthropic"}


def test_signed_reasoning_survives_the_round_trip_even_after_a_retry(connect, model, stream):
    lost, kept = (
        Reply(reasoning="One.", fault="cut"),
        Reply("Well.", reasoning="Two.", calls=[PARIS]),
    )
    sdk = connect(lost, kept, "Mild.", route=ROUTE)
    first = ask(sdk, stream)
    message = first.choices[0].message
    assert arguments(first) == ['{"city":"Paris"}']

    result = {"role": "tool", "tool_call_id": message.tool_calls[0].id, "content": "18"}
    second = ask(sdk, stream, messages=[*MESSAGES, message, result])
    assert second.choices[0].message.content == "Mild."
    thought, text, call = model.requests[-1]["messages"][1]["content"]
    assert (thought["thinking"], text["text"], call["input"]) == ("Two.", "Well.", PARIS.arguments)
    assert thought["signature"]


def test_hints_that_the_route_would_refuse_are_left_out(connect, model):
    hints = {"temperature": 0, "seed": 1, "presence_penalty": 0, "store": False}
    ask(connect("Hi", route=ROUTE), True, stop="END", extra_body={"top_k": 3}, **hints)
    [sent] = model.requests
    assert (sent["stop_sequences"], sent["top_k"]) == (["END"], 3)
    assert not sent.keys() & hints


def test_a_paused_turn_is_not_a_finished_one(connect, stream):
    sdk = connect(Reply("Searching.", finish="pause_turn"), route=ROUTE)
    assert ask(sdk, stream).choices[0].finish_reason == "length"


def test_its_errors_come_in_openais_shape(connect):
    with pytest.raises(openai.InternalServerError) as caught:
        ask(connect(HTTPError(529), route=ROUTE | {"max_retries": 0}), True)
    assert (caught.value.status_code, caught.value.type) == (529, "server_error")
