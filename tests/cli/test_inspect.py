import json

import pytest

from glmstream import event_from_json, iter_events
from tests.cli.support import HOSTILE, HOSTILE_SHOWN, fragment, sse

TURN = sse(
    {"reasoning_content": "Two "},
    {"reasoning_content": "cities."},
    {"content": "Checking."},
    fragment(0, "", "weather"),
    fragment(1, '{"city"', "time"),
    fragment(0, '{"city"'),
    fragment(1, ':"東'),
    fragment(0, ':"Paris"}'),
    finish="tool_calls",
)
PAYMENT = sse(fragment(0, '{"cents":1', "pay"), fragment(0, "25"), fragment(0, "0}"), finish="stop")


def test_runs_of_deltas_become_one_row_for_each_text_or_call(cli, saved):
    ran = cli("inspect", saved(TURN))
    assert (ran.status, ran.err) == (0, "")
    assert ran.rows[:8] == [
        ("thinking", "Two cities. (2 fragments)"),
        ("text", "Checking. (1 fragment)"),
        ("preamble", "The text so far leads in to a call."),
        ("started", "#1 weather (c0)"),
        ("started", "#2 time (c1)"),
        ("args", '#2 {"city":"東 (2 fragments)'),
        ("args", '#1 {"city":"Paris"} (2 fragments)'),
        ("ready", '#1 weather {"city": "Paris"}'),
    ]
    assert [label for label, _ in ran.rows[8:]] == ["failed", "tokens", "outcome"]
    assert ran.rows[-1][1] == "tool_calls, 1 of 2 calls may run (finish reason: tool_calls)"


@pytest.mark.parametrize("body", [TURN, sse({"content": f"{HOSTILE}\x7f\u2028\n\t"})])
def test_json_lines_are_the_exact_events_without_raw_controls(cli, saved, body):
    lines = cli("inspect", "--json", saved(body)).out.splitlines()
    assert list(map(event_from_json, lines)) == list(iter_events([body]))
    assert "".join(lines).isprintable()


@pytest.mark.parametrize(
    "resaved",
    [
        TURN.replace(b"\n", b"\r\n"),
        TURN.replace(b"\n", b"\r"),
        b"\xef\xbb\xbf" + TURN,
        b"\n\n" + TURN.replace(b"\n\n", b"\n\n\n"),
        TURN.rstrip(),
        TURN.replace(b"\n\n", b"\n"),
        TURN.replace(b"\n\n", b"\r\n").replace(b"data: ", b""),
        TURN.replace(b"data: ", b""),
        b"HTTP/1.1 200 Connection established\r\n\r\nHTTP/2 200 \r\nserver: x\r\n\r\n" + TURN,
    ],
    ids=["crlf", "cr", "bom", "blanks", "no end", "no blanks", "jsonl", "spaced jsonl", "curl -i"],
)
def test_a_capture_reads_the_same_however_it_was_saved(cli, saved, resaved):
    assert cli("inspect", saved(resaved)) == cli("inspect", saved(TURN))


@pytest.mark.parametrize("flags", [(), ("--json",)])
@pytest.mark.parametrize(
    ("body", "outcome", "cause"),
    [
        (sse({"content": "Hal"}, finish="network_error"), "interrupted", "network_error"),
        (sse({"content": "Hal"}, finish=None), "interrupted", "incomplete"),
        (b'{"error":{"code":"1113","message":"No balance"}}', "provider_error", "No balance"),
        (TURN.decode().encode("utf-16"), "provider_error", "UTF-16"),
        (b'HTTP/2 429\r\nserver: x\r\n\r\n{\n"code":"1300"}', "provider_error", "Try again"),
        (b"HTTP/1.1 502 Bad Gateway\r\n\r\n", "provider_error", "HTTP 502"),
        (b"HTTP/2 200\nX-LiteLLM-Version: 1\n\n" + PAYMENT, "interrupted", "gateway"),
        (PAYMENT.replace(b"\n\n", b"\n\n\r100 412 --:--:--", 1), "interrupted", "curl -sN"),
        (PAYMENT.replace(b"data: ", b"").replace(b"\n\n", b"\n\n9", 1), "interrupted", "not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failed_stream_shows_its_outcome_and_says_why(cli, saved, flags, body, outcome, cause):
    ran = cli("inspect", saved(body), *flags)
    assert outcome in ran.out.splitlines()[-1]
    assert cause in ran.complaint


def test_max_tokens_reveals_a_cut_that_the_finish_reason_hides(cli, saved):
    usage = b'data: {"choices":[],"usage":{"completion_tokens":9}}\n\n'
    capture = saved(usage + sse(fragment(0, '{"a":1}', "f"), finish="tool_calls"))
    assert "length, 0 of 1 call may run" in cli("inspect", capture, "--max-tokens", 9).out


def test_text_stays_text_in_every_field(cli, saved):
    forged = f"{HOSTILE}\noutcome   answer"
    ran = cli(
        "inspect", saved(sse({"content": forged}, fragment(0, forged, forged), finish=forged))
    )
    assert HOSTILE_SHOWN in ran.out
    assert (ran.out + ran.err).replace("\n", "").isprintable()
    assert [label for label, _ in ran.rows].count("outcome") == 1


def test_a_real_recording(cli, captures):
    ran = cli("inspect", captures / "zai-glm-5.3-tool-stream-1.sse")
    assert dict(ran.rows)["ready"] == '#1 get_weather {"city": "Paris"}'
    assert dict(ran.rows)["tokens"] == "222 in, 96 out (26 thinking)"


@pytest.mark.parametrize(
    ("saved_as", "name"),
    [
        (b'{\n  "log": {\n    "version": "1.2"', "HAR"),
        (b"interactions:\n- request:\n    body: data: {}", "cassette"),
        (b'{"version": 1, "interactions": []}', "cassette"),
        (b"---\nhttp_interactions:\n", "cassette"),
        (b'[\n  {"choices": []}\n]', "JSON array"),
        (b"ChatCompletionChunk(id='a')", "Python"),
    ],
)
def test_what_is_not_read_is_named(cli, saved, saved_as, name):
    assert name in cli("inspect", saved(saved_as)).complaint


@pytest.mark.parametrize("indent", [None, 1])
def test_a_whole_completion_is_no_log_of_chunks(cli, saved, indent):
    whole = json.dumps({"choices": [{"message": {"content": "Hi"}}]}, indent=indent)
    assert cli("inspect", saved(f"{whole}\n\n".encode())).rows[0] == ("text", "Hi (1 fragment)")
