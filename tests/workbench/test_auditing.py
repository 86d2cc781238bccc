import io

import numpy as np
from making import labelled
from PIL import Image
from playwright.sync_api import expect

from histoloop import Box


def test_an_audit_in_the_browser_is_blind_and_ends_in_a_score(sit, serve, trained, study):
    (study / "more.csv").write_text("path,split\nslides/d.tiff,train\n")
    trained.add(study / "more.csv")
    trained.remove("d")  # The others have labels, so they cannot be held out.
    before, server = labelled(trained), serve(trained.folder)
    reader = sit(server)
    page, model = reader.page, reader.new_map("")
    reader.click("Audit")
    reader.click("Set patients aside")
    expect(page.locator("aside")).to_contain_text("Add new patients", timeout=60_000)
    trained.add(study / "more.csv")
    reader.click("Set patients aside")
    expect(page.locator("aside")).to_contain_text("0 of 30 finished", timeout=60_000)
    assert reader.drawn() == "no map"

    first, *others = trained.audit()
    state = server.state(lambda state: all(slide["ready"] for slide in state["slides"]))
    slide, wider = state["slides"][3], Box(first.box.x, 0, first.box.width, 1536)
    for layer in ("map", "doubt"):
        address = f"/api/slides/{slide['id']}/{slide['scan']}/{layer}"
        answer = server.client.get(address, params=vars(wider) | {"size": 1536, "model": model})
        opacity = np.asarray(Image.open(io.BytesIO(answer.content)))[..., 3]
        assert opacity.any()
        assert not opacity[first.box.y : first.box.bottom].any()

    reader.press("a")
    expect(page.get_by_role("status")).to_contain_text("The audit is blind")
    reader.press("2")
    reader.drag((-100, -40), (100, 40))
    reader.press("3", "r", "n")
    expect(page.locator("aside")).to_contain_text("1 of 30 finished")
    expect(page.locator("button.reason")).to_contain_text("Region 2: 0% labelled")
    trained.reveal(others, study / "truth")
    expect(page.locator("aside")).to_contain_text("from 30 regions", timeout=60_000)
    mean = trained.evaluate().audit.mean
    expect(page.locator("tfoot")).to_contain_text(f"{mean.low:.2f} to {mean.high:.2f}")
    assert labelled(trained) == before
    reader.click("Add 10 regions")
    expect(page.locator("aside")).to_contain_text("30 of 40 finished")
