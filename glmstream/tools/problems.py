"""What is wrong with arguments that were refused, in words that the model can act on."""

from collections.abc import Iterator
from typing import Any

from glmstream.core import dumps, excerpt
from glmstream.tools.shapes import KINDS, Shape, closest, members, shapes_at

Path = tuple[str | int, ...]
MAX_PROBLEMS = 5


def problems(value: Any, shapes: list[Shape], path: Path = ()) -> Iterator[str]:
    """Each mismatch with the branch that `value` was most likely meant for."""
    fitting = closest(value, shapes)
    if not isinstance(value, (dict, list)) and any(shape.accepts(value) for shape in shapes):
        return
    if all(shape.listed for shape in shapes):
        allowed = [each for shape in shapes for each in shape.listed or ()]
        yield problem(path, f"must be one of {dumps(allowed).decode()}")
    elif not fitting:
        wanted = " or ".join(sorted({kind for shape in shapes for kind in shape.kinds}))
        yield problem(path, f"must be {wanted}, not {KINDS.get(type(value), 'this')}")
    else:
        for error in fitting[0].own_errors(value):
            if len(message := error.message) > 200:  # It quotes the value, which may be a file.
                keyword = str(error.schema_path[-1])
                message = f"fails {keyword}: {fitting[0].schema.get(keyword)}"
            yield problem((*path, *error.instance_path), message)
        for key, member in members(value):
            # A tag that fits no branch should be told every tag that there is.
            everyones = shapes_at(fitting, key)
            is_tag = all(each.listed for each in everyones)
            if allowed_here := everyones if is_tag else fitting[0].at(key):
                yield from problems(member, allowed_here, (*path, key))


def problem(path: Path, message: str) -> str:
    """What is wrong and where, for the model."""
    steps = "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return f"${excerpt(steps, 200)}: {excerpt(message)}"
