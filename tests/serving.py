"""A real server, and a reader's hands on a real browser."""

import io
import re
import shutil
import subprocess
import time
from urllib.parse import urlsplit
from uuid import uuid4

import httpx
import numpy as np
from making import command
from PIL import Image

PASSWORD = "haematoxylin & eosin"


class Client(httpx.Client):
    def __init__(self, address, **options):
        super().__init__(base_url=address, timeout=120, trust_env=False, **options)

    def ask(self, path, **body):
        answer = self.post(f"api/{path}", json=body)
        assert answer.is_success, answer.text
        return answer.json()

    def state(self, until=lambda state: True, seconds=120):
        state, deadline = self.get("api/state").json(), time.monotonic() + seconds
        while not until(state):
            assert time.monotonic() < deadline, state
            state = self.get("api/state", params={"since": state["version"]}).json()
        return state

    def edit(self, kind, slide=None, **fields):
        on = {"slide": slide["id"], "scan": slide["scan"]} if slide else {}
        return self.post("api/edits", json={"kind": kind, "id": uuid4().hex} | on | fields)

    def upload(self, files, **details):
        """Sends what the server lacks of these paths, by name, and gives the upload's id."""
        offered = [{"path": name, "size": path.stat().st_size} for name, path in files.items()]
        upload = self.ask("uploads", files=offered, **details)
        for index, path in enumerate(files.values()):
            with path.open("rb") as file:
                file.seek(upload["received"][index])
                while part := file.read(4_000_000):
                    url = f"api/uploads/{upload['id']}/{index}?offset={file.tell() - len(part)}"
                    assert self.put(url, content=part).json() == file.tell()
        return upload["id"]


class Server:
    def __init__(self, folder, *options):
        self.folder, self.options = folder, options
        self.start()

    def start(self):
        arguments = command("serve", self.folder, "--no-browser", *self.options)
        self.process = subprocess.Popen(arguments, stdout=subprocess.PIPE, encoding="utf-8")
        self.link = re.search(r"http\S+", self.process.stdout.readline())[0]
        address = urlsplit(self.link)
        self.origin, self.port = f"{address.scheme}://{address.netloc}", address.port
        self.token = address.query.removeprefix("token=")
        self.client = Client(self.origin, headers={"Authorization": f"Bearer {self.token}".strip()})

    def join(self, link, **options):
        """A client that has taken up an invitation."""
        address, token = link.split("#invitation=")
        client = Client(address, **options)
        client.ask("password", token=token, password=PASSWORD)
        return client

    def kill(self):
        self.client.close()
        with self.process:
            self.process.kill()

    def state(self, until=lambda state: True):
        return self.client.state(until)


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

    def screen(self):
        picture = self.page.locator(".viewer").screenshot(scale="css")
        return np.asarray(Image.open(io.BytesIO(picture)).convert("RGB")).astype(int)

    def saved(self):
        self.page.get_by_text("All saved").wait_for()
