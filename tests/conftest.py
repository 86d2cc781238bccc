import os
import shutil
from pathlib import Path

import pytest
from filelock import FileLock
from making import configured, save_encoder

from histoloop import HistoloopError, Project
from histoloop.demo.slides import GeneratedSlide
from histoloop.demo.textures import CLASSES
from histoloop.encoders.weights import DEFAULT_ENCODER, Weights
from histoloop.slides.isolation import stop_decoders

if "PYTEST_XDIST_WORKER" in os.environ:  # Workers whose PyTorch threads share cores crawl.
    os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all the workers of a test run."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _own_home(shared_folder):
    """Exported encoders go to a folder of the test run, not to the user's cache."""
    os.environ["HISTOLOOP_HOME"] = str(shared_folder / "home")
    yield
    stop_decoders()


@pytest.fixture(scope="session")
def samples():
    if "HISTOLOOP_TEST_DATA" not in os.environ:
        pytest.skip("HISTOLOOP_TEST_DATA does not name the folder of sample files")
    return Path(os.environ["HISTOLOOP_TEST_DATA"]).resolve() / "samples"


@pytest.fixture(scope="session")
def real_weights():
    try:
        return Weights.latest(DEFAULT_ENCODER)
    except HistoloopError:
        if os.environ.get("CI"):
            raise
        pytest.skip("the default encoder cannot be fetched")


@pytest.fixture(scope="session")
def encoder(tmp_path_factory):
    """A tiny transformer with random weights: the real code path, in milliseconds."""
    arguments = {"embed_dim": 48, "depth": 2, "num_heads": 2}
    return save_encoder(tmp_path_factory.mktemp("encoder"), "vit_small_patch14_dinov2", arguments)


def make_study(folder, encoder):
    for number, name in enumerate("abcd"):
        slide = GeneratedSlide(2048, 1536, um_per_px=2, seed=number)
        slide.write(folder / "slides" / f"{name}.tiff")
        slide.write_truth(folder / "truth" / f"{name}.png", um_per_px=4)
    (folder / "slides.csv").write_text(
        "path,patient,split\nslides/a.tiff,p1,train\nslides/b.tiff,p2,train\n"
        "slides/c.tiff,p3,train\nslides/d.tiff,p4,test\n"
    )
    options = {"region_um": 320, "um_per_px": 2, "encoder": encoder}
    Project.create(folder / "project", folder / "slides.csv", CLASSES, **options).embed()
    return folder


@pytest.fixture(scope="session")
def _embedded_study(tmp_path_factory, encoder):
    return make_study(tmp_path_factory.mktemp("study"), encoder)


@pytest.fixture(scope="session")
def _really_embedded_study(shared_folder, real_weights):
    folder = shared_folder / "real"
    with FileLock(shared_folder / "real.lock"):
        return folder if folder.exists() else make_study(folder, DEFAULT_ENCODER)


@pytest.fixture
def real_study(_really_embedded_study, tmp_path):
    """Like `study`, with the default encoder: for tests of how good a map is."""
    return shutil.copytree(_really_embedded_study, tmp_path.resolve() / "real")


@pytest.fixture
def really_trained(real_study):
    project = Project(real_study / "project")
    for _ in range(3):
        project.reveal(project.suggest(), real_study / "truth")
        project.train()
    return project


@pytest.fixture
def study(_embedded_study, tmp_path):
    """A folder of its own with slides/, truth/, slides.csv and an embedded project/."""
    return shutil.copytree(_embedded_study, tmp_path.resolve() / "study")


@pytest.fixture
def project(study):
    return Project(study / "project")


@pytest.fixture
def quick(project):
    """The project, with the papers' networks cut down to train in a moment."""
    dense = {"um_per_px": 16, "epochs": 1, "batch": 4, "surroundings_px": 16}
    patches = {"um_per_px": 16, "least_view_px": 32, "least_step_px": 128, "batch": 4}
    patches |= {"simclr_steps": 2, "simclr_batch": 4, "fine_tune_steps": 2, "steps": 2}
    return configured(project, unet=dense | {"width": 4}, fcn=dense, fixmatch=patches)


@pytest.fixture
def trained(project, study):
    project.reveal(project.suggest(12), study / "truth")
    project.train()
    return project
