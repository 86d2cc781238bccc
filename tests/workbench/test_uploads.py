import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import psutil
import pytest
import tifffile
from making import labelled, run
from PIL import Image
from serving import PASSWORD, Client

from histoloop import Project
from histoloop.demo.slides import GeneratedSlide
from histoloop.parallel import core_count
from histoloop.project.workspace import Workspace


@pytest.fixture
def new_slide(tmp_path):
    GeneratedSlide(1024, 768, um_per_px=2, seed=9).write(tmp_path / "new.tiff")
    return tmp_path / "new.tiff"


def outcome(client, id):
    def own(state):
        return next(upload for upload in state["uploads"] if upload["id"] == id)

    return own(client.state(lambda state: own(state)["state"] in ("added", "refused")))


def test_an_upload_outlasts_a_kill_and_never_replaces_a_namesake(shared, trained, new_slide):
    reader, data, old = shared.invite("Reader"), new_slide.read_bytes(), trained.slides["a"]
    id = reader.ask("uploads", files=[{"path": "A.tiff", "size": len(data)}])["id"]
    url = f"api/uploads/{id}/0?offset="
    assert [reader.put(url + at, content=data[:5000]).json() for at in ("9", "0", "0")] == [
        0,
        5000,
        5000,
    ]
    assert reader.put(url + "5000", content=data).status_code == 400
    other = shared.invite("Other")
    assert other.put(url + "5000", content=b"x").status_code == 404
    assert other.post(f"api/uploads/{id}/discard").status_code == 404
    assert other.state()["uploads"] == []
    shared.kill()
    shared.start()
    assert reader.upload({"A.tiff": new_slide}, patient="p4", site="north") == id
    assert outcome(reader, id)["slides"] == [5]
    state = reader.state(lambda state: state["slides"][4]["ready"] and state["model"])
    tile = f"api/slides/5/{state['slides'][4]['scan']}/map/256/2/0/0?model={state['model']}"
    assert reader.get(tile).is_success
    assert (trained.slides["a"], trained.slides["A-2"].path.read_bytes()) == (old, data)
    (added,) = (slide for slide in trained.status().slides if slide.name == "A-2")
    assert (added.split, added.site) == ("test", "north")  # Its patient is a test one.
    assert "added before" in outcome(other, other.upload({"again.tiff": new_slide}))["problem"]
    reader.ask(f"uploads/{id}/discard")
    assert trained.slides["A-2"].path.exists()


def test_names_and_sizes_past_the_limits_are_refused_before_anything_is_stored(server, project):
    def refusal(*paths, size=1):
        files = [{"path": path, "size": size} for path in paths]
        answer = server.client.post("api/uploads", json={"files": files})
        assert answer.status_code in (400, 422)
        return answer.text

    outside = "../x.svs", "/x.svs", "a/../../x", "..\\x.svs", "C:x.svs", "a//b", "", ".", "x\0.svs"
    for path in (*outside, "nul.svs", "x.svs.", ".hidden", "a/b/c/d/e/f.svs", "é" * 80):
        assert "cannot be stored" in refusal(path)
    assert "same name" in refusal("a.svs", "A.SVS")
    assert "same name" in refusal("a", "a/b.svs")
    assert "30 GB" in refusal("a.svs", size=31 * 10**9)
    assert "2000" in refusal(*map(str, range(2001)))
    assert not (project.folder / "uploads").exists()


def test_files_that_are_no_slide_too_large_or_point_outside_are_refused(server, study, tmp_path):
    def problem(files, **details):
        for name, content in files.items():
            (tmp_path / "sent" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "sent" / name).write_bytes(content)
        id = server.client.upload({name: tmp_path / "sent" / name for name in files}, **details)
        found = outcome(server.client, id)
        assert found["state"] == "refused"
        assert str(study) not in found["problem"]
        return found["problem"]

    private = study / "slides" / "a.tiff"
    assert "no slides" in problem({"list.csv": f"path\n{private}\n".encode()})
    assert "incomplete" in problem({"cut.tiff": private.read_bytes()[:100]})
    keys = b"[Virtual Microscope Specimen]\nNoLayers=1\nImageFile=../../../slides/a.tiff\n"
    for name in ("index.vms", "disguised.svs"):
        assert "outside the upload" in problem({name: keys})
    keys = b"[HIERARCHICAL]\nINDEXFILE=Index.dat\n[DATAFILE]\nFILE_0=../../../../slides/a.tiff\n"
    assert "outside the upload" in problem({"m.mrxs": b"x", "m/Slidedat.ini": keys})
    xml = f'<OME><Image><TiffData><UUID FileName="{private}"/></TiffData></Image></OME>'
    pixels = np.random.default_rng(0).integers(0, 255, (300, 300, 3), np.uint8)
    tifffile.imwrite(tmp_path / "x.tif", pixels, description=xml, metadata=None)
    assert "outside the upload" in problem({"x.ome.tif": (tmp_path / "x.tif").read_bytes()})
    Image.fromarray(pixels).save(tmp_path / "plain.png")
    plain = {"plain.png": (tmp_path / "plain.png").read_bytes()}
    assert "Give its µm per pixel" in problem(plain)
    assert "too large" in problem(plain, um_per_px=900)
    assert len(server.state()["slides"]) == 4
    id = server.client.upload({"plain.png": tmp_path / "plain.png"}, um_per_px=2)
    assert outcome(server.client, id)["slides"] == [5]


