import csv
import shutil

import numpy as np
import openpyxl
import pytest
from known_slide import (
    GREY_UM2,
    TUMOR_UM2,
    WHITE_UM2,
    known_project,
    stained,
    write_known_slide,
)
from making import configured, damage_tile, run, write_pyramid
from PIL import Image
from pytest import approx  # noqa: PT013

from histoloop import BatchError, Box, Dab, HistoloopError, Project


@pytest.fixture(scope="module")
def _known(tmp_path_factory, encoder):
    folder = tmp_path_factory.mktemp("known")
    write_known_slide(folder / "a.tiff")
    write_known_slide(folder / "b.tiff", um_per_px=1)
    (folder / "list.csv").write_text(
        "path,patient,site,group\na.tiff,007,3-12,=1+1\nb.tiff,008,north,control\n"
    )
    known_project(folder, folder / "list.csv", encoder).train()
    return folder


@pytest.fixture
def known(_known, tmp_path):
    return Project(shutil.copytree(_known, tmp_path / "known") / "project")


def by_class(result, slide="a"):
    return {row["class"]: row for row in result.rows if row["slide"] == slide}


def um2(row, *columns):
    return approx([row[column] * 1e6 for column in columns], rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("from_labels", [False, True])
def test_areas_islands_and_dab_are_those_that_were_drawn(known, from_labels):
    result = known.measure(dab=True, islands=["Tumor"], from_labels=from_labels)
    columns = ("area_mm2", "measured_mm2", "dab_positive_mm2", "unread_mm2")
    for slide, scale in (("a", 0.5), ("b", 1)):
        _, grey, white, tumor, _ = by_class(result, slide).values()
        assert um2(grey, *columns) == [GREY_UM2, GREY_UM2, 10_800, 0]
        assert um2(tumor, *columns) == [TUMOR_UM2, TUMOR_UM2, 0, 0]
        assert um2(white, *columns) == [WHITE_UM2, WHITE_UM2, 3200, 0]
        assert um2(white, "slide_tissue_mm2", "slide_excluded_mm2") == [310_000, 10_000]
        assert grey["dab_positive_fraction"] == approx(10_800 / GREY_UM2)
        assert grey["tissue_share"] == approx(GREY_UM2 / 310_000)
        assert grey["slide_share"] == approx(GREY_UM2 / 590_000)
        assert (grey["dab_threshold"], grey["dab_um_per_px"]) == (0.2, scale)
        assert (tumor["islands"], grey["islands"]) == (3, 1)
        sizes = (f"island_{which}_mm2" for which in ("mean", "median", "largest"))
        assert um2(tumor, *sizes) == [TUMOR_UM2 / 3, 800, 10_000]
    columns = ("area_mm2", "x", "y", "distance_to_main_um", "border_grey", "border_white")
    islands = [row for row in result.islands if row["slide"] == "a"]
    assert [[row[column] for column in columns] for row in islands] == [
        [0.01, 380, 380, 0, 1, 0],
        [0.0008, 580, 580, 50, 1, 0],
        [0.0004, 1000, 340, 250, 0.5, 0.5],
    ]
    assert [set(row["borders"].split("; ")) for row in islands[1:]] == [{"grey"}, {"grey", "white"}]


def test_an_absent_class_is_blank_and_glass_is_not_tissue(known):
    rows = by_class(known.measure(slides="a", dab=True, from_labels=True))
    own = list(rows["grey"])[6 : list(rows["grey"]).index("slide_tissue_mm2")]
    assert {"area_mm2", "islands", "dab_positive_fraction", "measured_mm2"} < set(own)
    assert [rows["absent"][column] for column in own] == [None] * len(own)
    assert rows["tumor"]["dab_positive_fraction"] == 0
    assert rows["white"]["excluded_mm2"] is None  # Labels do not say what lay there.
    glass = rows["background"]
    assert [glass[c] for c in ("area_mm2", "tissue_share", "measured_mm2")] == [0.28, None, None]


@pytest.mark.parametrize(
    ("dab", "expected"), [(Dab(0.45), 1600), (Dab(0.05), 6800), (Dab(um_per_px=2), 3200)]
)
def test_the_threshold_and_scale_are_used_and_recorded(known, dab, expected):
    white = by_class(known.measure(slides="a", dab=dab, from_labels=True))["white"]
    assert um2(white, "dab_positive_mm2") == [expected]
    assert (white["dab_threshold"], white["dab_um_per_px"]) == (dab.threshold, dab.um_per_px)


def test_any_two_stains_are_unmixed():
    rng = np.random.default_rng(0)
    vectors = np.array([[0.8, 0.6, 0.0], [0.36, 0.48, 0.8]])
    hematoxylin, dab = rng.uniform(0, 0.5, (2, 40, 50))
    rule = Dab(
        hematoxylin_vector=(1.6, 1.2, 0), dab_vector=(0.36, 0.48, 0.8), white=(230, 240, 235)
    )
    rgb = stained(hematoxylin, dab, np.array([230, 240, 235]), vectors)
    assert rule.densities(rgb) == approx(dab, abs=0.01)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": float("nan")}, "optical density"),
        ({"threshold": 128}, "optical density"),
        ({"um_per_px": 0}, "cannot be measured at 0"),
        ({"dab_vector": (130, 80, 40)}, "not a stain vector"),
        ({"dab_vector": (0.65, 0.71, 0.29)}, "too alike"),
        ({"white": (1, 1, 1)}, "bare glass"),
    ],
)
def test_a_senseless_rule_is_refused(options, message):
    with pytest.raises(HistoloopError, match=message):
        Dab(**options)


