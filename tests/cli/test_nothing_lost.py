import json
import shutil
import subprocess
import time

import numpy as np
import pytest
import shapely
import tifffile
from making import command, feature, labelled, run, write_geojson

from histoloop import Project


def start(*arguments):
    return subprocess.Popen(command(*arguments), stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)


def kill_when(process, happened):
    while process.poll() is None and not happened():
        time.sleep(0.0005)
    process.kill()
    process.communicate()


def many_squares(path):
    squares = (
        shapely.box(x, y, x + 5, y + 5) for x in range(500, 1500, 10) for y in range(300, 1300, 10)
    )
    return write_geojson(path, *(feature("tumor", square) for square in squares))


def test_a_kill_while_embedding_changes_nothing_in_the_end(trained):
    expected, cache = trained.map("d").values(), trained.folder / "cache"
    shutil.rmtree(cache)
    for stores in (1, 3):
        process = start("embed", trained.folder)
        kill_when(
            process,
            lambda n=stores: sum(f.stat().st_size > 0 for f in cache.rglob("tiles.bin")) >= n,
        )
        assert process.returncode
    run("embed", trained.folder)
    project = Project(trained.folder)
    assert (project.map("d").values() == expected).all()
    assert project.train().id == project.model(1).id


def test_a_kill_while_importing_keeps_all_of_a_file_or_none(trained, tmp_path):
    before, path = labelled(trained), many_squares(tmp_path / "a.geojson")
    trained.status()
    kill_when(
        start("import", trained.folder, path), (trained.folder / "histoloop.sqlite-journal").exists
    )
    after_kill = labelled(Project(trained.folder))
    run("import", trained.folder, path)
    assert labelled(trained) != before
    assert after_kill in (before, labelled(trained))


def test_a_kill_while_segmenting_leaves_no_half_written_map(trained, tmp_path):
    out = tmp_path / "out"
    process = start("segment", trained.folder, "--out", out)
    kill_when(process, lambda: (out / "a.overlay.png").exists() and any(out.glob("*.partial")))
    for path in out.glob("*.ome.tiff"):
        assert tifffile.imread(path).shape == (1536, 2048)
    run("segment", trained.folder, "--out", out)
    assert len(list(out.glob("*.ome.tiff"))) == 4


@pytest.mark.parametrize("step", ["import", "train", "embed", "segment"])
def test_a_full_disk_gets_a_message_and_leaves_the_project_whole(trained, tmp_path, step):
    resource = pytest.importorskip("resource")
    before, expected = labelled(trained), trained.map("d").values()
    more = {
        "import": [many_squares(tmp_path / "a.geojson")],
        "segment": ["--out", tmp_path / "out"],
    }
    if step == "embed":
        shutil.rmtree(trained.folder / "cache")

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    arguments = step, trained.folder, *more.get(step, [])
    assert "disk" in run(*arguments, ok=False, preexec_fn=fill_disk).stderr
    project = Project(trained.folder)
    assert (labelled(project), project.status().rounds) == (before, 1)
    assert np.array_equal(project.map("d").values(), expected)
    assert not list(tmp_path.rglob("*.partial"))
    run(*arguments)


def test_commands_at_once_neither_clash_nor_repeat_work(trained, tmp_path):
    def together(*commands):
        processes = [start(name, trained.folder, *more) for name, *more in commands]
        outputs = [process.communicate()[0] for process in processes]
        assert [process.returncode for process in processes] == [0] * len(commands)
        return outputs

    shutil.rmtree(trained.folder / "cache")
    one, other, _ = together(["suggest", "--json"], ["suggest", "--json"], ["embed"])
    assert len(json.loads(one)) == 8
    assert one == other
    square = feature("tumor", shapely.box(900, 700, 1000, 800))
    files = [write_geojson(tmp_path / f"{name}.geojson", square) for name in "ab"]
    together(["train"], ["import", files[0]], ["train"], ["import", files[1]])
    assert [trained.model(n).card.round for n in (1, 2, 3)] == [1, 2, 3]
    assert not any(result.changed for result in trained.import_labels(files))
