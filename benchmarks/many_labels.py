"""Seconds for each step with very many generated labels, on the slides of gigapixel.py.

    python benchmarks/many_labels.py [--polygons 100000] [--strokes 10000]

The polygons have 24 points and are strewn over one slide's tissue. The strokes come 20 to a
region of 640 µm; a tenth of them erase, and a twentieth are undone. Run nothing else meanwhile.
"""

import argparse
import sys
import time
from collections.abc import Callable, Iterator
from itertools import product
from pathlib import Path
from statistics import median

import cv2
import numpy as np
import shapely
from gigapixel import HEIGHT, WIDTH, command, embedded_study

from histoloop import Project
from histoloop.labels.classes import ERASED
from histoloop.labels.history import Edit, Kind, Source
from histoloop.labels.shapes import Shape
from histoloop.project.label_log import DEFAULT_READER, label_edit, new_id
from histoloop.project.workspace import Workspace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from serving import Server

SLIDE, REGION = "generated-01", 1280
Timings = Iterator[tuple[str, float]]


def tissue(work: Path) -> np.ndarray:
    """Level-0 points that are a region away from any glass, where a label would need embedding."""
    truth = cv2.imread(str(work / "truth" / f"{SLIDE}.png"), cv2.IMREAD_GRAYSCALE)
    step = WIDTH / truth.shape[1]
    square = np.ones((round(2 * REGION / step),) * 2, np.uint8)
    return np.argwhere(cv2.erode(truth, square, borderValue=0))[:, ::-1] * step


def write_polygons(path: Path, names: list[str], count: int, places: np.ndarray) -> None:
    rng, turn = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 24, endpoint=False)
    radii = rng.uniform(15, 60, (count, 1, 1)) * rng.uniform(0.8, 1.2, (count, 24, 1))
    centres = rng.choice(places, (count, 1)) + rng.uniform(-1000, 1000, (count, 1, 2))
    polygons = shapely.polygons((centres + radii * np.c_[np.cos(turn), np.sin(turn)]).round(2))
    features = (
        f'{{"type": "Feature", "geometry": {area}, "properties": {{"classification": "{name}"}}}}'
        for area, name in zip(shapely.to_geojson(polygons), rng.choice(names, count), strict=True)
    )
    path.write_text(f"[{','.join(features)}]")


