import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

from making import run
from serving import PASSWORD, Client

from histoloop import Accounts
from histoloop.server.app import ROUTES

EVERYONE, LABELLERS = {"owner", "reader", "viewer"}, {"owner", "reader"}
OVERSEERS, OWNER, OPEN = {"owner", "viewer"}, {"owner"}, {"stranger", *EVERYONE}
ACCESS = {
    "GET /state": EVERYONE,
    "GET /slides/{slide}/{scan}/{layer}": EVERYONE,
    "GET /slides/{slide}/{scan}/{layer}/{side}/{level}/{column}/{row}": EVERYONE,
    "GET /lookalikes": EVERYONE,
    "GET /overview": EVERYONE,
    "GET /audit": EVERYONE,
    "POST /viewed": EVERYONE,
    "POST /edits": LABELLERS,
    "POST /queue": LABELLERS,
    "POST /grading": LABELLERS,
    "POST /grading/worst": LABELLERS,
    "POST /uploads": LABELLERS,
    "PUT /uploads/{id}/{file}": LABELLERS,
    "POST /uploads/{id}/discard": LABELLERS,
    "GET /agreement": OVERSEERS,
    "GET /downloads/{name}": OVERSEERS,
    "POST /downloads/{name}": OVERSEERS,
    "POST /audit": OWNER,
    "POST /classes": OWNER,
    "POST /merges": OWNER,
    "POST /pin": OWNER,
    "POST /fusion": OWNER,
    "POST /slides/{slide}/remove": OWNER,
    "GET /people": OWNER,
    "POST /people/invite": OWNER,
    "POST /people/change": OWNER,
    "POST /people/revoke": OWNER,
    "POST /session": OPEN,
    "POST /invitation": OPEN,
    "POST /password": OPEN,
    "POST /sign-out": EVERYONE,
}


def test_every_route_admits_only_its_roles(shared):
    routes = [f"{m} {r.path}" for each in ROUTES for r in each.router.routes for m in r.methods]
    assert sorted(routes) == sorted(ACCESS)
    clients = {role: shared.invite(role, role=role, neutral=False) for role in ("reader", "viewer")}
    clients |= {"owner": shared.owner, "stranger": Client(shared.origin)}
    slide = shared.owner.state()["slides"][3]
    values = {"slide": slide["id"], "scan": slide["scan"], "side": 256, "name": "labels.zip"}
    values |= {"id": "0" * 16} | dict.fromkeys(("level", "column", "row", "file"), 0)
    layers = dict.fromkeys(("image", "labels", "map", "doubt"), EVERYONE)
    layers |= dict.fromkeys(("fused", "differences"), OVERSEERS)
    for route, roles in ACCESS.items():
        method, path = route.split()
        for layer, allowed in layers.items() if "{layer}" in path else [("", roles)]:
            for role, client in clients.items():
                url = "api" + path.format(layer=layer, **values)
                status = client.request(method, url, json={}).status_code
                refusal = 401 if role == "stranger" else 403
                assert (
                    status not in (401, 403, 405, 500) if role in allowed else status == refusal
                ), (role, url)


def test_nothing_but_the_page_is_open_and_the_old_token_is_not(serve, project):
    alone = serve(project.folder)
    alone.kill()
    server = serve(project.folder, "--owner", "Owner")
    stranger = Client(server.origin, follow_redirects=True)
    assert "<title>" in stranger.get(f"/?token={alone.token}").text
    for path in ("api/state", "api/unknown", "api//state", "/api/session/../state"):
        assert stranger.get(path, headers=alone.client.headers).status_code == 401
    for path in ("openapi.json", "docs", "%2e%2e/sharing.sql"):
        assert stranger.get(path).status_code == 404
    assert stranger.post("api/session", content=bytes(5000)).status_code == 413
    assert (project.folder / "sharing.sqlite").stat().st_mode & 0o077 == 0


def test_a_link_works_once_and_expires_and_a_revoked_reader_is_out_at_once(shared):
    def join(link, password=PASSWORD):
        return stranger.post(
            "api/password", json={"token": link.split("=")[1], "password": password}
        )

    def sign_in(name):
        return stranger.post("api/session", json={"name": name, "password": PASSWORD}).status_code

    stranger, folder = Client(shared.origin), shared.folder
    brief = Accounts(folder).invite("Reader", days=1e-6)
    time.sleep(0.1)
    assert "expired" in join(brief).text
    replaced, link = (run("invite", folder, "reader").stdout.strip() for _ in range(2))
    assert join(replaced).status_code == 400
    assert "too easy" in join(link, "short").text
    reader = shared.join(link)
    assert join(link).status_code == 400
    assert (sign_in(" READER "), sign_in("Nobody")) == (200, 400)
    stored = (folder / "sharing.sqlite").read_bytes()
    assert b"$argon2id$" in stored
    assert PASSWORD.encode() not in stored

    state = reader.state()
    dab = {"points": [[900, 700]], "radius": 9, "meaning": 2}
    assert reader.edit("stroke", state["slides"][0], **dab).is_success
    as_owner = {"Histoloop-Project": state["project"]}
    assert shared.owner.get("api/state", headers=as_owner).status_code == 401
    run("revoke", folder, "Reader")
    assert reader.get("api/state").status_code == stranger.get("api/state").status_code == 401
    assert sign_in("Reader") == 400
    assert [(p["name"], p["edits"]) for p in shared.owner.get("api/people").json()][1] == (
        "Reader",
        1,
    )
    assert "only owner" in run("revoke", folder, "Owner", ok=False).stderr
    listed = json.loads(run("accounts", folder, "--json").stdout)
    assert [(each["revoked"], "session" in each) for each in listed] == [
        (False, False),
        (True, False),
    ]

    copied = Client(shared.origin, cookies=shared.owner.cookies)
    assert copied.get("api/state").is_success
    shared.owner.ask("sign-out")
    assert copied.get("api/state").status_code == 401


def test_failed_attempts_are_limited_even_when_made_at_once(shared):
    def sign_in(name, password):
        body = {"name": name, "password": password}
        return Client(shared.origin).post("api/session", json=body).status_code

    shared.invite("Other")
    with ThreadPoolExecutor(12) as threads:
        statuses = sorted(threads.map(sign_in, ["Owner", "owner "] * 6, map(str, range(12))))
    assert statuses == [400] * 5 + [429] * 7
    assert sign_in("Owner", PASSWORD) == 429
    assert [sign_in("Other", PASSWORD) for _ in range(6)] == [200] * 6
    shared.join(Accounts(shared.folder).invite("Owner"))
    assert sign_in("Owner", PASSWORD) == 200


def test_neutral_names_hold_in_errors_too(shared, study):
    secret = study / "slides" / "surname-1970.tiff"
    secret.write_bytes((study / "slides" / "a.tiff").read_bytes() + b"\0")
    run("add", shared.folder, secret)
    reader, viewer = shared.invite("Reader"), shared.invite("Viewer", role="viewer", neutral=True)
    slide = reader.state(lambda state: len(state["slides"]) == 5)["slides"][4]
    assert slide["name"] == "Slide 5"
    secret.unlink()
    told = json.dumps(reader.state(lambda state: state["slides"][4]["problem"]))
    tile = f"api/slides/5/{slide['scan']}/image/256/0/0/0"
    told += reader.get(tile).text + reader.get("api/overview").text + viewer.get(tile).text
    assert not re.search("surname|tiff", told)
    assert "surname" in shared.owner.get(tile).text
    assert viewer.post("api/downloads/maps.zip").status_code == 403
