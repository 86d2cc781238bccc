import shutil
from itertools import count

import numpy as np
import pytest
import shapely
import torch
from making import configured, paper_slide

from histoloop import Box, Model, Project
from histoloop.methods.networks import pixels, schedule
from histoloop.methods.networks.architectures import Fcn, UNet
from histoloop.methods.networks.crops import Crops
from histoloop.methods.networks.dense import DensePredictor
from histoloop.methods.networks.patches import LabelledPatches, PatchSize
from histoloop.methods.networks.regions import LabelledRegion
from histoloop.methods.settings import FixMatchSettings
from histoloop.slides.tissue import TissueSlide

NETWORKS = ["fixmatch", "unet", "fcn"]


@pytest.fixture
def ready(quick, study):
    quick.reveal(quick.suggest(8), study / "truth")
    return quick


def test_the_default_patch_is_the_printed_one_and_takes_its_majority_class():
    size = PatchSize.of(FixMatchSettings(), 640)
    assert (size.view, size.um_per_px, size.share) == (256, 0.5, 1)
    polygons = {0: [shapely.box(0, 0, 660, 1280)], 1: [shapely.box(660, 0, 1280, 1280)]}
    region = LabelledRegion(paper_slide(5000, 5000, 0.5), (0, 0, 1280, 1280), polygons)
    assert LabelledPatches([region], size, 2).targets.tolist() == [0, 0, 0, 1, 1] * 5


def test_a_small_region_is_shown_in_its_surroundings_which_have_no_target(project):
    slide, square = project.slides["a"], shapely.box(900, 700, 932, 732)
    crops = Crops([LabelledRegion(slide, square.bounds, {1: [square]})], (128, 128), 2, 2)
    (picture,), (targets,) = crops.batch([0])
    assert (picture == slide.read(slide.grid(2)).rgb[652:780, 852:980]).all()
    assert (targets[48:80, 48:80] == 1).all()
    assert (targets == 255).sum() == 128**2 - 32**2


def test_the_unet_has_one_convolution_in_each_of_its_eight_blocks():
    modules = list(UNet(3, 4, 0.8).modules())
    kernels = [m.kernel_size[0] for m in modules if isinstance(m, torch.nn.Conv2d)]
    assert kernels == [3] * 8 + [1]
    assert sum(isinstance(m, torch.nn.BatchNorm2d) for m in modules) == 8


@pytest.mark.parametrize("body", [lambda: UNet(3, 4, 0), lambda: Fcn(3, False)])
def test_a_map_made_in_blocks_has_no_seams(project, tmp_path, body):
    torch.manual_seed(0)
    slide, predictor = project.slides["a"], DensePredictor(body(), 3, um_per_px=4)
    for module in predictor.network.modules():  # As made, it hardly sees past a pixel's neighbours.
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1
            torch.nn.init.ones_(module.weight)
    predictor.network.train()(torch.tensor(slide.read(slide.grid(16)).rgb[None]))
    predictor.network.eval()
    views = [TissueSlide(slide, slide.grid(64), tmp_path, False) for _ in range(2)]
    whole = predictor.probabilities(views[0], slide.box).values
    predictor.block = 400
    assert whole.std(axis=(0, 1)).max() > 0.01
    assert np.abs(predictor.probabilities(views[1], slide.box).values - whole).max() < 1e-3


@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("unet", {"epochs": 30, "width": 8, "learning_rate": 0.01, "dropout": 0.1}),
        ("fcn", {"epochs": 15}),
        ("fixmatch", {"fine_tune_steps": 30, "batch": 16, "steps": 4, "least_step_px": 64}),
    ],
)
def test_each_network_learns_and_its_file_maps_as_it_does(quick, study, tmp_path, method, settings):
    project = configured(quick, **{method: settings | {"um_per_px": 12, "validation_share": 0}})
    project.reveal(project.suggest(16, strategy="random"), study / "truth")
    model = project.train(method)
    scores = project.evaluate(study / "truth").pooled.classes
    assert min(scores["stroma"].iou, scores["tumor"].iou) > 0.35
    loaded = Model.load(model.save(tmp_path / "model.safetensors"))
    assert (loaded.segment(study / "slides/d.tiff").values() == project.map("d").values()).all()


