import io
import shutil
from uuid import uuid4

import httpx
import numpy as np
import psutil
from making import labelled, run
from PIL import Image

from histoloop import Box, Project


def fill(server, state, region, meaning):
    (slide,) = (slide for slide in state["slides"] if slide["id"] == region["slide"])
    return server.client.edit("fill", slide, box=region["box"], meaning=meaning).json()["position"]


def test_only_the_links_holder_gets_in_and_only_from_its_own_page(server):
    client, slide = server.client, server.state()["slides"][0]
    paths = ["/", "/api/state", f"/api/slides/1/{slide['scan']}/image/256/0/0/0"]
    with httpx.Client(base_url=server.origin, trust_env=False) as stranger:
        for path in [*paths, "/?token=wrong", "/api/downloads/maps.zip", "/?token=é"]:
            assert stranger.get(path).status_code == 401
        assert stranger.post("/api/edits", json={}).status_code == 401
        assert "httponly" in stranger.get(server.link).headers["set-cookie"].lower()
        assert [stranger.get(path).status_code for path in paths] == [200] * 3
    for path in paths:
        assert client.get(path, headers={"Host": "example.test"}).status_code == 403
        assert client.get(path, headers={"Origin": "http://127.0.0.1:1"}).status_code == 403
        assert client.get(path, headers={"Histoloop-Project": "another"}).status_code == 401
    assert "default-src 'self'" in client.get("/").headers["content-security-policy"]
    process = psutil.Process(server.process.pid)
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
    assert server.link in run("serve", server.folder, ok=False).stderr

    helpers = process.children(recursive=True)
    server.kill()
    _, alive = psutil.wait_procs(helpers, 30, None)
    assert [each for each in alive if each.status() != psutil.STATUS_ZOMBIE] == []


def test_bad_requests_are_refused_and_a_repeat_is_saved_once(server, project):
    slide, dab = server.state()["slides"][0], {"points": [[900, 700]], "radius": 9, "meaning": 2}
    for wrong in (
        {"meaning": 99},
        {"scan": "another"},
        {"points": []},
        {"points": [[1e300, 0]]},
        {"points": [[1, 1]] * 50_001},
        {"id": "../x"},
    ):
        assert server.client.edit("stroke", slide, **dab | wrong).status_code in (400, 422)
    assert server.client.post("/api/edits", content=bytes(4_000_001)).status_code == 413
    tiles = f"/api/slides/1/{slide['scan']}"
    for path in ("image/256/0/99/0", "image/256/24/0/0", "map/256/0/0/0?model=../../x"):
        assert server.client.get(f"{tiles}/{path}").status_code in (400, 404)
    assert labelled(project) == {}
    id = uuid4().hex
    answers = [
        server.client.edit("stroke", slide, **dab, id=id, seconds=7).json() for _ in range(2)
    ]
    assert answers == [{"position": 1}] * 2
    assert server.client.get("/api/overview").json()["seconds"] == 7


def test_the_queue_refills_rounds_close_and_a_pinned_model_stays(server, project):
    state, seen = server.state(lambda state: state["queue"]), set()
    for number in range(10):
        region = state["queue"][0]
        seen.add(region["number"])
        position = fill(server, state, region, 2 + number % 2)
        state = server.state(lambda s, p=position: s["model_position"] >= p and s["queue_settled"])
        if number == 1:
            assert project.model().id == state["model"]
            server.client.post("/api/pin", json={"model": (pinned := state["model"])})
    state = server.state(lambda state: state["round"] == 3)
    assert len(seen) == 10
    assert len(state["queue"]) >= 3
    assert project.model().id == pinned != state["model"]
    project.unpin()
    assert project.model().id == state["model"]


def test_what_is_accepted_is_the_map_on_screen_and_not_the_newest(serve, trained, tmp_path):
    server = serve(trained.folder)
    state = server.state(lambda state: state["model"])
    slide, shown = state["slides"][3], state["model"]
    box = {"x": 700, "y": 500, "width": 400, "height": 400}

    def layer(name, model=""):
        url = f"/api/slides/{slide['id']}/{slide['scan']}/{name}"
        answer = server.client.get(url, params=box | {"size": 400, "model": model})
        return np.asarray(Image.open(io.BytesIO(answer.content)))[..., :3]

    on_screen = layer("map", shown)
    newest = shown
    for name in "abc":
        trained.add_labels(name, [("necrosis", Box(0, 0, 2048, 1536))])
        newest = server.state(lambda state, last=newest: state["model"] != last)["model"]
    assert (layer("map", newest) == on_screen).all(axis=2).mean() < 0.9
    server.client.edit("accept", slide, box=box, model=shown)
    assert (layer("map", newest) == on_screen).all(axis=2).mean() > 0.99
    assert (layer("labels") == on_screen).all(axis=2).mean() > 0.9


def test_labelling_starts_with_the_slides_that_can_be_read(serve, project, study):
    shutil.rmtree(project.folder / "cache")
    project.slides["b"].path.rename(study / "away.tiff")
    server = serve(project.folder)
    state = server.state(lambda state: state["queue"] and state["slides"][1]["problem"])
    assert "b.tiff" in state["slides"][1]["problem"]
    assert all(region["slide"] != 2 for region in state["queue"])
    fill(server, state, state["queue"][0], 2)
    assert server.state(lambda state: state["model"])["model"] == Project(project.folder).model().id


def test_a_helper_that_dies_is_replaced(server):
    state = server.state(lambda state: state["queue"])
    for helper in psutil.Process(server.process.pid).children():
        helper.kill()
    fill(server, state, state["queue"][0], 2)
    assert server.state(lambda state: state["model"] and not state["problems"])["round"] == 1
