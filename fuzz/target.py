"""Coverage-guided fuzzing: `python -m fuzz.target -max_total_time=600`.

An input's first byte says how to read the rest, so that mutations reach past the SSE and JSON
parsers. Inputs worth keeping, and any that fail, go to `fuzz/corpus/`. Pass a path to replay one.
"""

import json
import sys
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["glmstream"]):
    from fuzz.promises import check_against_the_standard_parser, cut, read_and_check
    from fuzz.test_dialects import EVENTS
    from fuzz.wire import BEGIN, call, delta, end, more, say, sse, think

CORPUS = Path(__file__).with_name("corpus")


def read_rechunked(body, data, **options):
    return read_and_check(body, cut(body, [byte * 37 for byte in data[-8:]] + [1, 2]), **options)


def as_body(data):
    read_rechunked(data, data, argument_deltas=True, max_tokens=64)


def as_arguments(data):
    """Fragments of one call, with `|` between them."""
    fragments = data.decode(errors="ignore").split("|")
    body = sse(call(0, "a", "f"), more(0, *fragments), end())
    events = read_rechunked(body, data, argument_deltas=True)
    check_against_the_standard_parser("".join(fragments), events)


def as_content(data):
    """Pieces of text, with `|` between them. Where they are cut must not matter."""
    pieces = data.decode(errors="ignore").split("|")
    turn = read_rechunked(sse(*map(say, pieces), end("stop")), data)[-1].turn
    assert turn == read_and_check(sse(say("".join(pieces)), end("stop")))[-1].turn


def as_routing(data):
    """Each four bytes pick an index, an id, a name and a fragment."""
    menus = (
        [..., 0, 1, -1, "0", None],
        [..., "a", "b", "c", "", 7],
        [..., "f", "g", "", "<f>"],
        [..., "", "{}", "{", '"x":1', "}", '{"x":1}', '{"x":"', "\ud83e", '\udd89"}', {}, {"x": 1}],
    )
    picks = zip(*[iter(data)] * len(menus), strict=False)
    rows = [[menu[n % len(menu)] for menu, n in zip(menus, row, strict=True)] for row in picks]
    read_rechunked(sse([call(*row) for row in rows], end()), data, argument_deltas=True)


def as_blocks(data):
    """Each byte picks an event of Anthropic's dialect."""
    events = [EVENTS[byte % len(EVENTS)] for byte in data]
    read_rechunked(sse(BEGIN, events), data, argument_deltas=True)


READINGS = [as_body, as_arguments, as_content, as_routing, as_blocks]
MESSAGE = {"content": "hi", "tool_calls": [{"id": "a", "function": {"name": "f", "arguments": {}}}]}
SEEDS = [
    (as_body, sse(think("hm"), say("So"), call(0, "a", "f", '{"x":'), more(0, "1}"), end())),
    (as_body, sse(b"\xef\xbb\xbf: hi\r\n\r\n", say("\ud83e"), say("\udd89"), end("length"))),
    (as_body, sse(call(..., "a", "f", {"n": 10**30}), call(1, "b", type="mcp"), end())),
    (as_body, sse(delta(content=[{"type": "thinking", "thinking": [{"text": "hm"}]}]))),
    (as_body, sse(say("a"), b"event: error\n", {"error": {"code": "1305", "message": "busy"}})),
    (as_body, json.dumps({"choices": [{"message": MESSAGE, "finish_reason": "stop"}]}).encode()),
    (as_arguments, rb'{"a":[1.5e3,{},nu|ll],"s":"\ud83e|\udd89\|n","t":true}'),
    (as_arguments, b'{}|{"q":"o|{"q":"owl"}'),
    (as_arguments, rb'"{\"q\":|1}"'),
    (as_content, b" <th|ink>hm</|think>so <tool_call>"),
    (as_routing, bytes([1, 1, 1, 3, 1, 0, 0, 4, 0, 0, 0, 5, 2, 2, 2, 6])),
    (as_blocks, bytes(range(len(EVENTS)))),
    *((as_body, sse(BEGIN, EVENTS[at : at + 6], EVENTS[-3:])) for at in range(1, 24, 5)),
]


def test_one_input(data):
    if data:
        READINGS[data[0] % len(READINGS)](data[1:])


def main():
    CORPUS.mkdir(exist_ok=True)
    for number, (reading, seed) in enumerate(SEEDS):
        (CORPUS / f"seed-{number}").write_bytes(bytes([READINGS.index(reading)]) + seed)
    program, *arguments = sys.argv
    if all(argument.startswith("-") for argument in arguments):
        arguments.append(str(CORPUS))
    defaults = [f"-artifact_prefix={CORPUS}/", "-max_len=1024", "-print_final_stats=1"]
    atheris.Setup([program, *defaults, *arguments], test_one_input)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
