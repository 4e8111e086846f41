"""The real npm clients drive the app with the manual's recipes; the scenes are in `clients/`."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import pytest

from conftest import NPM_CLIENTS, node_with_clients, program
from glmstream.testing import serve
from glmstream.web import SQLiteStore
from tests.test_docs import ROOT, blocks
from tests.web.backend import Backend
from tests.web.conftest import free_port


def play(scenes, packages, folder, **environment):
    node = node_with_clients(packages)
    (folder / "node_modules").symlink_to(packages / "node_modules")
    for source in NPM_CLIENTS.glob("*.mjs"):
        shutil.copy(source, folder)
    use_chat, assistant_ui, ag_ui = blocks(ROOT / "docs/frontends.md", "js")
    recipes = {"usechat": use_chat, "assistant-ui": use_chat + assistant_ui, "ag-ui": ag_ui}
    for name, code in recipes.items():
        (folder / f"{name}.mjs").write_text(code, "utf-8")
    ran = subprocess.run(
        [node, "--test", "--test-reporter=tap", f"{scenes}.test.mjs"],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert "# pass 0" not in ran.stdout


@pytest.mark.parametrize(
    ("scenes", "packages"),
    [("ai-sdk", ""), ("ai-sdk", "oldest"), ("assistant-ui", ""), ("ag-ui", "")],
)
def test_real_client(scenes, packages, tmp_path):
    with serve(Backend(tmp_path, SQLiteStore(tmp_path / "chats.db")).app) as url:
        play(scenes, NPM_CLIENTS / packages, tmp_path, BACKEND=url)


def test_behind_nginx_a_killed_worker_is_an_error(tmp_path):
    nginx, config = program("nginx", "/usr/sbin/nginx"), (ROOT / "examples/nginx.conf").read_text()
    with ExitStack() as stack:

        def start(*command, **options):
            process = stack.enter_context(subprocess.Popen(command, cwd=ROOT, **options))
            stack.callback(process.terminate)
            return process

        workers = []
        for port, role in [(":8001", ""), (":8002", " backup")]:  # So the first gets both runs.
            with socket.create_server(("127.0.0.1", 0)) as listener:
                arguments = tmp_path, tmp_path / "chats.db", str(descriptor := listener.fileno())
                module = sys.executable, "-m", "tests.web.backend"
                workers.append(start(*module, *arguments, pass_fds=[descriptor]))
                config = config.replace(port, f":{listener.getsockname()[1]}{role}")

        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        paths = "".join(f"{kind}_temp_path {kind};" for kind in kinds)
        address = f"127.0.0.1:{free_port()}"
        config = config.replace("listen 80;", f"listen {address};")
        (tmp_path / "conf").write_text(config.replace("http {", f"http {{access_log off; {paths}"))
        alone = "daemon off; master_process off; pid pid;"
        proxy = start(nginx, "-p", tmp_path, "-c", "conf", "-e", "stderr", "-g", alone)
        while proxy.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.02)
        worker = str(workers[0].pid)
        play("nginx", NPM_CLIENTS, tmp_path, BACKEND=f"http://{address}", WORKER=worker)
