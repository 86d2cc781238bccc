"""However a process came by its labels, they are those of the log painted afresh."""

import shutil

import numpy as np
import pytest
import shapely
from making import feature, random_polygon, write_geojson

from histoloop import Project
from histoloop.labels import stack
from histoloop.labels.history import Purpose
from histoloop.project import editing
from histoloop.project.workspace import Workspace

NAMES = ["tumor", "stroma", None]


def layer_in(workspace, purposes=(Purpose.TRAINING,)):
    return workspace.log.snapshot().on(workspace.catalog.current()[0], purposes)


def afresh(project, purposes=(Purpose.TRAINING,)):
    """From a copy of the log, with no cache."""
    copy = project.folder.with_name("copy")
    shutil.copytree(project.folder, copy, ignore=lambda *_: ["cache"], dirs_exist_ok=True)
    shutil.rmtree(copy / "cache", ignore_errors=True)
    return layer_in(Workspace(copy), purposes)


def assert_alike(layer, expected):
    """Vertex for vertex, since exports, a network's regions and its checkpoints' names are."""
    assert list(layer.items()) == list(expected.items())


def specks(count, seed=0):
    places = np.random.default_rng(seed).uniform(20, 600, (count, 2))
    return [(NAMES[n % 2], shapely.Point(xy).buffer(15, 2)) for n, xy in enumerate(places)]


@pytest.mark.parametrize("seed", range(3))
def test_edit_by_edit_and_from_the_cache_is_as_afresh(project, tmp_path, monkeypatch, seed):
    monkeypatch.setattr(stack, "_WORTH_SAVING", 8)
    rng, running, ids = np.random.default_rng(seed), Workspace(project.folder), []
    for number in range(30):
        if number % 9 == 4:
            features = (feature(*pair) for pair in specks(number))
            project.import_labels(write_geojson(tmp_path / "a.geojson", *features))
        elif ids and rng.random() < 0.35:
            ids.append(f"undo {number}")  # Of any edit, so some are redone.
            editing.undo_action(running, str(rng.choice(ids[-4:-1])), "default", ids[-1])
        else:
            areas = [(NAMES[rng.integers(3)], random_polygon(rng, 600))]
            ids.append(project.add_labels("a", areas, audit=number % 7 == 6))
        for purposes in ([Purpose.TRAINING], tuple(Purpose)):
            expected = afresh(project, purposes)
            assert_alike(layer_in(running, purposes), expected)
            assert_alike(layer_in(Workspace(project.folder), purposes), expected)
    kinds = {path.suffix for path in (project.folder / "cache/labels").iterdir()}
    assert kinds == {".stack", ".added"}


def test_a_stroke_leaves_the_labels_elsewhere_as_they_are(project):
    project.add_labels("a", specks(300))
    running = Workspace(project.folder)
    before = layer_in(running)
    project.add_labels("a", [("tumor", stroke := shapely.box(0, 0, 100, 100))])
    for meaning, polygons in layer_in(running).items():
        far = {id(polygon) for polygon in before[meaning] if polygon.disjoint(stroke)}
        assert len(far) > 100
        assert far <= set(map(id, polygons))


def test_erasing_a_cut_label_along_its_own_outline_leaves_nothing(project):
    running, rng = Workspace(project.folder), np.random.default_rng(0)
    for _ in range(10):
        label = shapely.Point(rng.uniform(200, 400, 2)).buffer(100, 3)
        for area in [("tumor", label), (None, random_polygon(rng, 600)), (None, label)]:
            project.add_labels("a", [area])
            layer = layer_in(running)
        assert layer == afresh(project) == {}


def test_a_cache_that_is_damaged_or_of_another_log_changes_no_label(project):
    other = Project(shutil.copytree(project.folder, project.folder.with_name("other")))
    other.add_labels("a", specks(150) + specks(150, seed=1))
    other.status()
    project.add_labels("a", specks(300))
    expected = afresh(project)
    kept = shutil.copytree(other.folder / "cache/labels", project.folder / "cache/labels")
    assert_alike(layer_in(Workspace(project.folder)), expected)
    (file,) = kept.iterdir()
    whole = file.read_bytes()
    for damaged in (b"", whole[:-100], whole[:5000] + bytes(100) + whole[5100:]):
        file.write_bytes(damaged)
        assert_alike(layer_in(Workspace(project.folder)), expected)


def import_and_correct(project, file, times):
    for number in range(1, times + 1):
        project.import_labels(write_geojson(file, *(feature(*s) for s in specks(3 * number))))
        project.add_labels("a", [("tumor", shapely.box(0, 0, 50 * number, 300))])
        layer_in(Workspace(project.folder))


def test_no_changed_byte_in_the_cache_changes_a_label(project, tmp_path, monkeypatch):
    monkeypatch.setattr(stack, "_WORTH_SAVING", 1)
    import_and_correct(project, tmp_path / "a.geojson", 2)
    expected = afresh(project)
    for file in list((project.folder / "cache/labels").iterdir()):
        whole = file.read_bytes()
        for place in range(0, len(whole), len(whole) // 30):
            file.write_bytes(whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :])
            assert_alike(layer_in(Workspace(project.folder)), expected)


def test_importing_a_file_again_and_again_keeps_one_cache_file_for_each_time(project, tmp_path):
    import_and_correct(project, tmp_path / "a.geojson", 6)
    assert len(list((project.folder / "cache/labels").iterdir())) <= 6
    assert_alike(layer_in(Workspace(project.folder)), afresh(project))
