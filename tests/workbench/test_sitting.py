import csv
import json
import zipfile

import numpy as np
import pytest
import shapely
from making import labelled, write_pyramid
from playwright.sync_api import expect

from histoloop import Project

STROKE = (-100, -40), (0, 30), (100, -40)
REGION_MM2 = 0.32**2


def download(reader, name):
    with reader.page.expect_download() as started:
        reader.click(name)
    return started.value.path()


def test_a_whole_sitting(sit, server, project):
    reader = sit(server)
    page = reader.page
    expect(page.locator("button.reason")).to_contain_text("typical of much", timeout=60_000)
    reader.drag(*STROKE)
    first = reader.new_map("")
    one_stroke = labelled(project)
    assert list(one_stroke) == ["tumor"]

    # A second class changes the map on screen, beyond the stroke itself.
    reader.press("v")
    before = reader.screen()
    reader.press("3", "l")
    reader.drag((-150, 60), (150, 60), (150, 180), (-150, 180))
    reader.new_map(first)
    reader.press("v")
    assert (np.abs(reader.screen() - before).max(axis=2) > 10).mean() > 0.1
    two_strokes = labelled(project)

    reader.press("Control+z")
    reader.saved()
    assert labelled(project) == one_stroke
    page.reload()
    reader.drawn()
    reader.press("Control+Shift+z")
    reader.saved()
    assert labelled(project) == two_strokes

    # With the server dead, edits wait in the browser, even if the tab is closed.
    server.kill()
    reader.press("4", "r")
    expect(page.locator("#saving")).to_have_text("1 edit not saved")
    page.close()
    assert labelled(project) == two_strokes
    server.start()
    reader = sit(server)
    reader.saved()
    assert sum(labelled(project).values()) == pytest.approx(REGION_MM2, abs=1e-5)
    assert labelled(project).items() >= two_strokes.items()

    # An open tab carries on by itself.
    reader.page.locator("button.reason").wait_for()
    server.kill()
    reader.press("t")
    expect(reader.page.locator("#saving")).to_have_text("2 edits not saved")
    reader.page.get_by_label("Slide").select_option(label="d (test)")
    reader.page.wait_for_timeout(500)
    assert (
        reader.screen()[250:550, 300:700].std(axis=(0, 1)).max() < 1
    )  # Not the last slide's pixels.
    server.start()
    reader.saved()
    reader.new_map("")
    assert reader.screen()[250:550, 300:700].std(axis=(0, 1)).max() > 10

    reader.click("Overview")
    rows = list(csv.DictReader(download(reader, "Areas").read_text("utf-8").splitlines()))
    assert [float(r["area_mm2"]) for r in rows if r["class"] == "excluded"] == [
        pytest.approx(REGION_MM2)
    ]
    with zipfile.ZipFile(download(reader, "Maps")) as maps:
        assert {"d.ome.tiff", "d.geojson", "d.overlay.png", "areas.csv"} <= set(maps.namelist())
    assert "Labelled pixels" in download(reader, "Report").read_text("utf-8")


@pytest.mark.parametrize("sharpness", [1, 2])
def test_a_stroke_lands_on_the_pixels_under_the_pointer_at_every_zoom(
    sit, serve, tmp_path, encoder, sharpness
):
    pixels, centre = np.full((3000, 4200, 3), 250, np.uint8), np.array([2760, 1736])
    pixels[1720:1752, 2744:2776] = (0, 0, 255)
    slide = write_pyramid(tmp_path / "s.tiff", [pixels, pixels[2::4, 2::4]])
    project = Project.create(tmp_path / "p", slide, "background,tumor", encoder=encoder)
    reader = sit(serve(project.folder), device_scale_factor=sharpness)
    page, widths = reader.page, []
    reader.drawn()
    page.get_by_label("Slide").select_option("s")
    reader.press("m")

    def middle(flags):
        flags[:190, -200:] = False  # The overview shows the marker too.
        return np.argwhere(flags).mean(axis=0)[::-1] + 0.5

    for _ in range(4):
        page.wait_for_timeout(400)
        reader.drawn()
        red, _, blue = reader.screen().transpose(2, 0, 1)
        marker = middle(blue - red > 160)
        frame = page.locator(".viewer").bounding_box()
        page.mouse.click(*(marker + np.array([frame["x"], frame["y"]])))
        reader.saved()
        (file,) = project.export_labels(tmp_path / "out")
        dab = shapely.from_geojson(file.read_text())
        widths.append((dab.bounds[2] - dab.bounds[0]) / 24)  # Slide pixels to a screen pixel.
        assert np.abs(shapely.get_coordinates(dab.centroid) - centre).max() < 1.5 * widths[-1]

        page.wait_for_timeout(400)
        reader.drawn()
        reader.page.get_by_label("Labels opacity").fill("1")
        red, _, blue = reader.screen().transpose(2, 0, 1)
        assert np.abs(middle(red - blue > 200) - marker).max() < 2
        reader.press("Control+z")
        reader.saved()
        for _ in range(3):
            page.mouse.wheel(0, -150 * sharpness)
            page.wait_for_timeout(250)
    assert widths[0] > 2 > 0.5 > widths[-1]


