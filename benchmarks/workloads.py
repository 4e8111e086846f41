"""Responses with fragments of about four characters, and what they hold."""

import json
import os
import random
import string
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from benchmarks.joiner import Joiner

PROSE = [
    *("the", "weather", "in", "is", "so", "I", "should", "check", "first,", "then", "answer."),
    *("北京", "今天天气", "晴", "需要查询", '"quoted"', "18°C", "\n", "🌞"),
]
CODE = [
    'def render(rows: list[dict]) -> str:\n    """渲染表格。"""\n',
    '    path = "C:\\\\data\\\\out.csv"\n',
    "    return \"\\n\".join(f\"{row['name']}\\t{row['值']}\" for row in rows)\n\n",
    'CONFIG = {"retries": 3, "hosts": ["a", "b"], "标题": "报告"}\n',
    "for index in range(len(items)):\n\ttotal += items[index] * 2  # 累加\n",
]
ENVELOPE = {
    "id": "20270102090000c0ffee00c0ffee00",
    "created": 1798880400,
    "object": "chat.completion.chunk",
    "model": "glm-5.3",
}
USAGE = {"prompt_tokens": 100, "completion_tokens": 40, "total_tokens": 140}


def _data(payload):
    return f"data: {json.dumps(payload, ensure_ascii=False, separators=(',', ':'))}\n\n".encode()


def event(delta, finish=None, **beside):
    choice = {"index": 0, **({"finish_reason": finish} if finish else {}), "delta": delta}
    return _data(ENVELOPE | {"choices": [choice]} | ({"usage": USAGE} if finish else beside))


def ending(reason):
    return [event({"role": "assistant", "content": ""}, reason), b"data: [DONE]\n\n"]


def _deltas(workload, rng):
    for key, text in (("reasoning_content", workload.reasoning), ("content", workload.content)):
        for piece in fragments(text, rng):
            yield {"role": "assistant", key: piece}
    for index, (name, arguments) in enumerate(workload.calls):
        for n, piece in enumerate(fragments(json.dumps(arguments, ensure_ascii=False), rng)):
            call = {"index": index, "type": "function", "function": {"arguments": piece}}
            if n == 0:
                call["id"], call["function"]["name"] = f"call_{index:024x}", name
            yield {"tool_calls": [call]}


def completions(workload, rng, dress=lambda delta, n, rng: event(delta)):
    events = [dress(delta, n, rng) for n, delta in enumerate(_deltas(workload, rng))]
    return events + ending("tool_calls" if workload.calls else "stop")


def _obfuscated(delta, n, rng):
    """As OpenAI pads each chunk."""
    return event(delta, obfuscation="".join(rng.choices(string.ascii_letters, k=n % 16)))


def _counted(delta, n, rng):
    """As Baseten gives a running count."""
    return event(delta, usage=USAGE | {"completion_tokens": n, "total_tokens": 100 + n})


def _numbered(delta, n, rng):
    """The worst case: nothing takes the shortcut."""
    return event(delta, sequence=n)


def _said_twice(delta, n, rng):
    """As OpenRouter gives reasoning."""
    if text := delta.pop("reasoning_content", None):
        detail = {"type": "reasoning.text", "text": text, "format": "unknown", "index": 0}
        delta |= {"content": "", "reasoning": text, "reasoning_details": [detail]}
    return event(delta)


