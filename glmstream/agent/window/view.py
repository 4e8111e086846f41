"""The part of a transcript that a request carries."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace

from glmstream.core import (
    CutEntry,
    EndEntry,
    Entry,
    Message,
    MessageEntry,
    NoteEntry,
    ResultEntry,
    Transcript,
    TurnEntry,
    is_from_user,
    opens_reply,
    parts_of,
    settled,
    shortened,
    to_messages,
    user_message,
)

CLEARED = "[This old result was cleared to save room. Call the tool again if you need it.]"
_REFUSED = "[The call succeeded, but the provider refused its result.]"
_NO_IMAGE = "[An image was left out: the provider refused it.]"
_NO_ROOM = "[Images were left out to save room. Ask for fewer at once.]"
_SHORTEST_CLIP = 200
_SUMMARY = "[A summary of the conversation before this point]\n"
_RECORD = "[Earlier steps were left out to save room. These writes were made in them.]\n"


@dataclass(frozen=True, slots=True)
class View:
    """A transcript seen through a cut. Equal cuts give equal bytes, which the provider caches."""

    transcript: Transcript
    cut: CutEntry
    reads: Container[str]
    """The names of the read-only tools, for results that came as plain dicts."""

    @property
    def start(self) -> int:
        """The position of the first live entry."""
        return self.transcript.position(self.cut.start or "") or 0

    def head(self) -> list[Entry]:
        """What is sent of all that lies before the start."""
        transcript, cut, start = self.transcript, self.cut, self.start
        pinned = [at for each in cut.pinned if (at := transcript.position(each)) is not None]
        return [
            *(transcript.between(at, at + 1)[0] for at in transcript.app_messages if at < start),
            *([NoteEntry(_SUMMARY + cut.summary)] if cut.summary else ()),
            *(transcript.between(at, at + 1)[0] for at in pinned),
            *([NoteEntry(_RECORD + "\n".join(cut.record))] if cut.record else ()),
        ]

    def live(self) -> list[Entry]:
        """The entries from the start on, as they are sent."""
        entries = settled(self.transcript.between(self.start))
        if refused := _refused(entries):
            entries = list(_without(refused, entries))
        cut = self.cut
        is_old = bool(cut.cleared) and any(entry.id == cut.cleared for entry in entries)
        for at, entry in enumerate(entries) if is_old or cut.clipped else ():
            if isinstance(entry, ResultEntry):
                if is_old and self.can_clear(entry):
                    entries[at] = _saying(entry, CLEARED)
                elif entry.id in cut.clipped:
                    entries[at] = _clipped(entry, cut.clipped[entry.id])
            is_old = is_old and entry.id != cut.cleared
        return entries

    def is_write(self, result: ResultEntry) -> bool:
        """Whether this is the result of a write that started."""
        return result.may_have_written(is_read=result.name in self.reads)

    def can_clear(self, result: ResultEntry) -> bool:
        """Whether this is a read's result, and longer than what would stand for it."""
        is_read = result.name in self.reads if result.is_write is None else not result.is_write
        return is_read and bool(result.images or len(result.content) > len(CLEARED))

    def messages(self) -> list[Message]:
        """What is sent. The dicts may be the transcript's own."""
        entries = [*self.head(), *self.live()]
        if (last := self.transcript.position(self.cut.images_refused or "")) is not None:
            # An answer that ignored the images of its own question would mislead.
            question = next(filter(opens_reply, reversed(entries)), None)
            for at, entry in enumerate(entries):
                if entry is not question and (self.transcript.position(entry.id) or 0) <= last:
                    entries[at] = _without_images(entry)
        return to_messages(entries)


def unanswered(transcript: Transcript) -> tuple[str, ...]:
    """The ids of the messages and results that no turn has followed yet."""
    ids = []
    for entry in transcript.backwards():
        if isinstance(entry, TurnEntry):
            break
        if is_from_user(entry) or (isinstance(entry, ResultEntry) and not entry.error_code):
            ids.append(entry.id)
    return tuple(ids)


def _refused(entries: list[Entry]) -> set[str]:
    """A refusal counts once the user has gone on. Until then, asking again may yet succeed."""
    refused: set[str] = set()
    suspects: tuple[str, ...] = ()
    for entry in entries:
        if isinstance(entry, EndEntry):
            suspects += entry.refused
        elif suspects and isinstance(entry, TurnEntry | MessageEntry):
            refused.update(suspects if isinstance(entry, MessageEntry) else ())
            suspects = ()
    return refused


def _without(refused: set[str], entries: list[Entry]) -> Iterator[Entry]:
    for entry in entries:
        if entry.id not in refused:
            yield entry
        elif isinstance(entry, ResultEntry):
            yield _saying(entry, _REFUSED)


def _saying(result: ResultEntry, content: str) -> ResultEntry:
    return replace(result, message=result.message | {"content": content}, images=())


def _clipped(result: ResultEntry, share: float) -> ResultEntry:
    text = shortened(result.content, max(int(len(result.content) * share), _SHORTEST_CLIP))
    images = result.images[: int(len(result.images) * share)]
    notice = "" if images == result.images else f"\n{_NO_ROOM}"
    return replace(_saying(result, text + notice), images=images)


def _without_images(entry: Entry) -> Entry:
    if isinstance(entry, ResultEntry) and entry.images:
        return _saying(entry, f"{entry.content}\n{_NO_IMAGE}")
    if is_from_user(entry):
        parts = parts_of(to_messages([entry])[0])
        if any("image_url" in part for part in parts):
            note = {"type": "text", "text": _NO_IMAGE}
            return MessageEntry(user_message([note if "image_url" in p else p for p in parts]))
    return entry
