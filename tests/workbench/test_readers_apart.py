import io
from collections import Counter

import numpy as np
from making import configured
from PIL import Image

from histoloop import Box, Project


def picture(client, state, region, layer, **query):
    (slide,) = (slide for slide in state["slides"] if slide["id"] == region["slide"])
    url = f"api/slides/{slide['id']}/{slide['scan']}/{layer}"
    answer = client.get(url, params=region["box"] | {"size": 80, "model": state["model"]} | query)
    return np.asarray(Image.open(io.BytesIO(answer.raise_for_status().content)))


def fill(client, state, region, meaning):
    (slide,) = (slide for slide in state["slides"] if slide["id"] == region["slide"])
    return client.edit("fill", slide, box=region["box"], meaning=meaning).raise_for_status()


def test_readers_get_different_regions_but_for_the_set_share(serve, project):
    configured(project, sharing={"blind_share": 0.25, "blind_readers": 2}, region_um=160)
    server = serve(project.folder, "--owner", "Owner")
    owner, given, blind = server.join(server.link), Counter(), set()
    readers = [server.join(owner.ask("people/invite", name=name)) for name in "ABC"]
    for turn in range(24):
        reader = readers[turn % 3]
        state = reader.state(lambda state: state["queue"])
        fill(reader, state, region := state["queue"][0], 2 + turn % 2)
        given[region["number"]] += 1
        blind |= {region["number"]} if "blind" in region["reason"] else set()
        if turn == 12:  # Who has what outlasts the server.
            server.kill()
            server.start()
    waiting = [region for reader in readers for region in reader.state()["queue"]]
    given.update(region["number"] for region in waiting)
    blind |= {region["number"] for region in waiting if "blind" in region["reason"]}
    assert {given[number] for number in given.keys() - blind} == {1}
    assert max(given[number] for number in blind) == 2
    assert 0 <= len(blind) - len(given) / 4 < 1


def test_a_reader_is_sent_nothing_of_anothers_work(shared):
    first, second = shared.invite("First"), shared.invite("Second")
    viewer = shared.invite("Viewer", role="viewer")
    state = first.state(lambda state: state["queue"] and state["model"])
    blind, single = state["queue"][:2]
    assert "blind" in blind["reason"]
    before = second.state(lambda state: state["queue"])
    assert [r["number"] for r in before["queue"] if r in state["queue"]] == [blind["number"]]
    map_before = picture(second, state, single, "map")

    position = [fill(first, state, region, 4) for region in (blind, single)][-1].json()["position"]
    after = second.state(lambda state: state["model_position"] >= position)
    assert blind in after["queue"]
    for key in ("classes", "position", "readers"):
        assert after[key] == before[key]
    assert [s["revision"] for s in after["slides"]] == [s["revision"] for s in before["slides"]]
    for layer in ("labels", "map", "doubt"):
        assert not picture(second, after, blind, layer, reader="First").any()
    assert not picture(second, after, single, "labels").any()
    assert (picture(second, state, single, "map") == map_before).all()
    assert not picture(shared.owner, after, blind, "labels").any()
    for client, layer in ((first, "labels"), (viewer, "labels"), (shared.owner, "fused")):
        assert picture(client, after, blind, layer)[..., 3].mean() > 250

    (slide,) = (slide for slide in state["slides"] if slide["id"] == blind["slide"])
    assert "blind" in second.edit("accept", slide, box=blind["box"], model=after["model"]).text
    fill(second, after, blind, 2)
    (pair,) = (
        p for p in Project(shared.folder).agreement().pairs if p.readers == ("First", "Second")
    )
    assert (round(pair.mm2, 4), pair.dice["tumor"]) == (0.1024, 0)


def test_a_reader_changes_only_their_own_work(shared):
    first, second = shared.invite("First"), shared.invite("Second")
    state = first.state(lambda state: state["queue"])
    slide, dab = state["slides"][0], {"points": [[900, 700]], "radius": 9, "meaning": 2}
    first.edit("stroke", slide, **dab, id="a" * 32)
    assert second.edit("undo", target="a" * 32).status_code == 403
    assert second.edit("ruling", slide, **dab).status_code == 403
    assert second.edit("withdraw").status_code == 403
    assert first.edit("undo", target="a" * 32).is_success
    blind, single = state["queue"][:2]
    second.edit("skip", region=single["number"])
    first.edit("skip", region=blind["number"])
    assert [region in first.state()["queue"] for region in (blind, single)] == [False, True]
    assert blind in second.state()["queue"]


def test_earlier_work_with_no_name_is_the_first_owners(serve, project):
    project.add_labels("a", [("tumor", Box(400, 600, 200, 100))])
    server = serve(project.folder, "--owner", "Owner")
    owner, box = server.join(server.link), {"x": 400, "y": 600, "width": 200, "height": 100}
    state = owner.state()
    assert picture(owner, state, {"slide": 1, "box": box}, "labels")[..., 3].mean() > 250
    project.add_labels("a", [("stroma", Box(400, 600, 100, 100))])
    assert owner.state(lambda s: s["position"] > state["position"])["readers"] == ["Owner"]
    assert project.agreement().pairs == []


def test_a_revoked_readers_regions_go_to_others(serve, project):
    configured(project, sharing={"blind_readers": 2})
    server = serve(project.folder, "--owner", "Owner")
    owner = server.join(server.link)
    first, second, third = (server.join(owner.ask("people/invite", name=name)) for name in "ABC")
    blind, single, _ = first.state(lambda state: len(state["queue"]) == 3)["queue"]
    assert blind in second.state()["queue"]
    owner.ask("people/revoke", name="A")
    assert third.state()["queue"][:2] == [blind, single]


def test_a_later_reader_gets_the_earlier_ones_blind_regions_before_any_new_one(serve, project):
    configured(project, sharing={"blind_share": 0.5}, region_um=160)
    server = serve(project.folder, "--owner", "Owner")
    owner, blind = server.join(server.link), {"A": set(), "B": set()}
    readers = {name: server.join(owner.ask("people/invite", name=name)) for name in blind}
    for name in "A" * 8 + "B" * 10:
        state = readers[name].state(lambda state: len(state["queue"]) >= 3)
        blind[name] |= {
            region["number"] for region in state["queue"] if "blind" in region["reason"]
        }
        fill(readers[name], state, state["queue"][0], 2)
    assert len(blind["A"]) >= 4
    assert blind["A"] <= blind["B"]
