"""The model sums up what the window drops."""

import logging
from collections.abc import Awaitable, Callable

from glmstream.agent.state import Budget
from glmstream.agent.window.tokens import BYTES_PER_TOKEN
from glmstream.agent.window.trimming import KEPT_SHARE, SUMMARY_SHARE
from glmstream.agent.window.view import View
from glmstream.core import Message, Turn, Usage, parts_of, shortened, to_messages

Ask = Callable[[list[Message]], Awaitable[Turn]]
logger = logging.getLogger("glmstream")
_MAX_REQUESTS = 32
_SUM_UP = (
    "<conversation>\n{}\n</conversation>\n\n"
    "The conversation above is about to leave your context. Sum it up for your own later use, in "
    "at most {} words: the user's goals and wishes, facts and names, what was done, and what is "
    "still open. Write only the summary."
)
_SO_FAR = "[A summary of what came before]\n{}\n\n"


async def sum_up(
    before: View, after: View, room: int, ask: Ask, budget: Budget
) -> tuple[str, Usage]:
    """At most `room` tokens, or nothing: an error, or half an answer, is no summary.

    What one request cannot hold goes piece by piece, each behind the summary so far.
    """
    staying = {entry.id for entry in after.live()}
    going = [entry for entry in (*before.head(), *before.live()) if entry.id not in staying]
    text = "\n\n".join(map(_as_text, to_messages(going)))
    tokens = int(room / SUMMARY_SHARE * KEPT_SHARE)
    summary, usage = "", Usage()
    for requests_left in range(_MAX_REQUESTS, 0, -1):
        if budget.is_out_of_tokens or not room:
            break
        size = tokens * BYTES_PER_TOKEN
        if len(text) > size * requests_left:  # Give up the middle, and leave room for the mark.
            text = shortened(text, size * requests_left - size // 2)
        piece = (_SO_FAR.format(summary) if summary else "") + text[:size]
        request = _SUM_UP.format(piece, min(room // 2, 1000))
        turn = await ask([{"role": "user", "content": request}])
        usage += turn.usage
        if turn.outcome == "context_full":  # A fallback's context may be far smaller.
            tokens = min(tokens, len(text) // BYTES_PER_TOKEN) // 2
            room = min(room, tokens // 2)
        elif turn.outcome == "answer":
            summary, text = shortened(turn.content.strip(), room * BYTES_PER_TOKEN), text[size:]
            if not text:
                return summary, usage
        else:
            logger.warning("A summary ended as %s, and is unused", turn.outcome)
            break
    return "", usage


def _as_text(message: Message) -> str:
    said = [part.get("text", "[a file]") for part in parts_of(message)]
    calls = [call["function"] for call in message.get("tool_calls") or ()]
    said += [f"[calls {call['name']} with {call['arguments']}]" for call in calls]
    return f"{message['role']}: {' '.join(said)}"