def test_a_slide_of_several_files_is_one_slide(server, samples):
    folder = samples / "slides/dicom/CMU-1-Small-Region-JPEG"
    files = {f"series/{path.name}": path for path in sorted(folder.glob("*.dcm"))}
    assert len(files) > 1
    assert outcome(server.client, server.client.upload(files))["slides"] == [5]


def test_decoders_that_hang_or_crash_on_one_slide_hold_up_no_other(server):
    def tile(slide):
        url = f"api/slides/{slide['id']}/{slide['scan']}/image/256/0/0/0"
        return server.client.get(url).status_code

    def stop_a_decoder():
        assert tile(good) == 200
        children = psutil.Process(server.process.pid).children()
        (new,) = (c for c in children if "isolation" in c.cmdline()[-1] and c not in stopped)
        new.suspend()
        stopped.append(new)

    (bad, good), stopped, stuck = server.state()["slides"][:2], [], []
    with ThreadPoolExecutor(70) as threads:
        try:
            for _ in range(min(core_count(), 7) + 1):  # As many as one slide may keep busy.
                stop_a_decoder()
                stuck.append(threads.submit(tile, bad))
                wait(stuck, 2)
            stuck += [threads.submit(tile, bad) for _ in range(60)]  # More than there are threads.
            wait(stuck, 1)
            assert tile(good) == 200
            assert not any(each.done() for each in stuck), [each.status() for each in stopped]
        finally:
            for decoder in stopped:
                decoder.kill()
        assert [each.result() for each in stuck] == [400] * len(stopped) + [200] * 60


def test_a_backup_made_amid_edits_restores_labels_accounts_models_and_uploads(
    shared, serve, new_slide, tmp_path
):
    reader, saved, stop = shared.invite("Reader"), [], threading.Event()
    outcome(reader, reader.upload({"new.tiff": new_slide}))
    slide = reader.state(lambda state: len(state["slides"]) == 5)["slides"][4]

    def label():
        while not stop.wait(0.01):
            id, point = f"{len(saved):032x}", [100 + len(saved) % 800, 400]
            reader.edit(
                "stroke", slide, id=id, points=[point], radius=9, meaning=2
            ).raise_for_status()
            saved.append(id)

    with ThreadPoolExecutor() as threads:
        labelling = threads.submit(label)
        reader.state(lambda state: len(saved) > 5)
        before = list(saved)
        run("backup", shared.folder, "--out", tmp_path / "backup")
        stop.set()
        labelling.result()
    assert (
        "already there"
        in run("backup", shared.folder, "--out", tmp_path / "backup", ok=False).stderr
    )
    model = Project(shared.folder).model(1).id
    shared.kill()
    shutil.rmtree(shared.folder)

    restored = Project(shutil.move(tmp_path / "backup", tmp_path / "elsewhere"))
    kept = [e.id for e in Workspace(restored.folder).log.snapshot().edits if e.reader == "Reader"]
    assert kept == saved[: len(kept)]
    assert len(before) <= len(kept) < len(saved)
    assert restored.model(1).id == model
    assert restored.slides["new"].path.read_bytes() == new_slide.read_bytes()
    assert round(restored.train().card.labelled_mm2["tumor"], 6) == labelled(restored)["tumor"]
    again = Client(serve(restored.folder).origin)
    again.ask("session", name="Reader", password=PASSWORD)
    assert again.state()["classes"][1]["mm2"] > 0


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux limits a decoder's memory")
def test_a_small_file_that_unpacks_past_the_memory_limit_is_refused(
    serve, project, new_slide, monkeypatch
):
    monkeypatch.setenv("HISTOLOOP_DECODER_BYTES", str(400 * 10**6))
    server, bomb = serve(project.folder), new_slide.with_name("bomb.png")
    Image.new("1", (12_000, 12_000), 1).save(bomb)
    assert outcome(server.client, server.client.upload({bomb.name: bomb}, um_per_px=1))["problem"]
    assert outcome(server.client, server.client.upload({"new.tiff": new_slide}))["slides"] == [5]