def draw_strokes(project: Project, count: int, slides: int, places: np.ndarray) -> None:
    """Each is an edit of its own, as from the workbench."""
    workspace, rng, edits = Workspace(project.folder), np.random.default_rng(0), []
    entries, meanings = workspace.catalog.current()[:slides], [c.id for c in project.classes[1:]]
    for number in range(count):
        if number % 20 == 0:
            entry = entries[number // 20 % len(entries)]
            corner = rng.choice(places) - REGION / 2
        path = corner + rng.uniform(0, REGION, 2) + rng.normal(0, 50, (12, 2)).cumsum(axis=0)
        brush = shapely.LineString(path).buffer(rng.uniform(15, 60), quad_segs=8)
        meaning = ERASED if rng.random() < 0.1 else int(rng.choice(meanings))
        edit = label_edit(entry, DEFAULT_READER, Source.DRAWN)
        edits.append((edit, [Shape(meaning, brush if number % 4 else brush.convex_hull)]))
        if rng.random() < 0.05:
            edits.append((Edit(id := new_id(), id, Kind.UNDO, DEFAULT_READER, target=edit.id), []))
    workspace.log.append_all(edits)


def seconds(step: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    step(*arguments)
    return time.perf_counter() - started


def commands(folder: Path, *lines: str) -> Timings:
    for line in lines:
        name, *rest = line.split()
        rest = [folder / word if word in ("out", f"{SLIDE}.geojson") else word for word in rest]
        yield f"`{line}`", command(name, folder, *rest)[0]


def in_python(project: Project, x: float, y: float) -> Timings:
    def one_round(shift: int) -> None:
        project.add_labels(SLIDE, [("tumor", shapely.Point(x + shift, y).buffer(300))])
        project.train()
        project.suggest()

    times = [seconds(one_round, 200 * n) for n in range(3)]
    yield "Python: one more label, `train` and `suggest`", median(times[1:])


def in_the_workbench(folder: Path, x: float, y: float) -> Timings:
    """The routes that a page would ask, with no browser."""
    started, server = time.perf_counter(), Server(folder)
    client = server.client

    def look(layer: str, level: int, **query: str) -> None:
        """The four tiles nearest to the point."""
        left, top = (max(0, round(n / (512 << level)) - 1) for n in (x, y))
        for column, row in product((left, left + 1), (top, top + 1)):
            path = f"api/slides/{slide['id']}/{slide['scan']}/{layer}/512/{level}/{column}/{row}"
            client.get(path, params=query).raise_for_status()

    def follow(kind: str, **fields: object) -> list[float]:
        """Until the edit is acknowledged, its labels are drawn, and the new map is."""
        sent = time.perf_counter()
        position = client.edit(kind, slide, **fields).raise_for_status().json()["position"]
        times = [time.perf_counter()]
        look("labels", 1)
        times.append(time.perf_counter())
        model = client.state(lambda state: state["model_position"] >= position)["model"]
        look("map", 1, model=model)
        return [each - sent for each in (*times, time.perf_counter())]

    try:
        state = client.state()
        slide, meaning = state["slides"][0], state["classes"][1]["id"]
        look("labels", 1)
        yield "Workbench: `serve` until the labels are drawn", time.perf_counter() - started
        model = client.state(lambda state: state["model"])["model"]
        look("map", 1, model=model)
        yield "The same until the map is", time.perf_counter() - started
        client.state(lambda state: state["queue_settled"])
        yield "Four tiles of labels, of the whole slide", seconds(look, "labels", 6)
        ids = [new_id() for _ in range(3)]
        strokes = [
            follow("stroke", id=id, meaning=meaning, radius=40, points=[(x, y), (x + 600, y + n)])
            for id, n in zip(ids, (0, 200, 400), strict=True)
        ]
        ends = "it is saved", "it is drawn", "the new map is"
        for end, times in zip(ends, zip(*strokes, strict=True), strict=True):
            yield f"One more stroke until {end}", median(times)
        yield "Undo until the new map is drawn", follow("undo", target=ids[-1])[-1]
    finally:
        server.kill()


def steps(work: Path, slides: int, polygons: int = 0, strokes: int = 0, on: int = 1) -> Timings:
    project, file = embedded_study(work, slides), f"{SLIDE}.geojson"
    folder, places = project.folder, tissue(work)
    middle = places[np.abs(places - (WIDTH / 2, HEIGHT / 2)).sum(axis=1).argmin()].tolist()
    draw_strokes(project, strokes, on, places)
    if polygons:
        write_polygons(folder / file, [c.name for c in project.classes[1:]], polygons, places)
        yield from commands(folder, f"import {file}")
    yield "`status`, the first time", command("status", folder)[0]
    yield from commands(folder, "status", "train", "suggest")
    yield from in_python(project, *middle)
    yield from in_the_workbench(folder, *middle)
    if polygons:
        yield from commands(folder, f"segment {SLIDE} --out out")
        yield from commands(
            folder, *(f"export --out out --format {name}" for name in ("geojson", "asap"))
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path(__file__).parent / "work")
    parser.add_argument("--slides", type=int, default=20)
    parser.add_argument("--polygons", type=int, default=100_000)
    parser.add_argument("--strokes", type=int, default=10_000)
    given = parser.parse_args()
    cases = {
        f"{given.polygons:,} polygons": {"polygons": given.polygons},
        f"{given.strokes:,} strokes": {"strokes": given.strokes},
        f"the same on {given.slides} slides": {"strokes": given.strokes, "on": given.slides},
        "100 strokes": {"strokes": 100},
    }
    columns = [dict(steps(given.work.resolve(), given.slides, **case)) for case in cases.values()]
    print(f"| seconds | {' | '.join(cases)} |\n|{' --- |' * (len(cases) + 1)}")
    for step in columns[0]:
        print(f"| {step} |", *(f"{each[step]:.2f} |" if step in each else "|" for each in columns))
