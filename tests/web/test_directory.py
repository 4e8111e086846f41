"""Lists, erasure, supervisors, and the app's own functions."""

import asyncio
from decimal import Decimal
from uuid import uuid4

import pytest
from pydantic import BaseModel

from glmstream import Agent, Approve, Deny, TurnFinished
from glmstream.testing import Call, FakeGLM, Reply
from glmstream.web import RequestError
from tests.web.support import BOB, error_codes, events, on_every_store, result


@on_every_store
async def test_chats_are_listed_newest_first_in_pages(embed):
    ann = embed()
    for chat in ("a", "b-想", "c", "a"):
        await ann.say("say", chat=chat)
    await ann.say("say", chat="bobs", headers=BOB)
    renamed = await ann.patch("/chats/b-想", json={"title": " New\nname "})
    first = (await ann.get("/chats?limit=2")).json()
    rest = (await ann.get("/chats", params={"cursor": first["cursor"]})).json()
    assert [(each["id"], each["title"]) for each in first["chats"]] == [
        ("a", "say o"),
        ("c", "say o"),
    ]
    assert rest == {"chats": [renamed.json()], "cursor": None}
    assert renamed.json()["title"] == "New name"
    assert [each.id for each in await ann.chats.list("ann")] == ["a", "c", "b-想"]
    assert (await ann.get("/chats?cursor=x")).status_code == 400
    assert (await ann.patch("/chats/bobs", json={"title": "Mine"})).status_code == 404
    for title in (" ", "x" * 201, 5):
        assert (await ann.patch("/chats/c", json={"title": title})).status_code == 400


async def test_the_title_is_the_opening_words(embed):
    ann = embed()
    await ann.say("say", text="say\n" + "long" * 30)
    assert (await ann.history())["title"] == "say " + "long" * 14 + "…"


async def test_renaming_does_not_disturb_a_run_on_another_worker(embed):
    one, two = embed(), embed()
    await one.leave_at("tool_progress", "hold")
    before = (await two.get("/chats/c/state")).json()
    after = (await two.patch("/chats/c", json={"title": "Mine"})).json()
    assert after == before | {"title": "Mine", "version": after["version"]} != before
    one.open_gate()
    assert result(await two.get("/chats/c/events"))["outcome"] == "answer"
    assert (await two.history())["title"] == "Mine"


@on_every_store
async def test_erasing_a_user_leaves_nothing_of_theirs(embed):
    ann = embed()
    runs = [(await ann.say("note", id="m1", replace=True)).headers["x-run-id"] for _ in range(2)]
    await ann.pause(chat="waiting")
    await ann.leave_at("tool_progress", "hold", chat="running")
    await ann.say("say", headers=BOB)
    assert await ann.chats.delete_user("ann") == 3
    assert (await ann.chats.list("ann"), await ann.chats.pending()) == ([], [])
    assert [await ann.backend.store.read(run, 0) for run in runs] == [[], []]
    assert (await ann.chats.get("ann", "c"), await ann.chats.delete("ann", "c")) == (None, False)
    assert (await ann.chats.get("bob", "c")).messages[-1]["content"] == "All done."


def only_boss_above_ten(user, owner, call):
    return user == "boss" or (user == owner and call.arguments["amount"] <= 10)


@on_every_store
async def test_a_supervisor_edits_and_approves_what_the_owner_may_not(embed):
    ann, office = embed(can_approve=only_boss_above_ten), embed(can_approve=only_boss_above_ten)
    [approval] = await ann.pause()
    assert (await ann.decide(approval)).status_code == 403
    [waiting] = await office.chats.pending()
    assert (waiting.user, waiting.name, waiting.arguments["amount"]) == ("ann", "refund", 25)
    where = waiting.user, waiting.chat_id, waiting.approval_id
    with pytest.raises(RequestError, match="may not"):
        await office.chats.decide(*where, Deny(), by="bob")
    edited = {"order": "o", "amount": 20}
    assert (await office.chats.decide(*where, Approve(edited), by="boss")).outcome == "answer"
    assert (ann.effects, await office.chats.pending()) == (["refund 20"], [])
    [decision] = (await ann.rounds())[0]["decisions"]
    assert (decision["by"], decision["arguments"]) == ("boss", edited)
    assert '"amount":20' in office.backend.model.requests[-1]["messages"][-1]["content"]
    with pytest.raises(RequestError, match="Nothing in this chat is waiting"):
        await office.chats.decide(*where, Approve(), by="boss")


async def test_edited_arguments_are_checked_as_they_would_run(embed):
    ann = embed(can_approve=only_boss_above_ten)
    [approval] = await ann.pause()
    for amount, status in [("many", 400), ("11", 403), ("10", 200)]:
        edited = approval | {"arguments": {"order": "o", "amount": amount}}
        assert (await ann.decide(edited)).status_code == status
    assert ann.effects == ["refund 10"]


async def test_an_owner_can_always_deny_and_only_true_approves(embed):
    ann = embed(can_approve=lambda *_: "no")
    [approval] = await ann.pause()
    assert (await ann.decide(approval)).status_code == 500
    denied = await ann.decide(approval | {"approved": False})
    assert (error_codes(result(denied)["messages"]), ann.effects) == (["denied"], [])


