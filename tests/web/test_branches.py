"""Nothing is lost by an edit or a regenerate, and no write is forgotten."""

import json

from glmstream import Window
from glmstream.testing import FakeGLM, HTTPError
from tests.web.support import error_codes, on_every_store, result

PHOTO = {
    "url": "data:image/png;base64," + "A" * 200_000,
    "media_type": "image/png",
    "name": "a.png",
}


def last_request(ann):
    return ann.backend.model.requests[-1]["messages"]


async def texts(ann, **params):
    return [each["text"].removesuffix(" o") for each in await ann.rounds(**params)]


@on_every_store
async def test_an_edit_leaves_a_branch_that_can_be_gone_back_to(embed):
    ann = embed()
    for scene, message_id in [("say", "m1"), ("lookup", "m2"), ("both", "m3")]:
        await ann.say(scene, id=message_id)
    before = await ann.rounds()
    await ann.say("retry", id="m2", replace=True)
    assert await texts(ann) == ["say", "retry"]
    assert "lookup o" not in json.dumps(last_request(ann))
    old, new = (await ann.rounds())[1]["branches"]

    assert (await ann.switch(old)).json()["outcome"] == "answer"
    assert await ann.rounds() == [before[0], before[1] | {"branches": [old, new]}, before[2]]
    await ann.say("say", id="m4")
    assert "retry o" not in json.dumps(last_request(ann))
    await ann.switch(new)
    assert await texts(ann) == ["say", "retry"]
    await ann.switch(old)
    assert await texts(ann) == ["say", "lookup", "both", "say"]
    assert (await ann.switch("unknown")).status_code == 404


async def test_a_regenerate_that_fails_keeps_the_old_answer(embed):
    ann = embed()
    await ann.say("say", id="m1")
    ann.backend.agent.client = FakeGLM(HTTPError(401)).async_client()
    assert result(await ann.say("say", id="m1", replace=True))["error"]
    [failed] = await ann.rounds()
    state = (await ann.switch(failed["branches"][0])).json()
    assert (state["outcome"], state["error"]) == ("answer", None)
    assert (await ann.history())["messages"][-1]["content"] == "All done."


async def test_each_branch_hears_once_of_the_writes_on_others(embed):
    ann = embed()
    await ann.say("say", id="m1")
    await ann.say("lookup", id="m1", replace=True)
    await ann.say("note")
    await ann.switch((await ann.rounds())[0]["branches"][0])
    await ann.say("say")
    await ann.say("say")
    notes = [m["content"] for m in last_request(ann) if m["content"].startswith("[Note")]
    assert len(notes) == 1 and "note by ann" in notes[0] and "lookup" not in notes[0]
    assert "[Note" not in json.dumps(await ann.history())


async def test_regenerating_does_not_repeat_a_write_of_unknown_outcome(embed):
    ann = embed()
    await ann.leave_at("turn_finished", "ship")
    await ann.until_effect("ship")
    await ann.post("/chats/c/stop")
    ann.open_gate()
    history = await ann.history()
    assert error_codes(history["messages"]) == [None, "outcome_unknown", "not_run"]
    for _ in range(2):
        await ann.say("ship", id=history["message_ids"][0], replace=True)
        assert "outcome_unknown" in last_request(ann)[1]["content"]
    assert ann.effects == ["note by ann", "ship"]


async def test_a_stale_tab_goes_on_from_what_it_sees(embed):
    ann = embed()
    seen = (await ann.say("say")).headers["x-reply-id"]
    await ann.say("lookup")
    await ann.say("both", after=seen)
    assert await texts(ann) == ["say", "both"]
    assert len((await ann.rounds())[1]["branches"]) == 2


async def test_a_message_id_means_the_reply_on_the_current_branch(embed):
    ann = embed()
    first = (await ann.say("say", id="m1")).headers["x-reply-id"]
    await ann.say("lookup", id="m1", replace=True)
    await ann.switch(first)
    messages = [{"id": f"m{n}", "role": "user", "content": "say o"} for n in (1, 2)]
    await ann.post("/ag-ui", json={"threadId": "c", "runId": "r", "messages": messages})
    assert await texts(ann) == ["say", "say"]


