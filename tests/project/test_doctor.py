import json
import shutil

from making import configured, damage_tile, noise_image, run, write_pyramid

from histoloop import doctor


def outcomes(checkup):
    return {check.subject: check.outcome for check in checkup.checks}


def test_every_slide_is_checked_past_a_bad_one(project, study):
    for name in ("cut", "torn"):
        project.add(write_pyramid(study / f"{name}.tiff", [noise_image(512, 512)], 2))
    (study / "slides/b.tiff").unlink()
    (study / "cut.tiff").write_bytes((study / "cut.tiff").read_bytes()[:400_000])
    for tile in range(4):
        damage_tile(study / "torn.tiff", tile)
    result = run("doctor", project.folder, "--json", ok=False)
    checks = {check["subject"]: check for check in json.loads(result.stdout)["checks"]}
    expected = dict.fromkeys(["installation", "weights", "slide a", "slide d"], "ok")
    expected |= {"slide b": "error", "slide cut": "error", "slide torn": "warning"}
    assert {subject: checks[subject]["outcome"] for subject in expected} == expected
    assert "cut.tiff is incomplete" in checks["slide cut"]["detail"]
    assert "2 checks failed" in result.stderr
    assert "leaked" not in result.stderr


def test_only_what_is_left_to_embed_counts(project):
    assert doctor(project.folder).embedding_seconds == 0
    shutil.rmtree(project.folder / "cache/features")
    checkup = doctor(project.folder)
    assert checkup.ok
    assert checkup.embedding_seconds > 0
    assert checkup.checks[-1].detail.endswith("for 4 slides.")


def test_a_wrong_device_and_lost_weights_do_not_stop_the_other_checks(project, tmp_path):
    configured(project, encoder=str(tmp_path / "gone"))
    checkup = doctor(project.folder, device="abacus")
    found = outcomes(checkup)
    assert (found["device"], found["weights"], found["slide c"]) == ("error", "error", "ok")
    assert (checkup.ok, checkup.embedding_seconds) == (False, None)
