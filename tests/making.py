"""Making the files that tests feed to the product."""

import json
import subprocess
import sys

import numpy as np
import shapely
import tifffile

from histoloop import Box, Grid, Project, Slide
from histoloop.slides.slide import Scan


class ArrayRaster:
    def __init__(self, values):
        self._values, self.grid = values, Grid(*values.shape, 1, 1)

    def values(self, grid):
        return self._values[self.grid.nearest(grid)]


def save_encoder(folder, architecture, arguments):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    model = timm.create_model(architecture, num_classes=0, **arguments)
    save_file(model.state_dict(), folder / "model.safetensors")
    keep = ("mean", "std", "input_size", "fixed_input_size", "first_conv", "classifier")
    config = {
        "architecture": architecture,
        "num_classes": 0,
        "model_args": arguments,
        "pretrained_cfg": {"num_classes": 0} | {key: model.pretrained_cfg[key] for key in keep},
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def paper_slide(width, height, um_per_px=1.0, scanned=None):
    """A slide with a size but no file."""
    scan = Scan("none", width, height, scanned or Box(0, 0, width, height), um_per_px)
    return Slide("paper", None, scan, um_per_px)


def write_pyramid(path, levels, um_per_px=0.5, **options):
    with tifffile.TiffWriter(path) as file:
        for index, level in enumerate(levels):
            file.write(
                level,
                tile=(256, 256),
                photometric="rgb",
                subfiletype=int(index > 0),
                resolution=(1e4 / um_per_px,) * 2,
                resolutionunit="CENTIMETER",
                metadata=None,
                **{"compression": "zlib", **options},
            )
    return path


def damage_tile(path, index):
    with tifffile.TiffFile(path) as file:
        offset, size = file.pages[0].dataoffsets[index], file.pages[0].databytecounts[index]
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(bytes(size))


def feature(name, geometry, **properties):
    classification = {"classification": {"name": name}} if name else {}
    return {
        "type": "Feature",
        "geometry": shapely.geometry.mapping(geometry),
        "properties": {"objectType": "annotation", **classification, **properties},
    }


def write_geojson(path, *features):
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


def random_polygon(rng, size):
    """Valid, and often with holes or in several parts."""
    discs = [
        shapely.Point(rng.uniform(-0.1, 1.1, 2) * size).buffer(rng.uniform(0.03, 0.35) * size, 2)
        for _ in range(5)
    ]
    return shapely.union_all(discs[:3]).symmetric_difference(shapely.union_all(discs[3:]))


def noise_image(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def labelled(project):
    """mm² by class name, for the classes that have labels."""
    return {c.name: round(c.labelled_mm2, 6) for c in project.status().classes if c.labelled_mm2}


def configured(project, **changes):
    """The project, opened again with these settings changed."""
    project.settings.changed(**changes).save(project.folder)
    return Project(project.folder)


def command(*arguments):
    return [sys.executable, "-m", "histoloop", *map(str, arguments)]


def run(*arguments, ok=True, **options):
    result = subprocess.run(command(*arguments), capture_output=True, encoding="utf-8", **options)
    assert "Traceback" not in result.stderr
    assert (result.returncode == 0) == ok, result.stderr
    return result
