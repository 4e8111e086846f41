import time

from glmstream.testing import Call

KEY = "providers-secret-key"
MESSAGES = [{"role": "user", "content": "Weather?"}]
REQUEST = {"model": "glm-5.3", "messages": MESSAGES}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": {"type": "object"}}}]
PARIS, BROKEN = Call("weather", {"city": "Paris"}), Call("weather", '{"city": "Par')


def ask(sdk, stream, **fields):
    """The completion as the SDK puts it together."""
    fields = REQUEST | {"tools": TOOLS} | fields
    if not stream:
        return sdk.chat.completions.create(**fields)
    with sdk.chat.completions.stream(**fields) as events:
        return events.until_done().current_completion_snapshot


def chunks(sdk, **fields):
    return sdk.chat.completions.create(**REQUEST | {"tools": TOOLS} | fields, stream=True)


def arguments(completion):
    return [call.function.arguments for call in completion.choices[0].message.tool_calls or ()]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
