"""Approvals, tools that the caller runs, and `authorize`."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from glmstream import (
    ApprovalRequested,
    Approve,
    ConfigurationError,
    Deny,
    Output,
    ToolContext,
    ToolError,
    tool,
)
from tests.agent.support import assert_valid, calls, contents, of, scripted, statuses, watch

YES, NO = Approve(), Deny("Too much.")


async def test_a_pause_lists_the_call_and_holds_back_what_follows(shop):
    agent = shop.agent(calls("write:a", "refund:b", "read:c"))
    events, paused = await watch(agent.stream("Go"))
    [pending] = paused.pending
    assert (paused.outcome, paused.error, shop.ran) == ("paused", None, ["write:a"])
    assert (pending.id, pending.needs, pending.arguments) == ("c1", "approval", {"item": "b"})
    assert of(ApprovalRequested, events) == [ApprovalRequested(pending.call)]


@pytest.mark.parametrize(
    ("turn", "rounds", "ran", "results"),
    [
        ("write:a refund:b read:c", [{1: YES}], "write:a refund:b read:c", "ok ok ok"),
        ("refund:a write:b read:c", [{0: NO}], "read:c", "denied not_run ok"),
        ("refund:a refund:b", [{0: YES, 1: NO}], "refund:a", "ok denied"),
        ("refund:a refund:b", [{0: NO, 1: YES}], "", "denied not_run"),
        ("refund:a refund:b", [{}, {0: YES}, {1: YES}], "refund:a refund:b", "ok ok"),
        ("refund:a refund:b write:c", [{1: NO}, {0: YES}], "refund:a", "ok denied not_run"),
        ("refund:a refund:a", [{0: YES}], "refund:a", "ok not_run"),
        ("write:a refund:b write:a", [{1: YES}], "write:a refund:b write:a", "ok ok ok"),
        ("refund:boom write:b", [{0: YES}], "refund:boom", "outcome_unknown not_run"),
        ("peek:secret write:b", [{0: NO}], "write:b", "denied ok"),
        ("peek:open", [], "peek:open", "ok"),
        ("click:a write:b", [{0: Output(1)}], "write:b", "ok ok"),
        ("click:a write:b", [{0: Output(ToolError("no"))}], "", "tool_error not_run"),
        ("locate:a locate:b", [{1: Output(1)}, {0: Output(2)}], "", "ok ok"),
    ],
)
async def test_decisions(shop, turn, rounds, ran, results):
    agent = shop.agent(calls(*turn.split()))
    result = await agent.run("Go")
    for decisions in rounds:
        assert (result.outcome, len(shop.model.requests)) == ("paused", 1)
        by_id = {f"c{number}": decision for number, decision in decisions.items()}
        result = await agent.run(json.loads(json.dumps(result.messages)), by_id)
    assert (result.text, " ".join(shop.ran), statuses(result.messages)) == ("Done.", ran, results)


async def test_the_model_hears_outputs_and_reasons_in_call_order(shop):
    agent = shop.agent(calls("locate:a", "read:b", "refund:c"))
    paused = await agent.run("Go")
    result = await agent.run(paused.messages, {"c0": Output({"城市": "北京"}), "c2": NO})
    located, read, denied = contents(result.messages)
    assert (located, read, "Too much." in denied) == ('{"城市":"北京"}', "read b", True)


async def test_a_new_message_answers_pending_calls_as_not_run(shop):
    agent = shop.agent(calls("read:a", "refund:b", "write:c"))
    paused = await agent.run("Go")
    result = await agent.run([*paused.messages, {"role": "user", "content": "Never mind"}])
    assert (shop.ran, statuses(result.messages)) == (["read:a"], "ok not_run not_run")


async def test_a_stop_does_not_lose_what_the_caller_has_done(shop):
    agent = shop.agent(calls("click:a", "write:b"))
    run = agent.stream((await agent.run("Go")).messages, {"c0": Output("clicked")})
    run.cancel()
    _, result = await watch(run)
    assert (result.outcome, statuses(result.messages)) == ("cancelled", "ok not_run")
    assert_valid(result.messages)


async def test_an_approval_cannot_be_used_again(shop):
    agent = shop.agent(calls("refund:a"), calls("refund:b"))  # The model reuses the id.
    second = await agent.run((await agent.run("Go")).messages, {"c0": YES})
    assert (second.outcome, shop.ran) == ("paused", ["refund:a"])
    with pytest.raises(ConfigurationError, match="c0"):
        agent.stream(second.messages, {"c0": YES})
    with pytest.raises(TypeError, match="Approve"):
        agent.stream(second.messages, {second.pending[0].id: True})


@pytest.mark.parametrize(("user_speaks", "times"), [(False, 1), (True, 2)])
async def test_an_unknown_outcome_is_remembered_until_the_user_speaks(shop, user_speaks, times):
    agent = shop.agent(
        calls("write:lost"), calls("locate:a", first=1), calls("write:lost", first=2)
    )
    messages = (await agent.run("Go")).messages
    if user_speaks:
        await agent.run([*messages, {"role": "user", "content": "It failed. Again."}])
    else:
        await agent.run(messages, {"c1": Output("here")})
    assert shop.ran == ["write:lost"] * times


async def test_authorize_sees_valid_calls_with_their_defaults_and_deps(shop):
    seen = []

    async def authorize(call, deps):
        seen.append((call.name, call.arguments, deps))
        return call.name == "read"

    turn = calls(("read", {"item": []}), ("read", {}), "refund:a")
    result = await shop.agent(turn, authorize=authorize).run("Go", deps="ann")
    assert seen == [("read", {"item": "default"}, "ann"), ("refund", {"item": "a"}, "ann")]
    assert statuses(result.messages) == "invalid_arguments ok unauthorized"


@pytest.mark.parametrize(("user", "status"), [("bob", "unauthorized"), ("eve", "tool_failed")])
async def test_an_approved_call_passes_the_gate_again(shop, user, status):
    rights = {"ann": True, "bob": False}
    agent = shop.agent(calls("refund:a"), authorize=lambda _, user: rights[user])
    paused = await agent.run("Go", deps="ann")
    result = await agent.run(paused.messages, {"c0": YES}, deps=user)
    assert (shop.ran, statuses(result.messages)) == ([], status)


@pytest.mark.parametrize("verdict", [Deny("no"), "no", (False, "no"), ToolError("no"), Approve()])
async def test_only_true_authorizes(shop, caplog, verdict):
    result = await shop.agent(calls("write:a"), authorize=lambda *_: verdict).run("Go")
    assert (shop.ran, statuses(result.messages)) == ([], "tool_failed")
    assert "Checking a call to write raised" in caplog.text
    assert "authorize must return True or False" in caplog.text


async def test_authorize_gives_its_reason_by_raising(shop):
    def authorize(*_):
        raise ToolError("Ask a manager.")

    result = await shop.agent(calls("write:a"), authorize=authorize).run("Go")
    assert (shop.ran, json.loads(contents(result.messages)[0])["error"]) == ([], "Ask a manager.")


@tool(needs_approval=True)
def refund(item: str, context: ToolContext):
    return context.idempotency_key


def approve(messages, chat="one"):
    result = scripted([refund]).run_sync(messages, {"c0": YES}, conversation_id=chat)
    return contents(result.messages)[0]


def test_another_process_resumes_from_json_with_the_same_idempotency_key():
    messages = scripted([refund], calls("refund:北京")).run_sync("Go").messages
    program = f"import json, {__name__} as m; print(m.approve(json.loads(input())))"
    key = subprocess.check_output(
        [sys.executable, "-c", program],
        input=json.dumps(messages),
        text=True,
        cwd=Path(__file__).parents[2],
    )
    assert key.strip() == approve(messages) != approve(messages, chat="two")