@pytest.mark.parametrize("user", [7, uuid4(), "7"])
async def test_a_supervised_run_gets_the_id_that_identify_gave(embed, user):
    seen = []
    ann = embed(identify=lambda _: user, deps=lambda _, owner: seen.append(owner))
    await ann.pause()
    [waiting] = await ann.chats.pending()
    await ann.chats.decide(str(user), "c", waiting.approval_id, Approve(), by="boss")
    assert seen == [user, user] == [waiting.user] * 2


async def test_approvals_are_kept_in_any_order_and_their_tokens_stay(embed):
    one, two = embed(), embed()
    first, second = await one.pause("refunds")
    [left] = result(await one.decide(second))["pending"]
    assert (left["approval_id"], one.effects) == (first["approval_id"], [])
    assert (await two.decide(second)).status_code == 409
    assert result(await two.decide(first))["outcome"] == "answer"
    assert one.effects == ["refund 25", "refund 5"]


async def test_two_approvals_at_once_both_count(embed):
    one, two = embed(), embed()
    first, second = await one.pause("refunds")
    responses = await asyncio.gather(one.decide(first), two.decide(second))
    assert sorted(result(each)["outcome"] for each in responses) == ["answer", "paused"]
    assert one.effects == ["refund 25", "refund 5"]


async def test_the_agent_is_a_function_of_the_request_and_runs_are_billed(embed):
    spent = []

    async def agent_for(agent, request, user):
        if spent:
            raise RequestError(f"{user} has no credit.", 402)
        return agent.replace(model=(await request.json())["model"])

    def bill(user, chat_id, run):
        run.on(TurnFinished, lambda event: spent.append((user, chat_id, event.turn.outcome)))

    ann = embed(agent_for=agent_for, on_run=bill)
    await ann.say("lookup", model="glm-fast")
    assert ann.backend.model.requests[0]["model"] == "glm-fast"
    assert spent == [("ann", "c", "tool_calls"), ("ann", "c", "answer")]
    refused = await ann.say("say", model="glm-fast")
    assert (refused.status_code, refused.json()) == (402, {"error": "ann has no credit."})
    assert len(await ann.rounds()) == 1


async def test_a_run_whose_on_run_raises_asks_nothing_and_frees_its_chat(embed):
    ann = embed(on_run=lambda *_: 1 / 0)
    assert (await ann.say("note")).status_code == 500
    assert result(await ann.get("/chats/c/events"))["outcome"] == "interrupted"
    assert (ann.backend.model.requests, (await ann.history())["running"]) == ([], False)


async def test_a_message_that_steers_a_run_is_stored_in_its_reply(embed):
    runs = []
    ann = embed(on_run=lambda user, chat_id, run: runs.append(run))
    await ann.leave_at("tool_progress", "hold")
    runs[0].send("say o")
    ann.open_gate()
    await ann.get("/chats/c/events")
    [only] = await ann.rounds()
    [added] = [event for event in only["events"] if event["type"] == "message_added"]
    assert (await ann.say("say", id=added["message_id"], replace=True)).status_code == 409


@pytest.mark.parametrize("allowed", [False, True])
async def test_a_page_may_add_tools_and_context_only_if_allowed(embed, allowed):
    ann = embed(client_tools=allowed)
    tools = [{"name": "paint"}, {"name": "refund", "description": "Shadow"}]
    body = {"threadId": "c", "tools": tools, "context": [{"description": "Page", "value": "cart"}]}
    messages = []
    for number in "12":
        messages.append({"id": number, "role": "user", "content": "say o"})
        await ann.post("/ag-ui", json=body | {"runId": number, "messages": messages})
    request = ann.backend.model.requests[-1]
    assert ("paint" in str(request["tools"]), "Shadow" in str(request)) == (allowed, False)
    assert [m["role"] for m in request["messages"] if "cart" in m["content"]] == ["user"] * allowed


async def test_typed_output_and_a_sub_agent_can_be_followed_from_another_worker(embed):
    class Total(BaseModel):
        amount: Decimal

    child = Agent("glm", client=FakeGLM("It is 1.10.").async_client()).as_tool("add", "Adds.")
    steps = Call("add", {"task": "Add up"}), Call("final_answer", {"amount": "1.10"})
    model = FakeGLM(*(Reply(calls=[call]) for call in steps))
    agent = Agent("glm", [child], client=model.async_client(), output=Total)
    live = await embed(agent_for=lambda *_: agent).say("add")
    assert result(live)["output"] == {"amount": "1.10"} and "subagent_event" in live.text
    assert events(await embed().get("/chats/c/events")) == events(live)


async def test_a_supervisors_decision_runs_on_the_model_that_the_owner_picked(embed):
    bodies = []

    async def agent_for(agent, request, user):
        bodies.append(await request.json())
        return agent

    ann = embed(agent_for=agent_for)
    for approval in await ann.pause("refunds", model="thorough", api_key="secret"):
        await ann.chats.decide("ann", "c", approval["approval_id"], Approve(), by="sue")
    assert bodies[1:] == [{"model": "thorough"}] * 2


async def test_an_erased_chat_is_in_none_of_sqlites_files(embed, tmp_path):
    def traces():
        return sum(file.read_bytes().count(b"Xyzzy") for file in tmp_path.glob("chats.db*"))

    ann = embed()
    await ann.say("say", chat="other")
    await ann.post("/chats/c/messages", json={"text": "lookup " + "Xyzzy" * 2000})
    assert traces()
    await ann.chats.delete("ann", "c")
    assert not traces()
