import pytest

from glmstream import Usage
from glmstream.testing import Call, FakeGLM, HTTPError, Reply
from tests.cli.support import HOSTILE, HOSTILE_SHOWN


def test_the_scripted_demo_shows_a_whole_run_in_plain_lines(cli):
    ran = cli("demo")
    assert (ran.status, ran.err) == (0, "")
    assert "scripted" in ran.out.splitlines()[0]
    assert "\x1b" not in ran.out
    labels = "you thinking preamble tool tool result result thinking answer tokens"
    assert [label for label, _ in ran.rows] == labels.split()
    assert ran.rows[3][1] == 'calling get_weather… {"city": "Paris", "country": "France"}'
    assert "light rain" in ran.rows[5][1]


def test_live_sends_the_prompt_and_runs_the_tool(cli, route):
    fake = FakeGLM(
        Reply(calls=[Call("get_weather", {"city": "東京"})], usage=Usage(1000, 5, 1005)),
        Reply(HOSTILE, usage=Usage(20, 7, 27, reasoning_tokens=3, cached_tokens=8)),
    )
    ran = cli("demo", "--live", "Rain\udcff", "--model", "glm-5.3", *route(fake))
    assert fake.requests[0]["model"] == "glm-5.3"
    assert fake.requests[0]["messages"] == [{"role": "user", "content": "Rain\ufffd"}]
    assert "東京" in fake.requests[1]["messages"][-1]["content"]
    assert "scripted" not in ran.out
    assert ran.rows[-2:] == [
        ("answer", HOSTILE_SHOWN),
        ("tokens", "1,020 in, 12 out (8 cached, 3 thinking)"),
    ]


@pytest.mark.parametrize(
    ("script", "labels"),
    [
        ([Reply(reasoning="Hm."), "Hi."], "thinking retry answer tokens"),
        ([Reply("Hal", finish="length")], "text notice tokens"),
        ([Reply(calls=[Call("get_weather", '{"ci')]), "Hi."], "tool failed error answer tokens"),
    ],
)
def test_trouble_in_a_run_is_shown(cli, route, script, labels):
    ran = cli("demo", "--live", "Rain?", *route(FakeGLM(*script)))
    assert [label for label, _ in ran.rows] == ["you", *labels.split()]


@pytest.mark.parametrize(
    ("reply", "said"),
    [(HTTPError(401, "1000"), "Check the API key"), (Reply("Hal", finish="sensitive"), "Rephrase")],
)
def test_a_failed_run_is_one_message_and_no_answer(cli, route, reply, said):
    ran = cli("demo", "--live", "Rain?", *route(FakeGLM(reply)))
    assert said in ran.complaint
    assert "answer" not in dict(ran.rows)