@pytest.mark.parametrize("method", NETWORKS)
def test_a_large_slide_read_in_pieces_gets_the_same_map(ready, monkeypatch, method):
    ready.train(method)
    whole = ready.map("d").values()
    monkeypatch.setattr(pixels, "_SMALL_PIXELS", 0)
    assert (ready.map("d").values() == whole).mean() > 0.99


@pytest.mark.parametrize(("method", "stop"), [("unet", 3), ("fixmatch", 1), ("fixmatch", 5)])
def test_an_interrupted_training_resumes_and_ends_as_an_unbroken_one(
    ready, study, monkeypatch, caplog, method, stop
):
    always = {"checkpoint_seconds": 0}
    project = configured(
        ready, unet=always | {"epochs": 3}, fixmatch=always | {"strong": "ctaugment"}
    )
    unbroken = Project(shutil.copytree(project.folder, study / "other")).train(method)
    step, steps = schedule._Run.step, count()

    def interrupting(run, seed):
        if next(steps) == stop:
            raise KeyboardInterrupt
        step(run, seed)

    monkeypatch.setattr(schedule._Run, "step", interrupting)
    with pytest.raises(KeyboardInterrupt):
        project.train(method)
    caplog.set_level("INFO")
    assert project.train(method).card == unbroken.card
    assert "resumes at step" in caplog.text
    assert next(steps) == 1 + sum(stage.steps for stage in unbroken.card.stages)


def test_a_time_budget_cuts_every_stage_short_and_the_model_says_so(ready):
    endless = dict.fromkeys(("simclr_steps", "fine_tune_steps", "steps"), 10**8)
    stages = configured(ready, fixmatch=endless).train("fixmatch", minutes=0.03).card.stages
    assert [stage.name for stage in stages] == ["SimCLR", "Fine-tuning", "FixMatch"]
    assert all(0 < stage.steps < stage.planned and stage.losses for stage in stages)


def test_a_run_of_hours_is_estimated_before_it_starts(ready, monkeypatch, caplog):
    def stop(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(schedule.Schedule, "run", stop)
    with pytest.raises(KeyboardInterrupt):
        configured(ready, fixmatch={"steps": 10**8}).train("fixmatch")
    assert "hours on this" in caplog.text


def test_simclr_runs_once_and_the_starting_regions_are_only_fine_tuned_on(quick, study):
    quick.reveal(quick.suggest(2), study / "truth")
    assert [s.name for s in quick.train("fixmatch").card.stages] == ["SimCLR", "Fine-tuning"]
    (weights,) = (quick.folder / "cache/pretrained").glob("*.pt")
    written = weights.stat().st_mtime_ns
    quick.reveal(quick.suggest(8), study / "truth")
    stages = quick.train("fixmatch", seed=1).card.stages
    assert stages[-1].name == "FixMatch"
    assert stages[-1].losses[-1].validation > 0
    assert [f.stat().st_mtime_ns for f in weights.parent.glob("*.pt")] == [written]


def test_each_part_of_fixmatch_changes_what_is_learnt(ready):
    plain = ready.settings.fixmatch.model_dump() | {"threshold": 0}
    changes = [{}, {"simclr_steps": 0}, {"threshold": 1}, {"strong": "ctaugment", "steps": 3}]
    changes += [{"unlabelled_weight": 2}, {"unlabelled_ratio": 3}]
    models = [configured(ready, fixmatch=plain | each).train("fixmatch") for each in changes]
    assert len({m.predictor.arrays()["body.fc.weight"].tobytes() for m in models}) == len(changes)


@pytest.mark.parametrize("method", NETWORKS)
def test_networks_learn_nothing_from_test_slides_or_avoided_areas(ready, study, method):
    other = Project(shutil.copytree(ready.folder, study / "other"))
    other.remove("d")
    ready.add_labels("d", [("necrosis", Box(0, 0, 2048, 1536))])
    ready.add_labels("a", [("avoid", Box(0, 0, 60, 60))])
    assert ready.train(method).id == other.train(method).id