def test_every_tool_paints_what_it_should(sit, server, project):
    reader = sit(server)
    page = reader.page
    page.locator("button.reason").wait_for()
    reader.press("p")
    for corner in ((-100, -100), (100, -100), (100, 100), (50, 50)):
        page.mouse.click(*reader.at(*corner))
    reader.press("Backspace")
    page.mouse.dblclick(*reader.at(-100, 100))
    reader.saved()
    square = labelled(project)["tumor"]
    assert square == pytest.approx(REGION_MM2 * (200 / (0.62 * 674)) ** 2, rel=0.02)

    reader.press("e")
    reader.drag((-150, 0), (150, 0))
    reader.drag((0, 0), (60, 60), button="right")  # It moves the view, and paints nothing.
    reader.saved()
    assert labelled(project)["tumor"] == pytest.approx(square * (1 - 24 / 200), rel=0.01)

    reader.press("3")
    pen = page.context.new_cdp_session(page)
    for kind, right in (("mousePressed", 200), ("mouseMoved", 260), ("mouseReleased", 260)):
        (x, y), buttons = reader.at(right, 0), int(kind != "mouseReleased")
        event = {"type": kind, "x": x, "y": y, "button": "left", "buttons": buttons}
        pen.send("Input.dispatchMouseEvent", event | {"pointerType": "pen", "clickCount": 1})
    reader.press("u")
    reader.drag((200, 100), (260, 100))
    reader.saved()
    assert labelled(project)["stroma"] == pytest.approx(square * (60 * 24 + 452) / 200**2, rel=0.02)
    assert list(labelled(project)) == ["tumor", "stroma"]


def test_a_skip_is_undone_before_the_stroke_that_preceded_it(sit, server, project):
    reader = sit(server)
    reader.page.locator("button.reason").wait_for()
    first, second, *_ = (region["number"] for region in server.state()["queue"])
    reader.drag(*STROKE)
    reader.press("n", "s")
    reader.saved()
    assert not {first, second} & {region["number"] for region in server.state()["queue"]}
    reader.press("Control+z")
    reader.saved()
    assert server.state()["queue"][0]["number"] == second
    assert list(labelled(project)) == ["tumor"]

    # A key in mid-stroke, or leaving a polygon open, loses nothing.
    reader.press("3")
    reader.page.mouse.move(*reader.at(0, 0))
    reader.page.mouse.down()
    reader.press("n")
    reader.page.mouse.up()
    reader.press("4", "p")
    for corner in STROKE:
        reader.page.mouse.click(*reader.at(corner[0], corner[1] + 100))
    reader.click("Brush")
    reader.saved()
    assert list(labelled(project)) == ["tumor", "stroma", "lymphocytes"]


def test_two_tabs_keep_each_others_work(sit, server, project):
    one, two = sit(server), sit(server)
    for reader, key in ((one, "2"), (two, "3")):
        reader.page.locator("button.reason").wait_for()
        reader.press(key, "b")
    one.drag((-100, -80), (100, -80))
    two.drag((-100, 80), (100, 80))
    two.saved()
    assert list(labelled(project)) == ["tumor", "stroma"]
    one.press("Control+z", "Control+z")
    one.saved()
    assert list(labelled(project)) == ["stroma"]


def test_accepting_finding_grading_pinning_and_changing_classes(sit, serve, trained, tmp_path):
    reader, drawn = sit(serve(trained.folder)), labelled(trained)
    page = reader.page
    page.locator("button.reason").wait_for()
    reader.new_map("")
    reader.press("a")
    reader.saved()
    assert sum(labelled(trained).values()) == pytest.approx(sum(drawn.values()) + REGION_MM2, 1e-4)

    reader.press("f")
    page.mouse.click(*reader.at(0, 0))
    expect(page.locator(".lookalikes li")).to_have_count(24, timeout=60_000)
    reader.click("Add all to the queue")
    page.locator(".lookalikes").wait_for(state="hidden")
    assert "looks like what you pointed at" in {region.reason for region in trained.suggest(20)}

    reader.click("Grade")
    page.locator(".grades").wait_for()
    reader.press(*"55555", " ", "1", "2", "ArrowRight", "q")
    expect(page.locator("button.reason")).to_contain_text("its map was graded 1.5", timeout=60_000)

    reader.click("Overview")
    expect(page.locator(".sheet li")).to_have_count(4, timeout=60_000)
    certainties = [int(t.split("%")[0]) for t in page.locator(".sheet small").all_text_contents()]
    assert certainties == sorted(certainties)
    reader.click("Pin")
    expect(page.locator("#chosen")).to_contain_text("round 1, whatever")

    reader.click("Classes")
    reader.click("Withdraw 1 accepted map")
    reader.saved()
    assert labelled(trained) == drawn
    name = '<img src=x onerror="throw 1">'
    page.get_by_label("Name of tumor").fill(name)
    reader.press("Tab")
    page.get_by_label("Colour of stroma").fill("#123456")
    page.get_by_label("New class").fill("nerve")
    reader.press("Enter")
    page.get_by_label("Name of nerve").wait_for()
    page.get_by_label("Merge lymphocytes").select_option("stroma")
    page.get_by_label("Name of lymphocytes").wait_for(state="detached")
    reader.click("Label")
    expect(page.locator(".meanings")).to_contain_text(name)
    assert [c.name for c in trained.classes] == ["background", name, "stroma", "necrosis", "nerve"]
    assert sum(labelled(trained).values()) == pytest.approx(sum(drawn.values()), abs=1e-5)
    (file, *_) = trained.segment(tmp_path / "maps", "d", formats=["geojson"]).files
    looks = [f["properties"]["classification"] for f in json.loads(file.read_text())["features"]]
    assert {"name": "stroma", "color": [0x12, 0x34, 0x56]} in looks
    assert "lymphocytes" not in {look["name"] for look in looks}
