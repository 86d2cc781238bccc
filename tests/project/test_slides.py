import shutil
import sqlite3

import pytest
from making import labelled, noise_image, write_pyramid
from PIL import Image

from histoloop import BatchError, Box, HistoloopError, Project
from histoloop.slides.isolation import stop_decoders

SQUARE = [("tumor", Box(900, 700, 100, 100))]


def images(folder, rows):
    for index, row in enumerate(rows):
        Image.fromarray(noise_image(8, 8, seed=index)).save(folder / row.split(",")[0])
    (folder / "list.csv").write_text("\n".join(["path,patient,split", *rows]))
    return folder / "list.csv"


def create(slides, name="p", **options):
    return Project.create(
        slides.parent / name, slides, "background,a", slide_um_per_px=1, **options
    )


def splits(project):
    return {slide.name: slide.split for slide in project.status().slides}


def test_a_patient_on_both_sides_is_an_error_and_makes_no_project(tmp_path):
    with pytest.raises(HistoloopError, match="Patient P1 is on both sides"):
        create(images(tmp_path, ["a.png,P1,train", "b.png,p1 ,test"]))
    assert create(images(tmp_path, ["a.png,P1,train", "b.png,p2,test"])).status().rounds == 0


def test_one_scan_under_two_names_cannot_be_on_both_sides(tmp_path):
    slides = images(tmp_path, ["a.png,,train", "b.png,,test"])
    shutil.copy(tmp_path / "a.png", tmp_path / "b.png")
    with pytest.raises(HistoloopError, match="same scan is on both sides"):
        create(slides)


def test_a_new_slide_follows_its_patient(tmp_path):
    project = create(images(tmp_path, ["a.png,p1,train", "b.png,p2,test"]))
    project.add(
        images(tmp_path, ["a.png,,", "b.png,,", "c.png,p2,", "d.png,p3,"]), slide_um_per_px=1
    )
    assert splits(project) == {"a": "train", "b": "test", "c": "test", "d": "train"}
    with pytest.raises(HistoloopError, match="both sides"):
        project.add(images(tmp_path, ["a.png,p2,"]))


def test_a_seeded_share_of_patients_is_held_out(tmp_path):
    slides = images(tmp_path, [f"s{i}.png,p{i // 2}," for i in range(20)])
    draws = [
        splits(create(slides, f"p{i}", test_share=0.3, seed=s)) for i, s in enumerate([1, 1, 2])
    ]
    assert draws[0] == draws[1] != draws[2]
    assert list(draws[0].values()).count("test") == 6
    assert all(draws[0][f"s{i}"] == draws[0][f"s{i + 1}"] for i in range(0, 20, 2))


def test_init_goes_on_past_a_bad_slide(tmp_path):
    slides = images(tmp_path, ["a.png,,", "b.png,,"])
    (tmp_path / "a.png").write_bytes(b"not an image")
    with pytest.raises(BatchError, match=r"a\.png cannot be opened"):
        create(slides)
    assert list(Project(tmp_path / "p").slides) == ["b"]


def test_the_list_overrides_a_pixel_size_but_the_option_does_not(project, study, caplog):
    project.add(study / "slides", slide_um_per_px=9)
    assert project.slides["a"].um_per_px == 2
    (study / "more.csv").write_text("path,um_per_px\nslides/a.tiff,3\n")
    assert project.add(study / "more.csv").updated == ["a"]
    assert "a.tiff records 2 µm/px" in caplog.text
    project.add(study / "slides")
    assert project.slides["a"].um_per_px == 3


def test_another_slide_of_the_same_name_is_refused(project, tmp_path):
    with pytest.raises(HistoloopError, match="Rename one"):
        project.add(write_pyramid(tmp_path / "A.tif", [noise_image(256, 256)]))


def test_removing_is_reversible_and_keeps_labels(project, study):
    project.add_labels("a", SQUARE)
    project.remove("a")
    assert (labelled(project), project.status().removed) == ({}, ["a"])
    assert "a" not in {region.slide for region in project.suggest(12)}
    assert project.add(study / "slides/a.tiff").restored == ["a"]
    assert labelled(project) == {"tumor": 0.04}


def test_the_project_and_its_slides_can_each_move(project, study, tmp_path):
    project.add_labels("a", SQUARE)
    stop_decoders()
    moved = Project(shutil.move(study / "project", tmp_path / "deeper" / "project"))
    assert not any(slide.missing for slide in moved.status().slides)
    shutil.move(study / "slides", tmp_path / "archive")
    assert all(slide.missing for slide in moved.status().slides)
    moved.add(tmp_path / "archive")
    assert all(slide.embedded == 1 and not slide.missing for slide in moved.status().slides)
    assert (labelled(moved), splits(moved)["d"]) == ({"tumor": 0.04}, "test")


def test_labels_are_held_out_after_a_rescan_and_return_with_the_old_file(project, study, caplog):
    project.add_labels("a", SQUARE)
    path = study / "slides/a.tiff"
    original = path.read_bytes()
    write_pyramid(path, [noise_image(1024, 1024)], 2)
    first = project.status().slides[0]
    assert (first.labels_held_out, first.embedded, first.width, labelled(project)) == (
        True,
        0,
        1024,
        {},
    )
    assert "a.tiff is a different scan" in caplog.text
    path.write_bytes(original)
    assert labelled(project) == {"tumor": 0.04}


def test_a_project_from_a_newer_release_is_refused(project):
    connection = sqlite3.connect(project.folder / "histoloop.sqlite")
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    with pytest.raises(HistoloopError, match="Upgrade"):
        Project(project.folder)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("um_per_px = -1", "bad value for um_per_px"),
        ("um_per_px = 2\nregion = 1", "no setting called 'region'"),
        ("um_per_px = 0,5", "cannot be read"),
    ],
)
def test_a_mistake_in_the_settings_is_named(project, line, message):
    (project.folder / "histoloop.toml").write_text(line)
    with pytest.raises(HistoloopError, match=message):
        Project(project.folder)


def test_a_site_in_another_letter_case_is_the_same_site(project, study):
    (study / "sites.csv").write_text("path,site\nslides/a.tiff,North\nslides/b.tiff,NORTH\n")
    project.add(study / "sites.csv")
    assert [slide.site for slide in project.status().slides] == ["North", "North", None, None]


def test_labels_on_a_test_slide_are_no_reason_to_train_again(trained, study):
    trained.import_labels(study / "truth/d.png")
    assert not trained.status().labels_changed
    trained.import_labels(study / "truth/a.png")
    assert trained.status().labels_changed
