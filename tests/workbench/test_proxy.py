"""The nginx recipe in the docs, as it is written there."""

import os
import re
import shutil
import socket
import ssl
import subprocess
import time
from pathlib import Path

import httpx
import pytest
from serving import PASSWORD, Client

RECIPE = re.search(
    r"```nginx\n(.*?)```", (Path(__file__).parents[2] / "docs/sharing.md").read_text("utf-8"), re.S
)[1]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(params=["/", "/study/"])
def proxied(request, serve, project, tmp_path):
    if not (nginx := shutil.which("nginx", path=f"{os.environ['PATH']}:/usr/sbin")):
        assert not os.environ.get("CI")
        pytest.skip("nginx is not installed")
    outer, inner = free_port(), free_port()
    certificate = (
        "req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout slides.key -out slides.crt"
    )
    subprocess.run(["openssl", *certificate.split()], cwd=tmp_path, check=True, capture_output=True)
    recipe = RECIPE.replace("443", f"127.0.0.1:{outer}").replace(":8600", f":{inner}")
    recipe = recipe.replace("/etc/ssl", str(tmp_path)).replace("slides.example.org", "localhost")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    own = "access_log access.log; " + "".join(f"{kind}_temp_path {kind};" for kind in kinds)
    (tmp_path / "nginx.conf").write_text(
        "daemon off; master_process off; pid nginx.pid; events {}"
        f"http {{ {own} {recipe.replace('location /', f'location {request.param}')} }}"
    )
    url = f"https://localhost:{outer}{request.param}"
    server = serve(project.folder, "--owner", "Owner", "--port", inner, "--url", url.rstrip("/"))
    server.url, server.trust = url, ssl.create_default_context(cafile=tmp_path / "slides.crt")
    with subprocess.Popen([nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]) as process:
        while process.poll() is None and not (tmp_path / "nginx.pid").exists():
            time.sleep(0.05)
        yield server
        process.kill()


def test_the_workbench_works_behind_nginx(proxied, browser, study, tmp_path):
    with browser.new_context(ignore_https_errors=True) as context:
        page = context.new_page()
        page.goto(proxied.link)
        for field in ("Password", "Once more"):
            page.get_by_label(field).fill(PASSWORD)
        page.get_by_role("button", name="Join").click()
        page.locator("button.reason").wait_for(timeout=60_000)
        page.keyboard.press("r")
        page.get_by_text("0.1 mm²").wait_for()
        (cookie,) = context.cookies()
        assert (cookie["secure"], cookie["httpOnly"], cookie["sameSite"]) == (True, True, "Lax")

    def client(address="127.0.0.1"):
        transport = httpx.HTTPTransport(verify=proxied.trust, local_address=address)
        return Client(proxied.url, transport=transport)

    # Each address has its own count of failures, which a header of its own does not change.
    guesser, owner = client("127.0.0.2"), client()
    wrong = {"name": "Owner", "password": "wrong"}
    answers = [
        guesser.post("api/session", json=wrong, headers={"X-Forwarded-For": f"127.0.1.{n}"})
        for n in range(6)
    ]
    assert [answer.status_code for answer in answers] == [400] * 5 + [429]
    owner.ask("session", name="Owner", password=PASSWORD)
    assert owner.ask("people/invite", name="Reader").startswith(f"{proxied.url}#invitation=")
    (file := tmp_path / "new.tiff").write_bytes(
        (study / "slides/a.tiff").read_bytes() + bytes(5_000_000)
    )
    owner.upload({file.name: file})
    assert owner.state(lambda state: len(state["slides"]) == 5)
    assert proxied.link.split("=")[1] not in (tmp_path / "access.log").read_text()
