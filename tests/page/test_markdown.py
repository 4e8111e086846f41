import pytest

from glmstream.web.page.markdown import blocks

LINK = '<a href="https://a.example/x" target="_blank" rel="noreferrer">'


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<script>x</script>", "&lt;script&gt;x&lt;/script&gt;"),
        ("[a](JavaScript:x) [b](data:image/png,x) [c](/api) [d](//a.example)", None),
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