async def test_going_to_another_branch_voids_the_approval_and_waits_for_no_run(embed):
    ann = embed()
    first = (await ann.say("say", id="m1")).headers["x-reply-id"]
    [approval] = await ann.pause(id="m1", replace=True)
    assert (await ann.switch(first)).json()["pending"] == []
    assert (await ann.decide(approval)).status_code == 409
    await ann.leave_at("tool_progress", "hold")
    assert (await ann.switch(first)).status_code == 409


async def test_a_retry_keeps_the_finished_steps(embed):
    ann = embed(agent_for=lambda agent, *_: agent.replace(window=None))
    assert result(await ann.say("note,fail"))["outcome"] == "context_full"
    assert result(await ann.post("/chats/c/retry", json={}))["outcome"] == "answer"
    [only] = await ann.rounds()
    assert (len(only["branches"]), only["outcome"], ann.effects) == (1, "answer", ["note by ann"])
    assert (await ann.post("/chats/c/retry", json={})).status_code == 409


@on_every_store
async def test_history_comes_in_pages(embed):
    ann = embed()
    for number in range(5):
        await ann.say("say", id=f"m{number}")
        await ann.say("say", id=f"m{number}", replace=True)
    pages, cursor = [], ""
    while cursor is not None:
        page = await ann.history(limit=2, cursor=cursor)
        pages, cursor = [*pages, page["message_ids"]], page["cursor"]
    assert pages == [["m3", "m4"], ["m1", "m2"], ["m0"]]
    for bad in ({"cursor": "99"}, {"limit": "0"}, {"limit": "x"}, {"format": "xml"}):
        assert (await ann.get("/chats/c", params=bad)).status_code == 400


def count_bytes(store, monkeypatch):
    counts, commit, parts = {"written": 0, "read": 0}, store.commit, store.parts

    async def counting_commit(row, expected, new):
        counts["written"] += len(row.data) + sum(map(len, new.values()))
        return await commit(row, expected, new)

    async def counting_parts(key, names):
        counts["read"] += sum(map(len, (found := await parts(key, names)).values()))
        return found

    monkeypatch.setattr(store, "commit", counting_commit)
    monkeypatch.setattr(store, "parts", counting_parts)
    return counts


async def test_a_file_is_stored_once(embed, monkeypatch):
    ann = embed()
    await ann.say("say", id="m1", files=[PHOTO])
    counts = count_bytes(ann.backend.store, monkeypatch)
    await ann.say("say")
    await ann.say("lookup", id="m1", files=[PHOTO], replace=True)
    assert counts["written"] < 20_000
    assert (await ann.rounds())[0]["files"] == [PHOTO]
    assert last_request(ann)[0]["content"][1]["image_url"]["url"] == PHOTO["url"]


async def test_a_turn_reads_only_what_the_window_needs(embed, monkeypatch):
    ann = embed(agent_for=lambda agent, *_: agent.replace(window=Window(max_tokens=2000)))
    counts, filler = count_bytes(ann.backend.store, monkeypatch), "x" * 500
    for number in range(80):
        counts["read"] = 0
        await ann.say("say", text=f"say {filler}{number}")
    sent = [m["content"] for m in last_request(ann) if filler in m["content"]]
    assert 3 < len(sent) < 20 and counts["read"] < 25 * 1500
    assert sent == [f"say {filler}{number}" for number in range(80 - len(sent), 80)]
    await ann.say("say", id=(await ann.history())["message_ids"][2], replace=True)
    assert len(last_request(ann)) == 5


async def test_a_chat_has_a_size_limit_and_stays_usable_at_it(embed):
    ann = embed(max_chat_bytes=300_000)
    [approval] = await ann.pause(files=[PHOTO])
    refused = await ann.say("say", files=[PHOTO | {"url": PHOTO["url"] + "AAAA"}])
    assert (refused.status_code, "300,000 bytes" in refused.text) == (413, True)
    assert result(await ann.decide(approval))["outcome"] == "answer"


async def test_a_note_of_many_writes_stays_short_and_still_holds_them_all_back(embed):
    ann, orders = embed(), [f"{number:0200}" for number in range(40)]
    for number, order in enumerate(orders):
        await ann.say("note", text=f"note {order}", id=f"m{number}")
    await ann.say("note", text=f"note {orders[0]}", id="m0", replace=True)
    note = last_request(ann)[1]["content"]
    assert len(note) < 9000 and orders[-1] in note and "earlier calls are not listed" in note
    assert error_codes(last_request(ann)) == ["not_run"]
