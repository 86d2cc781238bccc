"""Ten readers on a shared server at once, during an upload and retraining, and then a kill -9.

    python benchmarks/crowd.py [--readers 10] [--minutes 5]

It uses the 20 generated slides of gigapixel.py. A reader is a script that asks for what the page
would in a window of 1366 × 768: no tile twice, five at once, and the map again for each new model.
Every 1 to 3 s it draws a stroke, pans, zooms or takes its next region. Run nothing else meanwhile.
"""

import argparse
import json
import math
import random
import sqlite3
import subprocess
import sys
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from itertools import product
from pathlib import Path
from uuid import uuid4

from gigapixel import embedded_study, generated
from workbench import show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from making import command
from serving import Client, Server

VIEW = 1078, 722
UPLOAD_BYTES, UPLOAD_BYTES_A_SECOND = 3 * 10**9, 25e6
times: dict[str, list[float]] = defaultdict(list)
acknowledged: list[str] = []


class ScriptedReader:
    def __init__(self, client: Client, seed: int) -> None:
        self.port, self.random = client.base_url.port, random.Random(seed)
        cookie = "; ".join(f"{name}={value}" for name, value in client.cookies.items())
        self.headers = {"Cookie": cookie, "Content-Type": "application/json"}
        self.connections, self.fetching = threading.local(), ThreadPoolExecutor(5)
        self.state, self.seen = client.state(lambda s: s["queue"] and s["model"]), set()
        self.next_region()

    def ask(self, path: str, body: dict | None = None, kind: str = "") -> bytes:
        """By http.client, which leaves more of the two cores to the server than httpx does."""
        if not hasattr(self.connections, "own"):
            self.connections.own = HTTPConnection("127.0.0.1", self.port)
        started, method = time.perf_counter(), "POST" if body else "GET"
        self.connections.own.request(
            method, f"/api/{path}", body and json.dumps(body), self.headers
        )
        answer = self.connections.own.getresponse()
        content = answer.read()
        times[kind if answer.status == 200 else "refused"].append(time.perf_counter() - started)
        return content if answer.status == 200 else b""

    def follow(self) -> None:
        with suppress(OSError, HTTPException):
            while True:
                self.state = json.loads(self.ask(f"state?since={self.state['version']}"))
                self.look()

    def work(self) -> None:
        actions = [self.stroke] * 4 + [self.pan] * 3 + [self.zoom] * 2 + [self.next_region]
        with suppress(OSError, HTTPException):
            while True:
                time.sleep(self.random.uniform(1, 3))
                self.random.choice(actions)()
                self.look()

    def next_region(self) -> None:
        if self.state["queue"]:
            region = self.random.choice(self.state["queue"])
            box, self.slide, self.step = (
                region["box"],
                region["slide"],
                region["box"]["width"] / 448,
            )
            self.centre = [box["x"] + box["width"] / 2, box["y"] + box["height"] / 2]

    def pan(self) -> None:
        moved = (n + self.random.uniform(-300, 300) * self.step for n in self.centre)
        self.centre = [min(max(n, 5000), 45_000) for n in moved]

    def zoom(self) -> None:
        self.step = min(max(self.step * self.random.choice([0.5, 2, 4]), 0.7), 64)

    def stroke(self) -> None:
        points = [
            [n + self.random.uniform(-150, 150) * self.step for n in self.centre] for _ in "abc"
        ]
        edit = {"kind": "stroke", "id": uuid4().hex, "points": points, "radius": 12 * self.step}
        edit |= {
            "slide": self.slide,
            "scan": self.shown["scan"],
            "meaning": self.random.randint(2, 5),
        }
        if self.ask("edits", edit, "edit"):
            acknowledged.append(edit["id"])

    @property
    def shown(self) -> dict:
        return next(slide for slide in self.state["slides"] if slide["id"] == self.slide)

    def look(self) -> None:
        state, slide, level = self.state, self.shown, max(0, round(math.log2(self.step)))
        mapped = f"?model={state['model']}&v={state['model_position']}-{len(slide['hidden'])}"
        for layer, side, query in (
            ("image", 256, ""),
            ("map", 256 if level >= 3 else 512, mapped),
            ("labels", 512, f"?v={state['position']}"),
        ):
            spans = [
                range(
                    int(max(0, centre - size * self.step / 2)) // (side << level),
                    int(min(whole - 1, centre + size * self.step / 2)) // (side << level) + 1,
                )
                for centre, size, whole in zip(
                    self.centre, VIEW, (slide["width"], slide["height"]), strict=True
                )
            ]
            for x, y in product(*spans):
                path = f"slides/{slide['id']}/{slide['scan']}/{layer}/{side}/{level}/{x}/{y}{query}"
                if path not in self.seen:
                    self.seen.add(path)
                    self.fetching.submit(self.ask, path, None, layer)


