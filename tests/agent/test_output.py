"""Typed answers."""

import pytest
from pydantic import BaseModel

from glmstream import Approve, ArgumentDelta, RunError, TurnRetrying, event_to_json
from tests.agent.support import assert_valid, calls, of, statuses, watch


class Invoice(BaseModel):
    name: str
    cents: int


ANSWER = ("final_answer", {"name": "Ann", "cents": 5})
INVOICE = Invoice(name="Ann", cents=5)


async def test_the_answer_streams_and_needs_nobodys_leave(shop):
    options = {"argument_deltas": True, "authorize": lambda *_: False, "max_calls": 0}
    events, result = await watch(shop.agent(calls(ANSWER), output=Invoice, **options).stream("Go"))
    assert (result.outcome, result.output, len(shop.model.requests)) == ("answer", INVOICE, 1)
    assert of(ArgumentDelta, events)[-1].value == 5
    assert '"output":{"name":"Ann","cents":5}' in event_to_json(events[-1])
    assert_valid(result.messages)


async def test_prose_and_invalid_arguments_are_asked_about_again(shop):
    script = "It is 5.", calls(("final_answer", {"name": "Ann"})), calls(ANSWER, first=1)
    events, result = await watch(shop.agent(*script, output=Invoice).stream("Go"))
    assert (result.output, statuses(result.messages)) == (INVOICE, "invalid_arguments ok")
    assert len(of(TurnRetrying, events)) == 1
    assert shop.model.requests[1]["messages"][1]["content"] == "It is 5."


async def test_a_model_that_only_talks_fails(shop):
    with pytest.raises(RunError) as raised:
        await shop.agent(output=Invoice).run("Go")
    assert (raised.value.result.outcome, raised.value.result.output) == (
        "tool_choice_ignored",
        None,
    )


async def test_an_answer_from_a_failed_turn_or_beside_a_failed_call_does_not_count(shop):
    early = ("final_answer", {"name": "Early", "cents": 1})
    script = calls(early, fault="cut"), calls("write:boom", early), calls(ANSWER, first=2)
    assert (await shop.agent(*script, output=Invoice).run("Go")).output == INVOICE


async def test_an_answer_waits_for_an_approval_beside_it(shop):
    agent = shop.agent(calls(ANSWER, "refund:a"), output=Invoice)
    paused = await agent.run("Go")
    assert paused.output is None
    assert (await agent.run(paused.messages, {"c1": Approve()})).output == INVOICE
