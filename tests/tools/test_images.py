"""However a tool returns an image, the model does not get it as base64 text."""

import base64
import json

import pytest

from glmstream import ToolError, ToolReturn
from glmstream.tools import result_of

BODY = bytes(range(256)) * 8
PNG = b"\x89PNG\r\n\x1a\n" + BODY
BARE = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{BARE}"
ICON = "data:image/png;base64,eA=="


@pytest.mark.parametrize(
    ("value", "content"),
    [
        (URL, "[image 1]"),
        (BARE, "[image 1]"),
        (PNG, '"[image 1]"'),
        (base64.b64encode(PNG), '"[image 1]"'),
        (base64.encodebytes(PNG).decode(), "[image 1]\n"),
        ({"shot": base64.encodebytes(PNG).decode()}, '{"shot":"[image 1]\\n"}'),
        ({"shot": URL, "again": [bytearray(PNG)]}, '{"shot":"[image 1]","again":["[image 1]"]}'),
        (f"Sales: ![chart]({URL}) rose.", "Sales: ![chart]([image 1]) rose."),
        ([f"Taken:\n{BARE}"], '["Taken:\\n[image 1]"]'),
        (ToolReturn("Taken.", images=[PNG]), "Taken."),
        (ToolReturn(URL, images=[URL]), "[image 1]"),
    ],
    ids=range(11),
)
def test_an_image_goes_as_an_image(value, content):
    result = result_of("c0", "shoot", value, 100)
    assert (result.content, result.images) == (content, (URL,))


@pytest.mark.parametrize(
    ("head", "kind"),
    [(b"\xff\xd8\xff", "jpeg"), (b"GIF89a", "gif"), (b"RIFF\x10\x08\0\0WEBP", "webp")],
)
def test_an_image_is_known_by_its_first_bytes(head, kind):
    [url] = result_of("c0", "shoot", head + BODY).images
    assert url == f"data:image/{kind};base64,{base64.b64encode(head + BODY).decode()}"


@pytest.mark.parametrize(
    "text",
    [
        f'<img src="{ICON}">',
        "/9j/notes",
        base64.b64encode(b"RIFF\x10\x08\0\0WAVE" + BODY).decode(),
        f"AAAA{BARE}",
    ],
    ids=["icon in a file", "path", "sound", "within other data"],
)
def test_other_text_stays_as_it_is(text):
    result = result_of("c0", "read", text, 10_000)
    assert (result.content, result.images) == (text, ())


def test_images_that_cannot_go_are_named():
    many = result_of("c0", "list", [f"data:image/png;base64,AAA{n}" for n in "abcdefghijk"])
    assert (len(many.images), json.loads(many.content)[-1]) == (10, "[image/png left out]")
    assert result_of("c0", "t", "data:image/tiff;base64,AAAA").content == "[image/tiff left out]"
    failed = result_of("c0", "t", ToolError(f"Stuck at {URL}"))
    assert json.loads(failed.content)["error"] == "Stuck at [image/png left out]"
