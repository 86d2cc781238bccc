"""A real server, and a reader's hands on a real browser."""

import re
import shutil
import subprocess
import time
from urllib.parse import urlsplit

import httpx
from making import command


class Server:
    def __init__(self, folder):
        self.folder = folder
        self.start()

    def start(self):
        arguments = command("serve", self.folder, "--no-browser")
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, encoding="utf-8")
        self.link = re.search(r"http\S+", self.process.stdout.readline())[0]
        self.origin, self.token = self.link.split("/?token=")
        self.port = urlsplit(self.link).port
        headers = {"Authorization": f"Bearer {self.token}"}
        self.client = httpx.Client(
            base_url=self.origin, headers=headers, timeout=120, trust_env=False
        )

    def kill(self):
        self.client.close()
        with self.process:
            self.process.kill()

    def state(self, until=lambda state: True, seconds=120):
        state, deadline = self.client.get("/api/state").json(), time.monotonic() + seconds
        while not until(state):
            assert time.monotonic() < deadline, state
            state = self.client.get("/api/state", params={"since": state["version"]}).json()
        return state


def launch_chromium(playwright):
    """The system's, or else the one that `playwright install chromium` fetches."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    quiet = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
    return playwright.chromium.launch(executable_path=path, args=quiet)


class Reader:
    def __init__(self, page, link):
        self.page, self.errors = page, []
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("dialog", lambda dialog: dialog.accept())
        page.goto(link)

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def click(self, name):
        self.page.get_by_role("button", name=name).first.click()

    def at(self, right, down):
        """The screen position this far from the viewer's centre."""
        frame = self.page.locator(".viewer").bounding_box()
        return frame["x"] + frame["width"] / 2 + right, frame["y"] + frame["height"] / 2 + down

    def drag(self, *offsets, button="left"):
        mouse = self.page.mouse
        mouse.move(*self.at(*offsets[0]))
        mouse.down(button=button)
        for offset in offsets[1:]:
            mouse.move(*self.at(*offset), steps=4)
        mouse.up(button=button)

    def drawn(self):
        """Waits for every tile in view, and gives the model whose map is on screen."""
        return self.page.locator('.viewer[data-drawn]:not([data-drawn=""])').get_attribute(
            "data-drawn"
        )

    def new_map(self, old):
        others = "".join(f':not([data-drawn="{each}"])' for each in ("", "no map", old))
        return self.page.locator(f".viewer[data-drawn]{others}").get_attribute("data-drawn")

    def saved(self):
        self.page.get_by_text("All saved").wait_for()