def messages(workload, rng):
    """In Anthropic's dialect, padded as Anthropic pads it."""

    def named(kind, **fields):
        line = _data({"type": kind, **fields})[:-3] + b" " * rng.randrange(16) + b"}\n\n"
        return b"event: %b\n%b" % (kind.encode(), line)

    blocks = [
        ({"type": kind, kind: ""}, f"{kind}_delta", kind, text)
        for kind, text in (("thinking", workload.reasoning), ("text", workload.content))
        if text
    ]
    for n, (name, arguments) in enumerate(workload.calls):
        block = {"type": "tool_use", "id": f"call_{n:024x}", "name": name, "input": {}}
        text = json.dumps(arguments, ensure_ascii=False)
        blocks.append((block, "input_json_delta", "partial_json", text))
    usage = {"input_tokens": 100, "output_tokens": 40}
    opening = {"id": ENVELOPE["id"], "type": "message", "role": "assistant", "content": []}
    events = [named("message_start", message=opening | {"model": "glm-5.3", "usage": usage})]
    for index, (block, kind, key, text) in enumerate(blocks):
        events.append(named("content_block_start", index=index, content_block=block))
        for piece in fragments(text, rng):
            delta = {"type": kind, key: piece}
            events.append(named("content_block_delta", index=index, delta=delta))
        events.append(named("content_block_stop", index=index))
    reason = {"stop_reason": "tool_use" if workload.calls else "end_turn"}
    return [*events, named("message_delta", delta=reason, usage=usage), named("message_stop")]


@dataclass(eq=False)
class Workload:
    name: str
    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)
    spell: object = completions
    per_read: int = 1

    @cached_property
    def events(self):
        return self.spell(self, random.Random(0))

    @cached_property
    def reads(self):
        starts = range(0, len(self.events), self.per_read)
        return [b"".join(self.events[at : at + self.per_read]) for at in starts]


def fragments(text, rng):
    at = 0
    while at < len(text):
        yield text[at : (at := at + rng.randint(2, 6))]


def text_of(pieces, size, separator):
    rng = random.Random(size)
    return separator.join(rng.choices(pieces, k=size))[:size]


def prose(size):
    return text_of(PROSE, size, " ")


def chat_turn():
    calls = [("get_weather", {"city": city, "days": 3}) for city in ("Paris", "北京")]
    return Workload("chat turn", prose(1200), "Let me check the weather in both cities.", calls)


def long_text(size):
    return Workload(f"{size // 1000} KB of text", content=prose(size))


def code(size):
    call = ("write_file", {"path": "app.py", "content": text_of(CODE, size, "")})
    return Workload(f"{size // 1000} KB of code", calls=[call])


def many_calls(count):
    calls = [("get_weather", {"city": f"城市 number {n}", "days": n}) for n in range(count)]
    return Workload(f"{count} calls", calls=calls)


def objects(count):
    rows = [{"id": n, "name": f'项目 "{n}"', "price": n / 4, "ok": n % 3 > 0} for n in range(count)]
    return Workload(f"{count:,} objects", calls=[("save_rows", {"rows": rows})])


def recordings():
    """Z.ai's own responses, if `GLMSTREAM_CAPTURES` names a folder with `zai-*.sse` files."""
    folder = os.environ.get("GLMSTREAM_CAPTURES")
    return [_recorded(path) for path in sorted(Path(folder).glob("zai-*.sse"))] if folder else []


def _recorded(path):
    events = [block + b"\n\n" for block in path.read_bytes().split(b"\n\n") if block]
    joiner = Joiner()
    for block in events[:-1]:
        joiner.add_dict(json.loads(block.removeprefix(b"data: ")))
    return Workload(path.name, *joiner.joined(), spell=lambda *_: events)


def _chat_as(name, dress):
    return replace(CHAT, name=name, spell=partial(completions, dress=dress))


ANSWER = Workload("answer", content="Done.")
CHAT, CODE_FILE, CALLS = chat_turn(), code(16_000), many_calls(64)
BATCHED = [replace(each, name=f"{each.name}, 8 a read", per_read=8) for each in (CHAT, CODE_FILE)]
VARYING = [
    _chat_as("OpenAI's padding", _obfuscated),
    _chat_as("OpenRouter's reasoning", _said_twice),
    _chat_as("Baseten's running count", _counted),
]
UNALIKE = _chat_as("no two chunks alike", _numbered)
ANTHROPIC = [replace(each, spell=messages) for each in (CHAT, CODE_FILE, CALLS)]
TENFOLD = [
    (long_text(20_000), long_text(200_000)),
    (code(16_000), code(160_000)),
    (many_calls(64), many_calls(640)),
    (objects(200), objects(2000)),
]
