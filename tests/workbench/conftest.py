import os

import pytest
from playwright.sync_api import Error, sync_playwright
from serving import Reader, Server, launch_chromium


@pytest.fixture
def serve():
    servers = []
    yield lambda folder: servers.append(Server(folder)) or servers[-1]
    for server in servers:
        server.kill()


@pytest.fixture
def server(serve, project):
    return serve(project.folder)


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
    """Opens a tab on a server. A test's tabs share one browser profile."""
    readers, addresses, contexts = [], [], []

    def open_tab(server, **options):
        if not contexts:
            contexts.append(browser.new_context(viewport={"width": 1280, "height": 720}, **options))
            contexts[0].on("request", lambda request: addresses.append(request.url))
        readers.append(Reader(contexts[0].new_page(), server.link))
        return readers[-1]

    yield open_tab
    contexts[0].close()
    assert [error for reader in readers for error in reader.errors] == []
    assert [url for url in addresses if not url.startswith(("http://127.0.0.1:", "data:"))] == []