def test_a_damaged_tile_is_unread_and_not_negative(tmp_path, encoder):
    path = write_known_slide(tmp_path / "a.tiff")
    damage_tile(path, 1 * 8 + 5)  # From (640, 128) to (768, 256) µm, all in white.
    white = by_class(known_project(tmp_path, path, encoder).measure(dab=True, from_labels=True))[
        "white"
    ]
    columns = ("area_mm2", "measured_mm2", "unread_mm2", "slide_unread_mm2", "dab_positive_mm2")
    assert um2(white, *columns) == [WHITE_UM2, WHITE_UM2 - 128**2, 128**2, 128**2, 3200]
    assert white["dab_positive_fraction"] == approx(3200 / (WHITE_UM2 - 128**2))


def test_a_models_map_is_measured_as_it_is_written(trained, study):
    before = trained.map("d").cleaned(5000).areas()
    trained.add_labels("d", [("excluded", Box(900, 600, 100, 50))])
    rows = by_class(trained.measure(split="test", smallest_island_um2=5000), "d")
    areas = trained.map("d").cleaned(5000).areas()
    assert {name: row["area_mm2"] or 0 for name, row in rows.items()} == approx(
        {name: mm2 for name, mm2 in areas.items() if name != "excluded"}, rel=1e-6
    )
    assert sum(row["excluded_mm2"] or 0 for row in rows.values()) == approx(0.02)
    for name, row in rows.items():
        assert (row["excluded_mm2"] or 0) == approx(before[name] - areas[name], abs=1e-6)
    assert rows["background"]["model"] == trained.model().id


def test_a_labelled_island_counts_however_small_and_the_models_specks_do_not(trained):
    before = trained.measure(slides="d", islands="tumor")
    assert before.rows[0]["speck_um2"] > 100
    assert min(row["area_mm2"] for row in before.islands) * 1e6 >= before.rows[0]["speck_um2"]
    trained.add_labels("d", [("tumor", Box(4, 4, 2, 2))])
    after = trained.measure(slides="d", islands="tumor").islands
    assert (len(after), after[-1]["area_mm2"]) == (len(before.islands) + 1, 16e-6)