def upload(client: Client, file: Path) -> None:
    started, put = time.perf_counter(), client.put

    def paced(url: str, content: bytes):
        sent = int(url.split("=")[1])
        time.sleep(max(0, started + sent / UPLOAD_BYTES_A_SECOND - time.perf_counter()))
        return put(url, content=content)

    client.put = paced
    client.upload({file.name: file})
    print(f"{UPLOAD_BYTES / 1e9:g} GB were uploaded in {time.perf_counter() - started:.0f} s")


def run(work: Path, count: int, minutes: float) -> None:
    project, file = embedded_study(work, 20), work / "upload.tiff"
    for _ in range(3):
        project.reveal(project.suggest(), work / "truth")
        project.train()
    with file.open("wb") as padded:  # Bytes past a TIFF's end change no pixel.
        padded.write(generated(work, 1).read_bytes())
        padded.seek(UPLOAD_BYTES - 16)
        padded.write(uuid4().bytes)
    server = Server(project.folder, "--owner", "Owner")
    try:
        owner = server.join(server.link)
        clients = [server.join(owner.ask("people/invite", name=f"R{n}")) for n in range(count)]
        readers = [ScriptedReader(client, seed) for seed, client in enumerate(clients)]
        for job in (job for reader in readers for job in (reader.follow, reader.work)):
            threading.Thread(target=job, daemon=True).start()
        threading.Thread(target=upload, args=[owner, file], daemon=True).start()
        end = time.perf_counter() + 60 * minutes
        while (left := end - time.perf_counter()) > 60:
            time.sleep(60)
            started = time.perf_counter()
            subprocess.run(command("train", project.folder), check=True, capture_output=True)
            times["train"].append(time.perf_counter() - started)
        time.sleep(max(0, left))
        state, edits = Client(server.origin, cookies=owner.cookies).state(), len(acknowledged)
        while len(acknowledged) == edits:  # So that the kill comes right after an answer.
            time.sleep(0.001)
    finally:
        server.kill()
    with closing(sqlite3.connect(project.folder / "histoloop.sqlite")) as database:
        saved = {id for (id,) in database.execute("SELECT edit FROM shapes")}
        (health,) = database.execute("PRAGMA integrity_check").fetchone()
    show("All tiles", [*times["image"], *times["map"], *times["labels"]])
    for kind in ("image", "map", "labels", "edit", "train"):
        if times[kind]:
            show(f"  {kind}", times[kind])
    print(f"Refused or failed: {len(times['refused'])}. Rounds closed: {state['round'] - 4}.")
    print(f"The upload: {state['uploads'][0]['state']}, embedding {state['embedding_progress']}")
    missing = len(set(acknowledged) - saved)
    print(f"After kill -9, {missing} of {len(acknowledged)} acknowledged edits are lost: {health}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--readers", type=int, default=10)
    parser.add_argument("--minutes", type=float, default=5)
    given = parser.parse_args()
    run(given.work.resolve(), given.readers, given.minutes)
