"""Events to JSON and back."""

from functools import cache
from typing import TYPE_CHECKING, Annotated, Any

from glmstream.core.events import Event
from glmstream.core.jsontext import dumps

if TYPE_CHECKING:
    from pydantic import TypeAdapter


@cache
def _adapter() -> "TypeAdapter[Event]":
    from pydantic import ConfigDict, Field, TypeAdapter

    # Every field is always written, so the schema should not call `type` optional.
    config = ConfigDict(json_schema_serialization_defaults_required=True)
    return TypeAdapter(Annotated[Event, Field(discriminator="type")], config=config)


def event_to_json(event: Event) -> str:
    """An event as one line of JSON."""
    return dumps(event).decode()


def event_from_json(text: str | bytes) -> Event:
    """The event that `event_to_json` wrote. Raises `ValueError` for anything else."""
    return _adapter().validate_json(text)


def event_schema() -> dict[str, Any]:
    """The JSON Schema of all events."""
    return _adapter().json_schema(mode="serialization")
