import pytest

from glmstream.web.page import markdown

LINK = '<a href="https://a.example/x" target="_blank" rel="noreferrer">'


def blocks(text):
    return markdown.render([text])[0]


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<script>x</script>", "&lt;script&gt;x&lt;/script&gt;"),
        ("[a](JavaScript:x) [b](data:image/png,x) [c](/api) [d](//a.example)", None),
        ("[r]: x", None),
        ("<vbscript:x>", "&lt;vbscript:x&gt;"),
        ("![<i>](https://a.example/x)", f"{LINK}&lt;i&gt;</a>"),
        ("See https://a.example/x, notes.md", f"See {LINK}https://a.example/x</a>, notes.md"),
        (
            "**注意：**你好，**<b>。**了",
            "<strong>注意：</strong>你好，<strong>&lt;b&gt;。</strong>了",
        ),
        ("2 ** 3 和 4 ** 5", None),
        ("`**注意：**你`", "<code>**注意：**你</code>"),
    ],
)
def test_a_paragraph(text, html):
    assert blocks(text) == [{"line": 0, "html": f"<p>{html or text}</p>\n"}]


def test_blocks_know_their_lines_whatever_the_line_ends():
    assert [block["line"] for block in blocks("a\r\n\r\n- b\r- c\n\n# d")] == [0, 2, 5]


@pytest.mark.parametrize("language", ["py", "html", 'x"><b>', ""])
def test_code_is_escaped_coloured_or_not(language):
    (block,) = blocks(f"```{language}\nif a: '<b>'\n```")
    assert "<b>" not in block["html"]
    assert ('<span class="k">if' in block["html"]) == (language == "py")


WIDE_TABLE = "|a" * 250 + "\n" + "|-" * 250 + "\n" + "|\n" * 250 + "\n"


@pytest.mark.parametrize("text", ["[" * 10**6, WIDE_TABLE * 50], ids=["inline", "block"])
def test_a_text_that_would_take_long_is_given_up_on_and_spares_the_others(monkeypatch, text):
    monkeypatch.setattr(markdown, "_CPU_SECONDS", 0.2)
    assert markdown.render([text, "a"]) == [None, [{"line": 0, "html": "<p>a</p>\n"}]]
