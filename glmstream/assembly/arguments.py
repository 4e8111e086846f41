"""Reads a call's argument text: exactly, or by a recovery that has only one reading."""

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NoReturn

from glmstream.assembly.scanner import depth_of
from glmstream.core import canonical, excerpt

Arguments = dict[str, Any]

JSON_SPACE = " \t\r\n"
_MARKUP = re.compile(r"</?(?:arg_key|arg_value|tool_call)")
_SURROGATE_ESCAPE = re.compile(r"\\u[dD][89a-fA-F]")
_SPACE = re.compile(r"[ \t\r\n]*")
_STRING_OR_SPACE = re.compile(r'("(?:[^"\\]|\\.?)*+"?)|[ \t\r\n]+', re.DOTALL)
_ESCAPES = {code: json.dumps(chr(code))[1:-1] for code in range(0x20)}


class BadArguments(ValueError):
    """The text has no one reading as a JSON object. The message is shown to the model."""


def _object(pairs: list[tuple[str, Any]]) -> Arguments:
    result = dict(pairs)
    if len(result) != len(pairs):
        for key, value in pairs:
            if value is not result[key] and canonical(value) != canonical(result[key]):
                raise BadArguments(f"the key {excerpt(key, 40)!r} was given two values")
    if "<" in (keys := "".join(result)) and _MARKUP.search(keys):
        raise BadArguments("a key contains tool markup")
    return result


def _not_finite(_: str) -> NoReturn:
    raise BadArguments("a value is NaN or infinite")


def _finite(text: str) -> float:
    number = float(text)
    return number if math.isfinite(number) else _not_finite(text)


def _decoder(*, strict: bool) -> json.JSONDecoder:
    # Not orjson: it rounds integers past 64 bits, and keeps the last of two equal keys.
    return json.JSONDecoder(
        object_pairs_hook=_object, parse_float=_finite, parse_constant=_not_finite, strict=strict
    )


_STRICT, _ALLOW_CONTROLS = _decoder(strict=True), _decoder(strict=False)


def _values(text: str, decoder: json.JSONDecoder) -> list[tuple[Any, str]]:
    """The JSON values that stand one after another in `text`, each with its own text."""
    values, end = [], 0
    try:
        while (start := _SPACE.match(text, end).end()) < len(text):  # type: ignore[union-attr]
            value, end = decoder.raw_decode(text, start)
            values.append((value, text[start:end]))
        _check_pairs(text, values)
    except BadArguments:
        raise
    except UnicodeEncodeError:
        raise BadArguments("a string holds half a surrogate pair") from None
    except ValueError as error:
        problem = "cut off" if _is_cut(error) else f"not valid JSON ({error})"
        raise BadArguments(f"the arguments are {problem}") from error
    return values


def _check_pairs(text: str, parsed: Any) -> None:
    """Raise `UnicodeEncodeError` if `text` spelt half a surrogate pair."""
    if "\\u" in text and _SURROGATE_ESCAPE.search(text):
        json.dumps(parsed, ensure_ascii=False).encode()


def _is_cut(error: BaseException | None) -> bool:
    """Whether the parser ran out of text, as opposed to meeting something wrong."""
    return isinstance(error, json.JSONDecodeError) and (
        error.pos >= len(error.doc) or error.msg.startswith("Unterminated string")
    )


def parse(text: str) -> Arguments | None:
    """The object that `text` is, if it is exactly one and valid."""
    text = text.strip(JSON_SPACE)
    try:
        value, end = _STRICT.raw_decode(text)
        _check_pairs(text, value)
    except (ValueError, RecursionError):
        return None
    return value if end == len(text) and isinstance(value, dict) else None


def recover(fragments: Sequence[str], max_depth: int) -> tuple[Arguments, str, str]:
    """The one reading of fragments that are no valid object, its JSON, and how it was found.

    Past `max_depth` this raises `RecursionError`, as the parser does past Python's own limit.
    """
    try:
        arguments, text, how = _recover_joined("".join(fragments))
    except BadArguments as error:
        # `{"a":` then `{"a":1}` may be a restatement, or a nested object that lost its brace.
        restated = None if _is_cut(error.__cause__) else _restatement(fragments)
        if restated is None:
            raise
        (arguments, text), how = restated, "the last fragment restated the others"
    if depth_of(text) > max_depth:
        raise RecursionError("the arguments nest too deeply")
    return arguments, text, how


def _recover_joined(text: str) -> tuple[Arguments, str, str]:
    values = _values(text, _ALLOW_CONTROLS)
    how = "a string held raw control characters"
    if len(values) == 1 and isinstance(values[0][0], str):
        values, how = _values(values[0][0], _ALLOW_CONTROLS), "the object came inside a JSON string"
    if not values or not all(isinstance(value, dict) for value, _ in values):
        raise BadArguments("the arguments are not a JSON object")
    if len(values) > 1:
        how = (
            "the object came more than once" if values[0][0] else "`{}` came before the real object"
        )
    first = next((at for at, (value, _) in enumerate(values) if value), 0)
    if len({canonical(value) for value, _ in values[first:]}) > 1:
        raise BadArguments("the arguments are several different objects in a row")
    # Its own text, since parsing rounds a decimal. Only the control characters are respelt.
    arguments, text = values[first]
    return arguments, _STRING_OR_SPACE.sub(lambda s: (s[1] or "").translate(_ESCAPES), text), how


def _restatement(fragments: Sequence[str]) -> tuple[Arguments, str] | None:
    """The last fragment's object and text, if all before it is a start of that same object."""
    *earlier, last = fragments
    while earlier and not last.strip(JSON_SPACE):
        last = earlier.pop()
    arguments = parse(last)
    if not arguments:
        return None
    if all(last.startswith(fragment) for fragment in earlier):
        return arguments, _compact(last)
    # A server that restates has often parsed and rewritten the text.
    spellings = (last, json.dumps(arguments), json.dumps(arguments, ensure_ascii=False))
    before = _compact("".join(earlier))
    is_start = any(_compact(text).startswith(before) for text in spellings)
    return (arguments, _compact(last)) if is_start else None


def _compact(text: str) -> str:
    return _STRING_OR_SPACE.sub(r"\1", text)
