"""A generated immunostained slide whose every measurement is known. Lengths are in µm."""

import numpy as np
import shapely
from making import write_pyramid

from histoloop import Project

HEMATOXYLIN, DAB = (np.array(v) / np.linalg.norm(v) for v in ([65, 70, 29], [27, 57, 78]))
CLASSES = ["background", "grey", "white", "tumor", "absent"]
WIDTH, HEIGHT = 1000, 600
# (left, top, right, bottom), painted in order.
AREAS = [
    ("background", (0, 0, WIDTH, HEIGHT)),
    ("grey", (100, 100, 500, 500)),
    ("white", (500, 100, 900, 500)),
    ("tumor", (140, 140, 240, 240)),  # The main mass.
    ("tumor", (270, 280, 310, 300)),  # 30 across and 40 down from it, and so 50 away.
    ("tumor", (490, 160, 510, 180)),  # Half in grey and half in white, 250 away.
    ("excluded", (700, 400, 800, 500)),
]
GREY_UM2, WHITE_UM2, TUMOR_UM2 = 160_000 - 11_000, 160_000 - 200 - 10_000, 11_200
# Each with its density of DAB.
PLAQUES = [
    ((340, 340, 440, 440), 0.6),  # In grey: 10,000.
    ((480, 400, 540, 440), 0.6),  # 800 in grey, and 1,600 in white.
    ((600, 140, 640, 180), 0.3),  # In white, and faint: 1,600.
    ((600, 300, 660, 360), 0.1),  # Under the threshold.
    ((720, 420, 780, 480), 0.6),  # Excluded.
    ((20, 20, 60, 60), 0.6),  # On the glass.
]


def stained(hematoxylin, dab, white=255, vectors=(HEMATOXYLIN, DAB)):
    """By the Beer-Lambert law."""
    densities = np.stack([hematoxylin, dab], axis=-1) @ np.array(vectors)
    return np.rint(white * 10.0**-densities).astype(np.uint8)


def write_known_slide(path, um_per_px=0.5):
    def window(left, top, right, bottom):
        spans = (top, bottom), (left, right)
        return tuple(slice(int(a / um_per_px), int(b / um_per_px)) for a, b in spans)

    hematoxylin, dab = np.zeros((2, int(HEIGHT / um_per_px), int(WIDTH / um_per_px)), np.float32)
    hematoxylin[window(100, 100, 900, 500)] = 0.15
    hematoxylin[window(140, 140, 240, 240)] = 0.9  # Darker than any plaque, but not brown.
    for box, density in PLAQUES:
        dab[window(*box)] = density
    return write_pyramid(path, [stained(hematoxylin, dab)], um_per_px)


def known_project(folder, slides, encoder, **options):
    """Each of the slides in the list is labelled all over."""
    project = Project.create(
        folder / "project", slides, CLASSES, um_per_px=2, region_um=100, encoder=encoder, **options
    )
    for name, slide in project.slides.items():
        areas = [(c, shapely.box(*np.divide(box, slide.um_per_px))) for c, box in AREAS]
        project.add_labels(name, areas)
    return project
