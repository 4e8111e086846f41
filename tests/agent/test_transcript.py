"""The lossless history."""

import copy
import json
import pickle
from contextlib import suppress

import pytest

from glmstream import ConfigurationError, RunError, Source, ToolReturn, Transcript, tool
from glmstream.core import Attachment, MessageEntry
from glmstream.testing import Reply
from tests.agent.support import calls, scripted, statuses, watch


async def test_json_keeps_what_messages_cannot():
    @tool
    def cite(item: int, scale: float = 1.5):
        return ToolReturn(
            {"ok": False, "error_code": "x"}, ui=[10**30], sources=[Source("https://a.b")]
        )

    script = calls(("cite", {"item": "7"})), *[Reply("Half", fault="cut")] * 3
    _, result = await watch(scripted([cite], *script).stream("Go"))
    stored = Transcript.from_json(result.transcript.to_json())
    *_, done, end = stored.entries
    assert (stored, stored.messages) == (result.transcript, result.messages)
    assert (done.arguments, done.error_code, done.ui) == ({"item": 7, "scale": 1.5}, None, [10**30])
    assert (end.outcome, end.shown.content, end.usage) == ("interrupted", "Half", result.usage)


def test_it_never_changes():
    given = {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
    first = Transcript([copy.deepcopy(given)])
    left, right = first.add("Left"), first.add({"role": "user", "content": "Right"})
    first.messages[0]["content"].clear()
    assert [each.messages[-1]["content"] for each in (left, right)] == ["Left", "Right"]
    assert list(first) == [given] == list(pickle.loads(pickle.dumps(first)))


async def test_call_ids_of_one_branch_are_free_in_another(shop):
    start = Transcript().add("Go")
    results = [await shop.agent(calls("read:a")).run(start) for _ in range(2)]
    assert results[0].messages == results[1].messages


@pytest.mark.parametrize("dress", [str, lambda t: "\ufeff" + t, lambda t: t.encode("utf-8-sig")])
def test_it_opens_however_it_was_saved(dress):
    transcript = Transcript().add("北京")
    text = json.dumps(json.loads(transcript.to_json()), indent=1).replace("\n", "\r\n")
    assert Transcript.from_json(dress(text)) == transcript


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not what"),
        ("[]", "not what"),
        ('{"format":1,"entries":[{}]}', "not what"),
        ('{"format":9}', "newer"),
    ],
)
def test_other_json_is_refused(text, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Transcript.from_json(text)


def test_a_text_file_goes_as_text():
    file = Attachment("data:text/csv;base64,77u/YSxi", "text/csv", "n.csv")
    transcript = Transcript().extend([MessageEntry({"role": "user", "content": "See"}, (file,))])
    assert transcript.messages == [
        {"role": "user", "content": 'See\n\nAttached file "n.csv":\na,b'}
    ]


async def test_each_save_extends_the_last_and_can_be_resumed_after_a_crash(shop):
    saved = []
    result = await shop.agent(calls("write:a", "write:b")).run("Go", save=saved.append)
    assert saved[-1] == result.transcript
    assert all(each.entries == saved[-1].entries[: each.size] for each in saved)
    shop.ran.clear()
    resumed = await shop.agent(calls("write:a", first=2)).run(saved[0])
    assert (shop.ran, statuses(resumed.messages)) == ([], "outcome_unknown not_run not_run")


@pytest.mark.parametrize("script", [[], [calls("refund:a")]])
async def test_an_ending_that_cannot_be_saved_is_no_success(shop, script):
    with suppress(RunError):
        async with shop.agent(*script).stream("Go", checkpoint=lambda _: 1 / 0) as run:
            await run.wait()
    assert (run.result.outcome, run.result.pending) == ("internal_error", ())
    assert not run.result.transcript.open_calls
