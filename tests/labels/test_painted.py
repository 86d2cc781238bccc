import numpy as np
import pytest
from making import labelled, noise_image
from PIL import Image

from histoloop import BatchError, Project

RED, BLUE, PURPLE, GREY = (254, 0, 0), (0, 0, 254), (127, 0, 127), (128, 128, 128)


@pytest.fixture
def painter(study, encoder):
    (study / "classes.csv").write_text(
        "name,color\ntumor,#fe0000\nstroma,#0000fe\njunk,#7f007f\nAvoid,#808080\n"
    )
    return Project.create(study / "p", study / "slides", study / "classes.csv", encoder=encoder)


def painted(path, *colors):
    """Bands of 100 columns, each 1.2288 mm² at half the slide's resolution."""
    pixels = np.zeros((768, 1024, 4), np.uint8)
    for index, color in enumerate(colors):
        pixels[:, 100 * index : 100 * index + 100] = (*color, 255)
    Image.fromarray(pixels).save(path)
    return pixels


def test_junk_is_a_class_and_avoid_is_not(painter, tmp_path):
    painted(tmp_path / "a.png", (250, 6, 3), GREY, PURPLE)
    (result,) = painter.import_labels(tmp_path / "a.png")
    assert labelled(painter) == {"tumor": 1.2288, "junk": 1.2288}
    assert result.mm2["unsure"] == pytest.approx(1.2288)


def test_a_blended_edge_is_not_read_as_the_class_of_that_colour(painter, tmp_path):
    pixels = painted(tmp_path / "a.png", RED, BLUE, PURPLE)
    pixels[:, 100, :3] = PURPLE
    Image.fromarray(pixels).save(tmp_path / "a.png")
    painter.import_labels(tmp_path / "a.png")
    assert labelled(painter) == {"tumor": 1.2288, "stroma": 1.216512, "junk": 1.2288}


def test_an_unknown_colour_is_named_and_can_join_a_class(painter, tmp_path):
    painted(tmp_path / "a.png", RED, (0, 255, 0))
    with pytest.raises(BatchError, match="#00ff00=CLASS"):
        painter.import_labels(tmp_path / "a.png")
    painter.import_labels(tmp_path / "a.png", mapping={"#00FF00": "tumor"})
    assert labelled(painter) == {"tumor": 2.4576}


def test_a_photograph_is_refused(painter, tmp_path):
    Image.fromarray(noise_image(96, 128)).save(tmp_path / "a.png")
    with pytest.raises(BatchError, match="few areas of one colour"):
        painter.import_labels(tmp_path / "a.png")


@pytest.mark.parametrize("ending", ["png", "tif"])
def test_a_palette_in_another_order_is_read_by_its_colours(painter, tmp_path, ending):
    image = Image.fromarray(np.tile(np.uint8([0, 1, 1, 2]).repeat(32), (96, 1)))
    image.putpalette([*BLUE, *RED, *GREY])
    image.save(path := tmp_path / f"a.{ending}")
    painter.import_labels(path)
    assert labelled(painter) == {"tumor": 6.291456, "stroma": 3.145728}
    image.putpalette([*BLUE, 9, 200, 9, 200, 200, 9])
    image.save(path)
    with pytest.raises(BatchError, match="values or colours"):
        painter.import_labels(path)


def test_a_map_painted_only_in_greys_is_read_by_its_colours(painter, tmp_path):
    painted(tmp_path / "a.png", GREY)
    assert list(painter.import_labels(tmp_path / "a.png")[0].mm2) == ["unsure"]
