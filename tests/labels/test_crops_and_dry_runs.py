import numpy as np
import pytest
import shapely
from making import feature, labelled, noise_image, run, write_geojson
from PIL import Image

from histoloop import BatchError, HistoloopError, Project
from histoloop.demo.textures import CLASSES

NAME = CLASSES[1]  # Its value is 1. The slides are 2048 × 1536 px at 2 µm/px.


def crop_mask(path):
    """Of 100 × 50 px, with the top left 30 × 10 labelled."""
    values = np.full((50, 100), 255, np.uint8)
    values[:10, :30] = 1
    Image.fromarray(values).save(path)
    return path


def listing(folder, text):
    crop_mask(folder / "one.png")
    (folder / "crops.csv").write_text(text)
    return folder / "crops.csv"


def bounds_on(project, slide):
    project.export_labels(project.folder / "out")
    return shapely.from_geojson((project.folder / f"out/{slide}.geojson").read_text()).bounds


@pytest.mark.parametrize(
    "text",
    [
        "path,slide,x,y,um_per_px\none.png,a,700,500,5",
        "Crops\nPath;Slide;Xmin;Ymin;Downsample\n\n.\\one.png;A.tiff;700;500;2,5",
        "path,slide,x,y,downsample\none.geojson,a,700,500,2.5",
    ],
)
def test_a_crop_lies_at_its_offset_and_scale(project, tmp_path, text):
    write_geojson(tmp_path / "one.geojson", feature(NAME, shapely.box(0, 0, 30, 10)))
    project.import_labels(listing(tmp_path, text))
    assert bounds_on(project, "a") == (700, 500, 775, 525)


@pytest.mark.parametrize("name", ["a_xmin700_ymin500_MPP-5.0", "a [d=2.5,x=700,y=500,w=250,h=125]"])
def test_a_crops_name_may_give_its_place(project, tmp_path, name):
    project.import_labels(crop_mask(tmp_path / f"{name}.png"))
    assert bounds_on(project, "a") == (700, 500, 775, 525)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("one.png,a,700,500,,", "line 2: it has no scale"),
        ("one.png,a,700,500,,2", "scale could mean"),
        ("one.png,a,700,,2,", "lacks slide, x or y"),
        ("one.png,a,7000,500,2,", "lies outside a"),
        ("one.png,a,1.700,500,2,", "thousands"),
        ("one.png,z,700,500,2,", "line 2: The project has no slide"),
        ("two.png,a,700,500,2,", "no file 'two.png'"),
    ],
)
def test_a_bad_line_is_named_and_the_rest_are_imported(project, tmp_path, row, cause):
    text = f"path,slide,x,y,um_per_px,scale\n{row}\none.png,b,700,500,2,"
    with pytest.raises(BatchError, match=cause):
        project.import_labels(listing(tmp_path, text))
    assert labelled(project) == {NAME: 300 * 4e-6}


def unplaced(folder, slide, picture="field.png"):
    Image.fromarray(noise_image(100, 200)).save(folder / picture)
    return listing(folder, f"path,slide,image,um_per_px\none.png,{slide},{picture},3")


def test_a_crop_of_unknown_place_joins_its_patients_side(project, tmp_path):
    crops = unplaced(tmp_path, "d")
    (planned,) = project.import_labels(crops, dry_run=True)
    assert (planned.new_slide, list(project.slides)) == (True, list("abcd"))
    first, again = (project.import_labels(crops)[0] for _ in range(2))
    assert first.mm2 == planned.mm2 == {NAME: pytest.approx(60 * 20 * 9e-6)}
    assert not again.changed
    joined = project.status().slides[-1]
    assert (joined.name, joined.patient, joined.split) == ("field", "p4", "test")
    assert joined.labelled_mm2 == pytest.approx(first.mm2[NAME])


def test_a_crop_is_tied_to_a_slide_that_has_no_patient(study, encoder, tmp_path):
    project = Project.create(study / "p", study / "slides", CLASSES, encoder=encoder)
    project.import_labels(unplaced(tmp_path, "a"))
    (study / "move.csv").write_text("path,split\nslides/a.tiff,test")
    with pytest.raises(HistoloopError, match="both sides"):
        project.add(study / "move.csv")


def test_a_crop_does_not_take_a_slides_name_or_join_without_its_labels(project, tmp_path):
    with pytest.raises(BatchError, match="Two slides would be called"):
        project.import_labels(unplaced(tmp_path, "a", "b.png"))
    crops = unplaced(tmp_path, "a")
    (tmp_path / "one.png").write_text("cut short")
    with pytest.raises(BatchError, match="cannot be read"):
        project.import_labels(crops)
    assert list(project.slides) == list("abcd")


def test_a_dry_run_draws_the_labels_where_they_lie_and_saves_none(project, tmp_path):
    file = write_geojson(tmp_path / "a.geojson", feature("Mine", shapely.box(1024, 0, 1536, 384)))
    shown = run("import", project.folder, file, "--map", f"*={NAME}", "--dry-run").stdout
    assert f"a.geojson -> a: 0.786 mm² {NAME}\n  'Mine' is {NAME}" in shown
    assert labelled(project) == {}
    picture = np.asarray(Image.open(project.folder / "import-preview/a.geojson.alignment.png"))
    y, x = np.nonzero((picture[:675, -900:] == project.classes[1].rgb).all(axis=2))
    assert [x.min(), x.max(), y.max()] == pytest.approx([450, 675, 169], abs=3)


def test_a_folder_may_hold_pictures_and_a_scanners_xml(project, tmp_path):
    folder = tmp_path / "labels"
    write_geojson(folder / "a.geojson", feature(NAME, shapely.box(700, 500, 800, 600)))
    (folder / "scan.xml").write_text("<ScanInfo/>")
    project.import_labels(folder, dry_run=True, out=folder)
    assert [result.file.name for result in project.import_labels(folder)] == ["a.geojson"]
