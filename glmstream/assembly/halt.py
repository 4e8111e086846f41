"""How any part of assembly ends the turn."""

from glmstream.core import Failure, Limits, interruption, limit_failure


class Halt(Exception):
    """Nothing more can be read. `Assembler.feed` catches this; users never see it."""

    def __init__(self, failure: Failure) -> None:
        self.failure = failure


def unreadable(why: str) -> Halt:
    """Skipping a chunk could join two generations, so one we cannot read ends the turn."""
    return Halt(interruption(f"A chunk was unreadable: {why}."))


def past(limits: Limits, name: str) -> Halt:
    """The turn has passed the limit called `name`."""
    return Halt(limit_failure(name, getattr(limits, name)))
