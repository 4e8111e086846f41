"""A stored chat, which is a tree of rounds, and every way in which it can change."""

from glmstream.web.chats.beginning import Opening, begin, checked_decisions, resolve
from glmstream.web.chats.changes import abandon, end, hand_over, record, rename, switch
from glmstream.web.chats.chat import Chat, key_of, owner_key
from glmstream.web.chats.formats import load_chat, read_chat
from glmstream.web.chats.stored import Head, Node, Verdict

__all__ = [
    "Chat",
    "Head",
    "Node",
    "Opening",
    "Verdict",
    "abandon",
    "begin",
    "checked_decisions",
    "end",
    "hand_over",
    "key_of",
    "load_chat",
    "owner_key",
    "read_chat",
    "record",
    "rename",
    "resolve",
    "switch",
]
