"""Batches on a real Dask scheduler and workers, with generated slides."""

import logging
import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import pytest
from clustering import Cluster, until
from making import command, configured, damage_tile, run

from histoloop import BatchError, HistoloopError, Project
from histoloop.progress import listener

FORMATS = ["png", "geojson"]
# Each process finds its own folder here, as each computer finds its own disk under /scratch.
OWN_DISK = Path("/proc/self/cwd")
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc and signals")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    yield started
    started.stop()


@pytest.fixture
def address(cluster):
    """Of the cluster, with at least one worker."""
    if not cluster.workers:
        cluster.add_worker("--no-nanny")
    return cluster.address


@pytest.fixture
def empty(cluster):
    cluster.stop_workers()
    yield cluster
    cluster.stop_workers()
    cluster.allow_deaths(3)


def contents(folder):
    """The record's lines come in the order in which slides end."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    return {k: sorted(v.splitlines()) if k.startswith(".") else v for k, v in files.items()}


def test_a_worker_killed_in_mid_slide_changes_no_map(trained, study, cluster, caplog):
    def die_after_three_tiles():
        from histoloop.encoders.store import TileWriter

        add, added = TileWriter.add, []

        def add_or_die(writer, *tile):
            if len(added) == 3:
                writer.commit()
                os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
            added.append(add(writer, *tile))

        TileWriter.add = add_or_die

    cluster.stop_workers()
    doomed, spared = (cluster.add_worker("--no-nanny") for _ in range(2))
    here = trained.segment(study / "here", formats=FORMATS)
    shutil.rmtree(trained.folder / "cache")
    database = (trained.folder / "histoloop.sqlite").read_bytes()
    cluster.client.wait_for_workers(2)
    addresses = {pid: worker for worker, pid in cluster.client.run(os.getpid).items()}
    cluster.client.run(die_after_three_tiles, workers=[addresses[doomed.pid]])

    with caplog.at_level(logging.INFO, "histoloop"):
        there = trained.segment(study / "there", formats=FORMATS, cluster=cluster.address)

    assert doomed.wait() != 0
    assert spared.poll() is None
    assert "lost its worker" in caplog.text
    assert len(here.files) == 13
    assert [path.name for path in there.files] == [path.name for path in here.files]
    assert list(there.areas.items()) == list(here.areas.items())
    assert contents(study / "there") == contents(study / "here")
    assert (trained.folder / "histoloop.sqlite").read_bytes() == database


def test_workers_embed_the_same_features_and_never_open_the_database(
    project, study, address, cluster
):
    def watch():
        sys.databases = []
        sys.addaudithook(lambda e, args: e == "sqlite3.connect" and sys.databases.append(args))

    cluster.client.wait_for_workers(1)
    cluster.client.run(watch)
    features = project.folder / "cache" / "features"
    before = {path: path.read_bytes() for path in features.glob("*/tiles.bin")}
    shutil.rmtree(project.folder / "cache")
    shares = []
    token = listener.set(lambda description, share, seconds: shares.append(share))
    try:
        assert project.embed(out=study / "glass", cluster=address) == list("abcd")
    finally:
        listener.reset(token)

    assert len(before) == 4
    assert {path: path.read_bytes() for path in features.glob("*/tiles.bin")} == before
    assert len(list((study / "glass").glob("*.png"))) == 4
    assert 0 < shares[0] < 1
    assert not any(cluster.client.run(lambda: sys.databases).values())


def test_measurements_equal_those_of_a_local_run(trained, study, address):
    (study / "a.csv").write_text("x,y\n900,700\n1000,800\n")
    options = {"dab": True, "points": study / "a.csv", "islands": [trained.classes[1].name]}
    here = trained.measure(study / "here" / "table.csv", ["a", "d"], **options)
    there = trained.measure(study / "there" / "table.csv", ["a", "d"], **options, cluster=address)

    assert here.islands
    assert (there.rows, there.islands) == (here.rows, here.islands)
    assert len(there.pictures) == 2
    for ours, theirs in zip(
        here.tables + here.pictures, there.tables + there.pictures, strict=True
    ):
        assert theirs.read_bytes() == ours.read_bytes()


def test_a_model_file_maps_on_workers_whose_warnings_are_shown(trained, study, address):
    slide, model = study / "slides" / "b.tiff", trained.export_model(study / "model.safetensors")
    damage_tile(slide, 20)
    trained.model().segment_to(study / "here", slide, formats=["png"])
    options = "--out", "there", "--format", "png", "--cluster", address

    result = run("segment", model.name, "slides/b.tiff", *options, cwd=study)

    assert "mm² of b.tiff cannot be decoded" in result.stderr
    assert contents(study / "there") == contents(study / "here")


@on_linux
def test_a_batch_goes_on_past_slides_that_are_missing_unseen_or_in_the_way(
    trained, study, address, monkeypatch
):
    monkeypatch.chdir(study)
    (study / "slides" / "a.tiff").unlink()
    (study / "slides" / "b.tiff").rename(study / "b.tiff")
    (study / "slides" / "b.tiff").symlink_to(OWN_DISK / "b.tiff")
    (study / "maps").mkdir()
    (study / "maps" / "c.png").write_text("mine")

    with pytest.raises(BatchError) as raised:
        trained.segment("maps", formats=["png"], cluster=address)

    in_the_way, missing, unseen = raised.value.failures
    assert "c.png exists" in in_the_way
    assert "a.tiff cannot be read" in missing
    assert f"cannot see {study / 'slides' / 'b.tiff'}" in unseen
    assert (study / "maps" / "c.png").read_text() == "mine"
    assert (study / "maps" / "d.png").exists()


@on_linux
def test_a_cache_or_output_folder_on_a_local_disk_is_named(trained, study, address, monkeypatch):
    monkeypatch.chdir(study)
    with pytest.raises(HistoloopError, match=r"worker .* cannot see the output folder .*/maps"):
        trained.segment(OWN_DISK / "maps", cluster=address)
    with pytest.raises(HistoloopError, match=r"worker .* cannot see the cache .*\nSet cache"):
        configured(trained, cache=str(OWN_DISK / "cache")).embed(cluster=address)
    assert not list(study.rglob(".histoloop-cluster*"))


@on_linux
def test_ctrl_c_stops_the_workers_and_leaves_no_stray_file(project, study, address, cluster):
    def never_finish():
        import time

        from histoloop.encoders.embedded import EmbeddedSlide

        def embed(slide, device, retry_unread, advance):
            sys.is_busy = True
            try:
                while True:
                    advance(0)
                    time.sleep(0.02)
            finally:
                sys.is_busy = False

        sys.is_busy, EmbeddedSlide.embed = False, embed

    def busy():
        return any(cluster.client.run(lambda: sys.is_busy).values())

    cluster.client.wait_for_workers(1)
    cluster.client.run(never_finish)
    try:
        with subprocess.Popen(
            command("embed", project.folder, "--out", study / "glass", "--cluster", address),
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as embedding:
            until(busy)
            embedding.send_signal(signal.SIGINT)
            assert "Traceback" not in embedding.stderr.read()
        assert embedding.returncode == 130
        until(lambda: not busy())
        assert not list(study.rglob(".histoloop-cluster*"))
    finally:
        cluster.stop_workers()


def test_it_waits_for_a_worker_and_refuses_one_of_another_version(project, empty, tmp_path, caplog):
    other = tmp_path / "site" / "histoloop-9.9.dist-info"
    other.mkdir(parents=True)
    (other / "METADATA").write_text("Metadata-Version: 2.1\nName: histoloop\nVersion: 9.9\n")
    path = os.pathsep.join([str(other.parent), os.environ.get("PYTHONPATH", "")])

    with caplog.at_level(logging.INFO, "histoloop"), ThreadPoolExecutor() as pool:
        embedding = pool.submit(Project(project.folder).embed, cluster=empty.address)
        until(lambda: "no workers" in caplog.text or embedding.done())
        empty.add_worker("--no-nanny", PYTHONPATH=path)
        with pytest.raises(HistoloopError, match=r"worker .* has histoloop 9\.9, and this"):
            embedding.result()


def test_a_slide_that_kills_every_worker_fails_alone(project, empty, tmp_path):
    (tmp_path / "poison.py").write_text(
        "import os\n"
        "from histoloop.encoders.embedded import EmbeddedSlide as E\n"
        "E.embed = lambda s, *a, f=E.embed: os._exit(1) if s.slide.name == 'b' else f(s, *a)\n"
    )
    # Dask now gives up at once on all that a dead worker held, the slides that waited included.
    empty.allow_deaths(0)
    empty.add_worker("--preload", tmp_path / "poison.py")

    with pytest.raises(BatchError) as raised:
        project.embed(cluster=empty.address)

    [failure] = raised.value.failures
    assert failure.startswith("3 workers died while they worked on b.")
    assert raised.value.result == list("acd")


def test_a_scheduler_that_dies_ends_the_command_with_a_message(project, tmp_path):
    doomed = Cluster(tmp_path)
    arguments = command("embed", project.folder, "--cluster", doomed.address)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True) as embedding:
        try:
            assert "no workers" in embedding.stderr.readline()
        finally:
            doomed.stop()
        assert embedding.stderr.read().startswith("error: The Dask scheduler has stopped")
    assert embedding.returncode == 1


@on_linux
def test_weights_that_a_worker_cannot_see_are_named(trained, study, encoder, empty, monkeypatch):
    shutil.rmtree(trained.folder / "cache")
    monkeypatch.chdir(study)
    empty.add_worker("--no-nanny", HISTOLOOP_HOME=str(study / "new home"))
    monkeypatch.setenv("HISTOLOOP_ENCODER_FOLDER", str(OWN_DISK / "weights"))
    encoder.rename(study / "weights")
    try:
        with pytest.raises(HistoloopError, match=r"cannot see the encoder's weights in .*weights"):
            trained.embed(cluster=empty.address)
    finally:
        (study / "weights").rename(encoder)


def test_an_address_with_no_scheduler_is_refused_before_any_work(project):
    database = (project.folder / "histoloop.sqlite").read_bytes()
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{deaf.getsockname()[1]}", "", "tcp://127.0.0.1:port"):
            with pytest.raises(HistoloopError, match="scheduler"):
                project.embed(anew=True, cluster=address)
    assert (project.folder / "histoloop.sqlite").read_bytes() == database


def test_a_missing_extra_is_named(project, monkeypatch):
    monkeypatch.delitem(sys.modules, "histoloop.project.cluster", raising=False)
    monkeypatch.setitem(sys.modules, "distributed", None)
    with pytest.raises(HistoloopError, match=r"histoloop\[cluster\]"):
        project.embed(cluster="nowhere")
