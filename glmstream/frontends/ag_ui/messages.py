"""The messages that restore a page: those that its client would have built live."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict

from glmstream.core import Attachment
from glmstream.frontends.ag_ui.stream import Encoder
from glmstream.frontends.encoder import ErrorText, masked
from glmstream.frontends.rounds import Round, replay
from glmstream.frontends.translator import Chunk


class _Rebuilder(Encoder):
    def _snapshot(self, disarming: Sequence[str] = ()) -> None:
        """Nobody is listening, and one for each call would take quadratic time."""


def to_messages(rounds: Iterable[Round], error_text: ErrorText = masked) -> list[Chunk]:
    """A stored conversation as an agent's `initialMessages`.

    The last message of each reply has its outcome, usage and error as `metadata`.
    """
    messages: list[Chunk] = []
    for each in rounds:
        text = [{"type": "text", "text": each.text}] if each.text else []
        content = [*text, *map(_file_part, each.files)] if each.files else each.text
        messages.append({"id": each.message.id, "role": "user", "content": content})
        encoder = _Rebuilder("", "", [], prefix=each.reply_id)
        encoder.translate(replay(each.reply))
        if (end := each.end) and end.shown:
            encoder.translate([each.ending()])
        messages += encoder.messages
        if end:
            error = {"error": error_text(end.error)} if end.error else {}
            messages[-1]["metadata"] = {
                "outcome": end.outcome,
                "usage": asdict(each.usage),
                **error,
            }
    return messages


def _file_part(file: Attachment) -> Chunk:
    family = file.media_type.partition("/")[0]
    header, _, data = file.url.partition(",")
    inline = header.startswith("data:") and header.endswith(";base64")
    source = {"type": "data", "value": data} if inline else {"type": "url", "value": file.url}
    return {
        "type": family if family in ("image", "audio", "video") else "document",
        "source": source | {"mimeType": file.media_type},
        **({"metadata": {"filename": file.name}} if file.name else {}),
    }
