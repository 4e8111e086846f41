"""Responses in Z.ai's envelope, with fragments of about four characters, and what they hold."""

import json
import random
from dataclasses import dataclass, field
from functools import cached_property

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


def event(delta, finish=None):
    choice = {"index": 0, **({"finish_reason": finish} if finish else {}), "delta": delta}
    chunk = ENVELOPE | {"choices": [choice]} | ({"usage": USAGE} if finish else {})
    return f"data: {json.dumps(chunk, ensure_ascii=False, separators=(',', ':'))}\n\n".encode()


def ending(reason):
    return [event({"role": "assistant", "content": ""}, reason), b"data: [DONE]\n\n"]


@dataclass(eq=False)
class Workload:
    name: str
    reasoning: str = ""
    content: str = ""
    calls: list = field(default_factory=list)

    @cached_property
    def reads(self):
        """The response, one event to a read."""
        rng = random.Random(self.name)
        reads = [
            event({"role": "assistant", key: piece})
            for key, text in (("reasoning_content", self.reasoning), ("content", self.content))
            for piece in fragments(text, rng)
        ]
        for index, (name, arguments) in enumerate(self.calls):
            for n, piece in enumerate(fragments(json.dumps(arguments, ensure_ascii=False), rng)):
                call = {"index": index, "type": "function", "function": {"arguments": piece}}
                if n == 0:
                    call["id"], call["function"]["name"] = f"call_{index:024x}", name
                reads.append(event({"tool_calls": [call]}))
        return reads + ending("tool_calls" if self.calls else "stop")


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


ANSWER = Workload("answer", content="Done.")
WORKLOADS = [
    chat_turn(),
    long_text(40_000),
    code(32_000),
    code(320_000),
    many_calls(64),
    objects(2000),
]
TENFOLD = [
    (long_text(40_000), long_text(400_000)),
    (code(32_000), code(320_000)),
    (many_calls(64), many_calls(640)),
    (objects(200), objects(2000)),
]
