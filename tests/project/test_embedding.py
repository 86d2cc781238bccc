import shutil
from dataclasses import replace

import numpy as np
import pytest
from making import damage_tile
from PIL import Image

from histoloop import BatchError, Box, Project
from histoloop.encoders.embedded import EmbeddedSlide
from histoloop.errors import SlideError
from histoloop.project.splits import spread
from histoloop.project.workspace import Workspace
from histoloop.slides.isolation import stop_decoders


def opened(project, name):
    workspace = Workspace(project.folder)
    (entry,) = (e for e in workspace.catalog.current() if e.name == name)
    return workspace.cohort.open(entry, workspace.cohort.space()[0], workspace.log.snapshot())


def features(slide):
    window = slide.grid.window(slide.slide.box)
    return slide.store.read(window)[slide.usable(window)]


def change_setting(project, **changes):
    project.settings.model_copy(update=changes).save(project.folder)
    return Project(project.folder)


def test_a_dropped_share_leaves_the_slide_unfinished_and_it_resumes(project, study, tmp_path):
    project = change_setting(project, scales=1, um_per_px=1.0)
    project.embed()
    whole = opened(project, "a")
    slide = EmbeddedSlide(whole.slide, whole.space, tmp_path / "cache", skip_glass=True)
    total, done = slide.tiles_left(), []

    def drop_share(share):
        if not done:
            stop_decoders()
            (study / "slides").rename(study / "away")
        done.append(share)

    with pytest.raises(SlideError, match=r"a\.tiff cannot be read"):
        slide.embed("cpu", False, drop_share)
    slide = EmbeddedSlide(whole.slide, whole.space, tmp_path / "cache", skip_glass=True)
    assert 0 < slide.tiles_left() == total - len(done) < total
    assert not slide.unread_mm2

    (study / "away").rename(study / "slides")
    slide.embed("cpu", False, done.append)
    assert len(done) == total
    assert (features(slide) == features(whole)).all()


def test_a_batch_goes_on_past_a_missing_slide(project, study):
    shutil.rmtree(project.folder / "cache")
    project.status()
    stop_decoders()
    (study / "slides/b.tiff").rename(study / "b.tiff")
    with pytest.raises(BatchError, match=r"b\.tiff") as failed:
        project.embed()
    assert failed.value.result == ["a", "c", "d"]
    assert [s.embedded for s in project.status().slides] == [1, 0, 1, 1]
    (study / "b.tiff").rename(study / "slides/b.tiff")
    assert project.embed() == ["a", "b", "c", "d"]


def test_the_cache_can_be_deleted_without_changing_anything(trained):
    model, before = trained.model(), trained.map("d").values()
    shutil.rmtree(trained.folder / "cache")
    assert (trained.map("d").values() == before).all()
    assert trained.train().id == model.id


def test_a_damaged_tile_is_unmapped_not_guessed(trained, study, caplog):
    shutil.copy(study / "slides/d.tiff", study / "damaged.tiff")
    damage_tile(study / "damaged.tiff", 3 * 8 + 4)
    values = trained.model().segment(study / "damaged.tiff").values()
    assert (values[768:1024, 1024:1280] == 255).all()
    assert (values == 255).sum() < 1.4 * 256**2
    assert "of damaged.tiff cannot be decoded" in caplog.text


def test_features_of_another_scale_or_pixel_size_are_never_used(project, study):
    before = opened(project, "a")
    (study / "more.csv").write_text("path,um_per_px\nslides/a.tiff,2.001\n")
    project.add(study / "more.csv")
    assert [s.embedded for s in project.status().slides] == [0, 1, 1, 1]
    assert opened(project, "a").space.id == before.space.id
    assert not any(s.embedded for s in change_setting(project, um_per_px=3.0).status().slides)


def test_labelled_glass_is_not_skipped(project):
    corner = Box(0, 0, 100, 100)
    assert opened(project, "a").skipped[:7, :7].all()
    project.add_labels("a", [("necrosis", corner), ("tumor", Box(900, 700, 200, 200))])
    project.train()
    assert not opened(project, "a").skipped[:7, :7].any()
    assert (project.map("a").values()[20:80, 20:80] == 4).mean() > 0.5


def test_the_order_is_spread_over_sites_then_patients(project):
    (first, *_) = Workspace(project.folder).catalog.all()
    layout = [("x", "p"), ("x", "p"), ("x", "q"), ("x", "q"), ("y", "r"), ("y", "r")]
    entries = [replace(first, id=i, site=s, patient=p) for i, (s, p) in enumerate(layout)]
    assert [entry.patient for entry in spread(entries)] == list("prqrpq")


def test_a_shifted_tile_grid_gives_nearly_the_same_map(really_trained, tmp_path):
    slide = really_trained.slides["d"]
    Image.fromarray(slide.read(slide.grid(0)).rgb[161:, 203:]).save(tmp_path / "shifted.png")
    shifted = really_trained.model().segment(tmp_path / "shifted.png", slide_um_per_px=2).values()
    assert np.mean(shifted == really_trained.map("d").values()[161:, 203:]) > 0.95
