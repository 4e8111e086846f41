"""Builders for chunks and response bodies."""

import json

DONE = "[DONE]"


def delta(finish=None, **fields):
    choice = {"index": 0, "delta": fields} | ({} if finish is None else {"finish_reason": finish})
    return {"id": "r1", "choices": [choice]}


def say(text):
    return delta(content=text)


def think(text):
    return delta(reasoning_content=text)


def entry(index, id=..., name=..., arguments=..., type="function"):
    """An item of `tool_calls`. `...` leaves a field out."""

    def present(**fields):
        return {key: value for key, value in fields.items() if value is not ...}

    function = present(name=name, arguments=arguments)
    return present(index=index, id=id, type=type, function=function)


def call(*fields, finish=None, **named):
    """A chunk with one `entry`."""
    return delta(finish, tool_calls=[entry(*fields, **named)])


def more(index, *fragments):
    """A chunk for each further fragment of a call."""
    return [call(index, arguments=fragment) for fragment in fragments]


def end(reason="tool_calls", completion_tokens=40):
    """Z.ai's ending: the reason and the usage in one chunk, then `[DONE]`."""
    usage = {"prompt_tokens": 100, "completion_tokens": completion_tokens}
    return [delta(reason, content="") | {"usage": usage}, DONE]


def sse(*parts):
    """A body. A dict is a chunk, a str is an event's data, bytes stand as they are, lists nest."""
    return b"".join(map(_frame, parts))


def _frame(part):
    if isinstance(part, bytes):
        return part
    if isinstance(part, list):
        return sse(*part)
    data = part if isinstance(part, str) else json.dumps(part, ensure_ascii=False)
    return f"data: {data}\n\n".encode(errors="backslashreplace")  # Half a pair, as JSON has it.


BEGIN = {"type": "message_start", "message": {"id": "r1", "content": []}}
STOP = {"type": "message_stop"}


def start(index, type, **fields):
    """The start of a block, in Anthropic's dialect."""
    return {"type": "content_block_start", "index": index, "content_block": {"type": type} | fields}


def extend(index, type, **fields):
    """A block's delta."""
    delta = {"type": f"{type}_delta"} | fields
    return {"type": "content_block_delta", "index": index, "delta": delta}


def close(index):
    return {"type": "content_block_stop", "index": index}


def prose_block(index, type, *pieces):
    """A whole `text` or `thinking` block."""
    deltas = [extend(index, type, **{type: piece}) for piece in pieces]
    return [start(index, type, **{type: ""}), *deltas, close(index)]


def use_block(index, id, name, *fragments, type="tool_use"):
    """A whole call."""
    deltas = [extend(index, "input_json", partial_json=fragment) for fragment in fragments]
    return [start(index, type, id=id, name=name, input={}), *deltas, close(index)]


def conclude(reason="tool_use", **usage):
    """The stop reason and the usage, then the last event."""
    return [{"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}, STOP]