def test_skipped_glass_is_not_unread_but_a_hole_in_the_map_is(trained, study):
    project = configured(trained, glass_class="")
    project.train()
    assert project.map("d").values()[0, 0] == 255
    assert project.measure(slides="d").rows[0]["slide_unread_mm2"] == 0
    pixels = project.slides["d"].read(project.slides["d"].grid(2)).rgb
    damage_tile(write_pyramid(study / "e.tiff", [pixels], 2), 3 * 8 + 3)
    project.add(study / "e.tiff")
    # A tile is 0.26 mm², and every cell of the model that touches it is lost.
    assert 0.26 < project.measure(slides="e").rows[0]["slide_unread_mm2"] < 0.33


def test_eosin_is_not_passed_off_as_dab(samples, tmp_path, encoder, caplog):
    slides = [samples / "slides/svs/CMU-1-Small-Region.svs", write_known_slide(tmp_path / "a.tiff")]
    known_project(tmp_path, slides, encoder).measure(dab=True, from_labels=True)
    assert "looks like eosin on: CMU-1-Small-Region. See" in caplog.text


def test_the_command_writes_tables_whose_text_stays_text(known, tmp_path):
    out = tmp_path / "out"
    done = run("measure", known.folder, "--out", out, "--dab-threshold", 0.45, "--islands", "tumor")
    assert "too coarsely for the DAB scale, and so measured at their own: b." in done.stderr
    with (out / "measurements.csv").open(encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    assert lines[1][:7] == ["a", "007", "3-12", "'=1+1", "train", "grey", "0.149"]
    assert (len(lines), lines[4][6]) == (10, "")
    assert lines[1][header.index("dab_vector")] == "0.26917 0.56824 0.77759"
    sheet = openpyxl.load_workbook(out / "measurements.xlsx").active
    assert [cell.value for cell in sheet[1]] == header
    assert [(cell.value, cell.data_type) for cell in sheet[3][1:4]] == [
        (text, "s") for text in ("007", "3-12", "=1+1")
    ]
    assert (sheet["G3"].value, sheet["G6"].value) == (0.149, None)
    assert len((out / "measurements.islands.csv").read_text().splitlines()) == 7
    picture = np.asarray(Image.open(out / "a.dab.overlay.png").convert("RGB"))
    assert (picture == (255, 0, 0)).all(axis=2).sum() > 10_000


def test_a_preview_writes_only_pictures(known, tmp_path):
    result = known.measure(tmp_path / "t.csv", "a", preview=True)
    assert (result.rows, result.pictures) == ([], [tmp_path / "t-pictures/a.dab.overlay.png"])
    assert not (tmp_path / "t.csv").exists()


def test_a_batch_goes_on_past_a_lost_slide_and_spares_an_edited_table(known, tmp_path):
    known.slides["a"].path.unlink()
    with pytest.raises(BatchError, match=r"a\.tiff") as failed:
        known.measure(tmp_path / "t.csv", dab=True, from_labels=True)
    assert {row["slide"] for row in failed.value.result.rows} == {"b"}
    assert "\nb,008,north" in (tmp_path / "t.csv").read_text()
    (tmp_path / "t.csv").write_text("notes")
    with pytest.raises(HistoloopError, match="has changed"):
        known.measure(tmp_path / "t.csv")


def test_dab_is_blank_on_a_grey_image(tmp_path, encoder, caplog):
    slide = write_pyramid(tmp_path / "a.tiff", [np.full((600, 1000, 3), 90, np.uint8)], 1)
    result = known_project(tmp_path, [slide], encoder).measure(
        tmp_path / "out", dab=True, from_labels=True
    )
    grey = by_class(result)["grey"]
    assert grey["dab_positive_fraction"] is grey["dab_positive_mm2"] is grey["measured_mm2"] is None
    assert um2(grey, "area_mm2") == [GREY_UM2]
    assert "With no colour" in caplog.text


def test_a_number_is_not_taken_for_a_dab_rule(known):
    with pytest.raises(HistoloopError, match=r"Dab\(threshold="):
        known.measure(dab=0.3)
