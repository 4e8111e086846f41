"""One user's one chat: reading its tree, and adding to it.

Beside the head, the store has these parts, each written once or seldom:

    round/N          the `Node`
    round/N/I        a segment of its entries
    file/HASH        an attachment's data URL
    message/HASH, reply/HASH, request/HASH    the number of the round that has this id
"""

import hashlib
import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from urllib.parse import quote, unquote
from uuid import UUID

from glmstream.core import (
    Entry,
    MessageEntry,
    ResultEntry,
    digest,
    dumps,
    new_id,
    read_entries,
)
from glmstream.frontends import RequestError, Round
from glmstream.web.chats.stored import Head, Node
from glmstream.web.http import User
from glmstream.web.stores import Row, Store

_NODES_AT_ONCE = 256
_FILE = "file/"


def owner_key(user: User) -> str:
    """A user's name in the store."""
    return quote(str(user), safe="")


def key_of(user: User, chat_id: str) -> str:
    """The user is part of a chat's key, so another user's chat cannot even be named."""
    return f"{owner_key(user)}/{quote(chat_id, safe='')}"


class Chat:
    """A chat as it was read, with our changes, which `commit` stores if nobody else has acted."""

    def __init__(self, store: Store, key: str, head: Head, revision: str | None) -> None:
        self.key, self.head, self.revision = key, head, revision
        self._store = store
        self._nodes = {head.newest.number: head.newest}
        self._parts: dict[str, bytes] = {}
        """Those that are not stored yet."""

    @property
    def id(self) -> str:
        """The name that the browser gave it."""
        return unquote(self.key.partition("/")[2])

    @property
    def owner(self) -> User:
        """The user's id, as `identify` gave it."""
        text, kind = unquote(self.key.partition("/")[0]), self.head.owner_type
        return int(text) if kind == "int" else UUID(text) if kind == "UUID" else text

    @owner.setter
    def owner(self, user: User) -> None:
        kinds = (kind.__name__ for kind in (int, UUID) if isinstance(user, kind))
        self.head.owner_type = next(kinds, "str")

    @property
    def place(self) -> tuple[int, str]:
        """Where it stands in a list."""
        return round(self.head.updated_at * 1e6), self.key

    async def nodes(self, numbers: Collection[int]) -> list[Node]:
        """The rounds with these numbers."""
        names = [f"round/{number}" for number in numbers if number not in self._nodes]
        for node in map(Node.model_validate_json, await self._read(names)):
            node.children = [each for each in node.children if each <= self.head.newest.number]
            self._nodes[node.number] = node
        return [self._nodes[number] for number in numbers]

    async def node(self, number: int) -> Node:
        """The round with this number."""
        return (await self.nodes([number]))[0]

    async def path(self, number: int, limit: int | None = None, first: int = 1) -> list[Node]:
        """The last `limit` rounds that lead to this one, oldest first, and none before `first`."""
        path: list[Node] = []
        while number >= first and len(path) != limit:
            if number not in self._nodes:  # Its ancestors most likely have the numbers before it.
                wanted = min(_NODES_AT_ONCE, limit - len(path) + 1 if limit else _NODES_AT_ONCE)
                await self.nodes(range(max(first - 1, number - wanted + 1), number + 1))
            path.append(self._nodes[number])
            number = path[-1].parent
        return path[::-1]

    async def find(self, kind: str, name: str) -> Node | None:
        """The round with this message, reply or request id."""
        part = _index_name(kind, name)
        found = await self._store.parts(self.key, [part]) if self.revision else {}
        number = int(found.get(part, 0))
        return await self.node(number) if 0 < number <= self.head.newest.number else None

    async def find_message(self, message_id: str) -> Node | None:
        """Of the rounds with this message, the one on the current branch, or else the newest."""
        node = await self.find("message", message_id)
        if node and node.number != self.head.leaf:
            siblings = (await self.node(node.parent)).children
            if len(siblings) > 1:
                for current in await self.path(self.head.leaf, first=siblings[0]):
                    if current.message_id == message_id:
                        return current
        return node

    async def rounds(self, nodes: Sequence[Node]) -> list[Round]:
        """These rounds' contents. One that is running ends where its run's events begin."""
        head = self.head
        counts = [
            head.segments_before_run if head.running and node is head.newest else node.segments
            for node in nodes
        ]
        return await self._rounds(nodes, counts)

    async def newest_round(self) -> Round:
        """All that has been saved of the newest round."""
        return (await self._rounds([self.head.newest], [self.head.newest.segments]))[0]

    async def _rounds(self, nodes: Sequence[Node], counts: Sequence[int]) -> list[Round]:
        sizes = list(zip(nodes, counts, strict=True))
        names = [f"round/{node.number}/{at}" for node, count in sizes for at in range(count)]
        segments = iter(await self._read(names))
        contents = [
            read_entries([entry for _ in range(count) for entry in json.loads(next(segments))])
            for _, count in sizes
        ]
        messages = await self._with_files([entries[0] for entries in contents])
        return [
            Round(message, node.reply_id, entries[1:])
            for message, node, entries in zip(messages, nodes, contents, strict=True)
        ]

    async def _with_files(self, entries: Iterable[Entry]) -> list[MessageEntry]:
        messages = [entry for entry in entries if isinstance(entry, MessageEntry)]
        urls = {file.url for message in messages for file in message.attachments}
        names = [url for url in urls if url.startswith(_FILE)]
        data = dict(zip(names, map(bytes.decode, await self._read(names)), strict=True))
        return [_with_urls(message, data) for message in messages]

    async def _read(self, names: Sequence[str]) -> list[bytes]:
        stored = [name for name in names if name not in self._parts]
        parts = (await self._store.parts(self.key, stored) if stored else {}) | self._parts
        if not all(name in parts for name in stored):
            raise RequestError("The chat has been deleted.", 404)
        return [parts[name] for name in names]

    async def grow(
        self, parent: Node, message: MessageEntry, reply: Sequence[Entry], reply_id: str
    ) -> None:
        """Begin a round after `parent`, and make its branch the current one."""
        before = self.head.newest
        node = Node(
            number=before.number + 1,
            parent=parent.number,
            message_id=message.id,
            reply_id=reply_id,
            reach=parent.reach,
        )
        parent.children.append(node.number)
        for changed in (before, parent):
            self._parts[f"round/{changed.number}"] = changed.model_dump_json().encode()
        self.head.newest = self._nodes[node.number] = node
        self.head.leaf = node.number
        self.index("reply", reply_id)
        self.append([await self._without_files(message), *reply])

    async def _without_files(self, message: MessageEntry) -> MessageEntry:
        """An edit or a regenerate repeats a message, but its files are stored once."""
        urls = {file.url for file in message.attachments if file.url.startswith("data:")}
        names = {url: _FILE + hashlib.sha256(url.encode()).hexdigest() for url in urls}
        stored = await self._store.parts(self.key, list(names.values())) if names else {}
        for url, name in names.items():
            if name not in stored:
                self._add(name, url.encode())
        return _with_urls(message, names)

    def append(self, entries: Sequence[Entry]) -> None:
        """Add to the newest round."""
        if not entries:
            return
        node = self.head.newest
        self._add(f"round/{node.number}/{node.segments}", dumps(entries))
        node.segments += 1
        node.entries += len(entries)
        for entry in entries:
            if isinstance(entry, MessageEntry):
                self.index("message", entry.id)
            elif isinstance(entry, ResultEntry):
                node.has_writes |= entry.may_have_written()

    def index(self, kind: str, name: str) -> None:
        """Let `find` know the newest round by this id."""
        self._parts[_index_name(kind, name)] = b"%d" % self.head.newest.number

    def _add(self, name: str, data: bytes) -> None:
        self._parts[name] = data
        self.head.size += len(data)

    async def commit(self) -> bool:
        """Store the changes. After False or an exception, read the chat afresh."""
        waiting = any(each.needs == "approval" for each in self.head.pending)
        row = Row(self.key, new_id(), self.head.model_dump_json().encode(), self.place[0], waiting)
        if committed := await self._store.commit(row, self.revision, self._parts):
            self.revision, self._parts = row.revision, {}
        return committed


def _index_name(kind: str, name: str) -> str:
    """A browser chose the id, and a store must be able to take the name."""
    return f"{kind}/{digest(name)}"


def _with_urls(message: MessageEntry, urls: dict[str, str]) -> MessageEntry:
    if not message.attachments:
        return message
    files = (replace(file, url=urls.get(file.url, file.url)) for file in message.attachments)
    return replace(message, attachments=tuple(files))
