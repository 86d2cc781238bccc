from time import monotonic

import numpy as np
import pytest
from making import noise_image, run, write_pyramid

from histoloop import Box, Grid
from histoloop.methods.cells import Cells
from histoloop.methods.final_pass import search
from histoloop.methods.glance import for_picture
from histoloop.methods.head import Recipe, fit_head


def cells_of(points, classes):
    n = len(points)
    targets = np.eye(2, dtype=np.float32)[classes.astype(int)]
    return Cells(np.float32(points), targets, np.arange(n) % 6, np.ones(n, bool))


def test_landmarks_let_a_class_have_two_looks():
    points = np.random.default_rng(0).uniform(-1, 1, (600, 2))
    cells = cells_of(points, points[:, 0] * points[:, 1] > 0)

    def accuracy(recipe):
        head = fit_head(cells.features[:300], cells.targets[:300], recipe, 0)
        return (head(cells.features[300:]) * cells.targets[300:]).sum(axis=1).round().mean()

    assert accuracy(Recipe(landmarks=0)) < 0.7
    assert accuracy(Recipe()) > 0.9


def test_the_final_pass_keeps_another_model_only_if_it_is_better_and_there_is_time():
    points, far = np.random.default_rng(0).uniform(-1, 1, (900, 2)), monotonic() + 1e6
    stripes = cells_of(points, np.sin(7 * points[:, 0]) > 0)
    assert search(stripes, stripes, 0, far).recipe.sharpness > 1
    assert search(stripes, stripes, 0, monotonic())[::2] == (Recipe(), 0)
    apart = cells_of(points + 2 * np.sign(points), points[:, 0] > 0)
    assert search(apart, apart, 0, far)[::2] == (Recipe(), 8)


def test_train_with_minutes_says_what_the_final_pass_found(trained):
    assert "The final pass tried 8 of 8" in run("train", trained.folder, "--minutes", 60).stderr
    assert [stage.name for stage in trained.model().card.stages] == ["final pass", "regression"]
    assert trained.model().card.validation_iou


def test_the_final_pass_needs_labels_to_hold_back(project, caplog):
    project.add_labels("a", [("tumor", Box(900, 700, 99, 99)), ("stroma", Box(700, 700, 99, 99))])
    assert project.train(minutes=1).id == project.train().id
    assert "two slides" in caplog.text


def test_a_slide_of_other_tissue_is_flagged_and_a_new_patients_is_not(really_trained, real_study):
    y, x = np.indices((700, 700))
    cords = np.sin(x / 5 + 3 * np.sin(y / 20))[..., None] > 0
    brown = np.uint8(np.where(cords, (120, 80, 40), (205, 205, 225)))
    other = write_pyramid(real_study / "other.tiff", [brown], 2)
    assert really_trained.segment(real_study / "maps", ["d", other], formats=()).unfamiliar == [
        "other"
    ]


def test_no_labelled_slide_is_flagged_however_many_there_are(project, study):
    usual = project.slides["a"].read(Grid(200, 200, 1, 1, 900, 700)).rgb
    names = [f"piece-{number:02}" for number in range(26)]
    for number, name in enumerate(names):
        pixels = np.roll(usual, number, axis=0)
        if number == 1:  # Its labels are on the little of it that is like the others.
            pixels[50:] = noise_image(150, 200) // (1, 8, 3)
        project.add(write_pyramid(study / f"{name}.tiff", [pixels], 2))
        if number != 1:
            project.add_labels(
                name, [("tumor", Box(0, 0, 99, 200)), ("stroma", Box(99, 0, 99, 200))]
            )
    project.train()
    assert project.segment(study / "maps", names, formats=()).unfamiliar == ["piece-01"]
    project.add_labels("piece-01", [("tumor", Box(0, 0, 14, 14))])
    project.train()
    assert project.segment(study / "maps", names, formats=()).unfamiliar == []


def test_a_glance_gives_the_models_own_view_of_the_cells_that_it_samples(trained):
    slide, predictor = trained.map("d").tissue, trained.model().predictor
    assert for_picture(predictor, slide, slide.slide.grid(4)) is predictor
    glance = for_picture(predictor, slide, slide.slide.grid(35))
    cells, values = glance.probabilities(slide, Box(300, 200, 1748, 900))
    assert cells.step_x == 4 * slide.grid.step_x  # The fewest cells that span 2.5 pixels.
    sampled = slide.grid.nearest(cells)
    expected = predictor.head(slide.store.at(*sampled).reshape(-1, 128)).reshape(values.shape)
    assert values == pytest.approx(expected * ~slide.skipped[sampled][..., None], abs=1e-4)
