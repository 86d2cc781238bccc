import os

import pytest
from playwright.sync_api import Error, sync_playwright
from serving import Reader, Server, launch_chromium


@pytest.fixture
def serve():
    servers = []
    yield lambda *arguments: servers.append(Server(*arguments)) or servers[-1]
    for server in servers:
        server.kill()


@pytest.fixture
def server(serve, project):
    return serve(project.folder)


@pytest.fixture
def shared(serve, trained):
    """A shared server. `owner` is signed in, and `invite` gives a client for someone else."""
    server = serve(trained.folder, "--owner", "Owner")
    server.owner = server.join(server.link)
    server.invite = lambda name, **how: server.join(
        server.owner.ask("people/invite", name=name, **how)
    )
    return server


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        try:
            launched = launch_chromium(playwright)
        except Error:
            if os.environ.get("CI"):
                raise
            pytest.skip("Chromium is not installed; `playwright install chromium` fetches it")
        yield launched


@pytest.fixture
def sit(browser):
    """Opens a tab on a server. Tabs share one browser profile, unless given a link of their own."""
    readers, addresses, contexts = [], [], []

    def open_tab(server, link=None, **options):
        if link or not contexts:
            contexts.append(browser.new_context(viewport={"width": 1280, "height": 720}, **options))
            contexts[-1].on("request", lambda request: addresses.append(request.url))
        readers.append(Reader(contexts[-1].new_page(), link or server.link))
        return readers[-1]

    yield open_tab
    for context in contexts:
        context.close()
    assert [error for reader in readers for error in reader.errors] == []
    assert [url for url in addresses if not url.startswith(("http://127.0.0.1:", "data:"))] == []
