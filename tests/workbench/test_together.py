import sqlite3
from contextlib import closing

import numpy as np
import pytest
from making import run
from playwright.sync_api import expect
from serving import PASSWORD

from histoloop import Project
from histoloop.demo.slides import GeneratedSlide

REGION_MM2 = 0.32**2


def joined(reader):
    for field in ("Password", "Once more"):
        reader.page.get_by_label(field).fill(PASSWORD)
    reader.click("Join")
    reader.page.get_by_role("button", name="Sign out").wait_for()
    return reader


def share_of(reader, color):
    """Of the pixels near the viewer's centre, those that are tinted with this colour."""
    reader.drawn()
    pixels = reader.screen()[240:440, 400:600].reshape(-1, 3).astype(float)
    return (np.abs(pixels - color).max(axis=1) < 105).mean()


def test_two_readers_and_an_owner(sit, serve, project, study, tmp_path):
    expect.set_options(timeout=60_000)
    server = serve(project.folder, "--owner", "Owner")
    owner, readers = joined(sit(server, server.link)), []
    owner.click("People")
    for name in ("First", "Second"):
        owner.page.get_by_placeholder("Name").fill(name)
        owner.click("Make a link")
        link = owner.page.get_by_label(f"Send this to {name}").input_value()
        readers.append(joined(sit(server, link)))
    first, second = readers
    expect(first.page.locator("nav button")).to_have_text(["Label", "Grade", "Overview", "Upload"])

    for reader in readers:
        expect(reader.page.locator("button.reason small")).to_contain_text("Slide ")
        for _ in range(3):
            if "blind" in reader.page.locator("button.reason").inner_text():
                break
            reader.press("n")
        expect(reader.page.locator("button.reason")).to_contain_text("blind")
    second.drawn()
    before = second.screen()
    first.press("2", "r")
    first.saved()
    second.page.get_by_text("Map up to date").wait_for()
    assert second.drawn() == "no map"
    assert (second.screen() == before)[240:440, 400:600].all()
    second.press("3", "l")
    second.drag((0, -240), (240, -240), (240, 240), (0, 240))
    second.press("2", "r")
    second.saved()

    owner.click("Agreement")
    expect(owner.page.locator("details")).to_contain_text("tumorDice 0.67")
    expect(owner.page.locator("button.reason")).to_contain_text("0.051 mm² in dispute")
    assert share_of(owner, (255, 90, 0)) == pytest.approx(0.5, abs=0.1)
    owner.page.get_by_label("Fuse by").select_option("staple")
    tied = project.train().card.labelled_mm2  # Its stroma is the lasso's, outside the region.
    owner.click("Second is right")
    expect(owner.page.locator("button.reason")).to_contain_text("Settled")
    learnt = project.train().card.labelled_mm2
    halves = [tied["tumor"], learnt["tumor"], learnt["stroma"] - tied["stroma"]]
    assert halves == pytest.approx([REGION_MM2 / 2] * 3, rel=0.02)
    assert (project.agreement().fusion, project.agreement().pairs[0].dice["stroma"]) == (
        "staple",
        0,
    )

    owner.press("Control+z")
    expect(owner.page.locator("button.reason")).to_contain_text("in dispute")
    owner.press("Control+Shift+z")
    expect(owner.page.locator("button.reason")).to_contain_text("Settled")

    # An upload of several parts, cut off after the first.
    GeneratedSlide(1024, 768, um_per_px=2, seed=9).write(file := tmp_path / "case-123.tiff")
    file.write_bytes(file.read_bytes() + bytes(9_000_000))
    offsets = []
    first.page.on("request", lambda request: offsets.extend(request.url.split("offset=")[1:]))
    endings = ["goes on once it is back", "Mapped."]
    # It is never unrouted, which can strand a request that the page has just made.
    first.page.route(
        "**/*offset=4000000", lambda route: route.abort() if endings[1:] else route.continue_()
    )
    while endings:
        first.click("Upload")
        first.page.get_by_label("Choose files").set_input_files(file)
        first.click("Send")
        first.page.get_by_text(endings[0]).wait_for()
        first.page.reload()
        endings.pop(0)
    assert (offsets.count("0"), offsets[-1]) == (1, "8000000")
    first.click("Open Slide 5")
    model = first.new_map("")
    first.press("4", "b")
    first.drag((-60, 0), (60, 0))
    first.new_map(model)

    first.click("Grade")
    first.page.locator(".grades").wait_for()
    first.press(*"3333")
    first.saved()
    owner.click("Overview")
    with owner.page.expect_download() as started:
        owner.click("Report")
    assert "Agreement between readers" in started.value.path().read_text()

    owner.click("People")
    owner.click("Revoke Second")
    second.page.get_by_text("You are signed out").wait_for()
    first.click("Sign out")
    for field, text in (("Name", "first"), ("Password", PASSWORD)):
        first.page.get_by_label(field).fill(text)
    first.click("Sign in")
    first.saved()

    run("backup", project.folder, "--out", tmp_path / "backup")
    assert Project(tmp_path / "backup").agreement() == project.agreement()
    with closing(sqlite3.connect(tmp_path / "backup" / "histoloop.sqlite")) as database:
        authors = database.execute("SELECT reader, source FROM edits WHERE slide").fetchall()
        assert database.execute("SELECT DISTINCT reader FROM grades").fetchall() == [("First",)]
    assert set(authors) == {("First", "drawn"), ("Second", "drawn"), ("Owner", "settled")}
