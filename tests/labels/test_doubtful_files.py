"""Files that could be imported wrongly without a word. The slides are 2048 × 1536 px at 2 µm/px."""

import json

import numpy as np
import pytest
import shapely
from making import feature, labelled, paper_slide, run, write_geojson
from PIL import Image

from histoloop import BatchError, Box, HistoloopError, Project
from histoloop.project.truth import Truth

TUMOR, STROMA = Box(512, 512, 256, 256), Box(1024, 512, 512, 256)
TUMOR_MM2, STROMA_MM2 = 0.262144, 0.524288
ODD_NAME = 'Tumör & "<T>"'


@pytest.fixture(params=["png", "ome-tiff"])
def own_mask(project, tmp_path, request):
    """With ODD_NAME as 1, and stroma as 2."""
    project.change_class("tumor", name=ODD_NAME)
    project.add_labels("a", [(ODD_NAME, TUMOR), ("stroma", STROMA)])
    return project.export_labels(tmp_path / "masks", [request.param])[0]


def other_project(study, encoder, *classes):
    return Project.create(study / "other", study / "slides.csv", classes, encoder=encoder)


def test_our_masks_are_matched_by_name_whatever_the_order(study, encoder, own_mask):
    other = other_project(study, encoder, "background", "stroma", ODD_NAME)

    def read(**mapping):
        return pytest.approx(other.import_labels(own_mask, dry_run=True, **mapping)[0].mm2)

    assert read() == {ODD_NAME: TUMOR_MM2, "stroma": STROMA_MM2}
    assert read(mapping={"1": "background"}) == {"background": TUMOR_MM2, "stroma": STROMA_MM2}
    assert read(mapping={"stroma": "skip"}) == {ODD_NAME: TUMOR_MM2}
    workspace = other._workspace
    truth = Truth(workspace, own_mask.parent, {}).of(workspace.catalog.current()[0])
    counts = np.bincount(truth.values(truth.grid).ravel())
    assert counts[1] == 2 * counts[2] > 0


def test_a_name_in_our_mask_that_the_project_lacks_is_refused(study, encoder, own_mask):
    with pytest.raises(BatchError, match="holds 'stroma', which matches none"):
        other_project(study, encoder, "background", ODD_NAME, "fat").import_labels(own_mask)


def test_our_masks_follow_renamed_and_merged_classes(project, own_mask):
    project.change_class(ODD_NAME, name="invasive")
    project.merge_classes(["stroma"], "necrosis")
    found = project.import_labels(own_mask)[0].mm2
    assert found == pytest.approx({"invasive": TUMOR_MM2, "necrosis": STROMA_MM2})


def test_what_an_excluded_shape_spares_is_told_with_a_fix_that_works(project, tmp_path, caplog):
    ink = feature("excluded", shapely.box(500, 500, 900, 900))
    nests = [feature("tumor", shapely.box(x, 600, x + 100, 700)) for x in (600, 850, 899)]
    project.import_labels(write_geojson(tmp_path / "a.geojson", *nests, ink))
    assert "0.06 mm² in 2 shapes is inside a larger excluded shape" in caplog.text
    project.import_labels(write_geojson(tmp_path / "a.round2.geojson", ink))
    assert labelled(project) == {"tumor": pytest.approx(99 * 100 * 4e-6)}


def blank_mask(folder, width, height):
    folder.mkdir(exist_ok=True)
    Image.fromarray(np.ones((height, width), np.uint8)).save(folder / "a.png")
    return folder / "a.png"


def test_a_mask_larger_than_its_slide_may_be_padded(areas_in, tmp_path, caplog):
    slide = paper_slide(320, 320)
    assert areas_in(blank_mask(tmp_path, 320, 320), slide=slide) == {"stroma": 320**2}
    assert "padding" not in caplog.text
    assert areas_in(blank_mask(tmp_path, 640, 640), slide=slide) == {"stroma": 320**2}
    assert "padding" in caplog.text
    with pytest.raises(HistoloopError, match="padded to whole tiles"):
        areas_in(blank_mask(tmp_path, 512, 512), slide=slide)


def test_a_dry_run_gives_a_masks_scale_and_does_not_advise_undoing(project, tmp_path):
    shown = run("import", project.folder, blank_mask(tmp_path, 256, 192), "--dry-run")
    assert "Each of its pixels is 8 of the slide's" in shown.stdout
    assert "bare glass" in shown.stderr
    assert "undo" not in shown.stderr


def test_crops_of_one_name_in_two_folders_are_two_sources(project, tmp_path):
    def listed(x):
        rows = f"r1/a.png,a,500,500,1\nr2/a.png,a,{x},500,1"
        (tmp_path / "crops.csv").write_text("path,slide,x,y,downsample\n" + rows)
        return tmp_path / "crops.csv"

    blank_mask(tmp_path / "r1", 100, 100)
    blank_mask(tmp_path / "r2", 50, 50)
    assert len({each.picture for each in project.import_labels(listed(900), dry_run=True)}) == 2
    project.import_labels(listed(900))
    with pytest.raises(BatchError, match=r"(?s)r2/a.png was imported before.*a.round2.png"):
        project.import_labels(listed(700))
    project.import_labels(listed(700), replace=True)
    assert labelled(project) == {"tumor": 0.05}


@pytest.mark.parametrize(
    ("scale", "warns"), [("0.5", True), ("0,5", True), ("1.01", False), ("0", False), ("", False)]
)
def test_imagescope_drawn_at_another_scale_is_warned_of(areas_in, tmp_path, caplog, scale, warns):
    (tmp_path / "a.xml").write_text(f'<Annotations MicronsPerPixel="{scale}"/>')
    areas_in(tmp_path / "a.xml")
    assert ("was drawn at 0.5 µm/px" in caplog.text) == warns


def test_dsas_default_group_gives_way_to_the_label_and_the_document(areas_in, tmp_path):
    box = {"type": "rectangle", "width": 10, "height": 10, "group": "default"}
    elements = [box | {"center": [50, 50, 0]}]
    elements.append(box | {"center": [90, 90, 0], "label": {"value": "stroma"}})
    (tmp_path / "a.json").write_text(json.dumps({"name": "Tumor", "elements": elements}))
    assert areas_in(tmp_path / "a.json") == {"tumor": 100, "stroma": 100}
    assert areas_in(tmp_path / "a.json", "fat,stroma", {"default": "fat"})["fat"] == 100
