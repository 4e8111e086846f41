"""What `import glmstream` offers, and what it costs."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import glmstream


@pytest.mark.parametrize("name", glmstream.__all__)
def test_an_export_resolves_and_is_documented(name):
    value = getattr(glmstream, name)
    assert name in dir(glmstream)
    if inspect.isclass(value) or inspect.isfunction(value):
        assert value.__doc__
        assert not value.__doc__.startswith(f"{name}(")  # What `dataclass` makes up.


def test_an_unknown_name_is_an_attribute_error():
    assert not hasattr(glmstream, "Asembler")


def test_the_assembler_alone_loads_neither_httpx_nor_pydantic():
    program = """
import sys
from glmstream import Assembler

assembler = Assembler()
assembler.feed('{"choices": [{"delta": {"content": "hi"}, "finish_reason": "stop"}]}')
assert assembler.finish()[-1].turn.content == "hi"
print(*sys.modules)
"""
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "glmstream.assembly" in loaded
    assert not {"httpx", "pydantic", "pydantic_core"} & set(loaded)


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['starlette'] = None; import glmstream.web"
    ran = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "needs the extra `web`" in ran.stderr


@pytest.mark.parametrize("keyword", inspect.signature(glmstream.AsyncClient).parameters)
def test_a_client_keyword_on_an_agent_is_pointed_to_the_client(keyword):
    with pytest.raises(TypeError, match=rf"AsyncClient\({keyword}="):
        glmstream.Agent("glm", **{keyword: None})


def test_a_layer_is_imported_through_its_init():
    root = Path(glmstream.__file__).parent
    reaching = [
        (str(file.relative_to(root)), node.module)
        for file in root.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("glmstream.")
        if node.module.count(".") > 1
        and node.module.split(".")[1] != file.relative_to(root).parts[0]
    ]
    assert reaching == []
