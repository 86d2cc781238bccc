"""Making a new project."""

import logging
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import Any

from histoloop.encoders.presets import preset_of
from histoloop.encoders.scale import scale_count, working_scale
from histoloop.encoders.weights import encoder_name
from histoloop.errors import BatchError, HistoloopError, choose
from histoloop.files import PathLike, locked, replacing
from histoloop.labels.classes import GLASS_NAME, TissueClass, name_key, parse_classes
from histoloop.labels.matching import Matcher
from histoloop.methods import DEFAULT_METHOD, METHODS
from histoloop.project.catalog import Catalog
from histoloop.project.database import DATABASE_FILE, Database, insert
from histoloop.project.opening import open_slides
from histoloop.project.settings import Settings
from histoloop.project.slide_list import Sources, list_slides
from histoloop.slides.slide import Slide

log = logging.getLogger(__name__)


def create(
    folder: Path,
    slides: Sources,
    classes: PathLike | Sequence[str],
    slide_um_per_px: float | None,
    test_share: float,
    seed: int,
    options: dict[str, Any],
) -> list[str]:
    """`options` are settings, with None where we choose. Returns the slides' failures."""
    _refuse_existing(folder)
    tissue_classes, avoid_color = parse_classes(classes)
    choose("method", options["method"], METHODS)
    chosen = {
        "um_per_px": 1 if options["um_per_px"] is None else options["um_per_px"],
        "avoid_color": avoid_color,
        "encoder": encoder_name(options["encoder"]),
        "glass_class": _glass_class(tissue_classes, options["glass_class"]),
    }
    settings = Settings.checked(options | chosen, "The project")
    opened, failures = open_slides(list_slides(slides), slide_um_per_px)
    if not opened:
        raise BatchError(failures)
    if (preset := preset_of(settings.encoder)) and not preset.repository.startswith("timm/"):
        access = " Its makers must grant you access first." * preset.gated
        log.info("The licence of %s: %s.%s", preset.repository, preset.licence, access)
    if settings.skip_glass and not settings.glass_class:
        log.warning(
            "No class is called %r, so bare glass will be left unmapped (255). "
            "--glass-class, or glass_class in the settings, gives it a class.",
            GLASS_NAME,
        )

    with locked(folder / ".locks" / "init", "making this project"):
        _refuse_existing(folder)
        # The database is what makes a folder a project, so it appears last, and whole.
        with replacing(folder / DATABASE_FILE) as partial:
            database = Database.create(partial)
            with database.transaction() as connection:
                for tissue_class in tissue_classes:
                    insert(connection, "classes", asdict(tissue_class))
            catalog = Catalog(database)
            catalog.add(opened, test_share, seed)
            entries = [e for e in catalog.all() if e.split == "train"] or catalog.all()
            _with_scales(settings, [e.slide for e in entries], options["um_per_px"]).save(folder)
    return failures


def _with_scales(settings: Settings, slides: Sequence[Slide], given: float | None) -> Settings:
    """Each method at its usual scale for these slides, and the project's own at `given`."""
    own = float(f"{median(slide.um_per_px for slide in slides):.3g}")
    scales = {name: max(settings.scale_of(name), own) for name in METHODS}
    scales[DEFAULT_METHOD] = working_scale(slides, settings.region_um)
    scales[settings.method] = given or scales[settings.method]
    return settings.changed(
        um_per_px=scales.pop(DEFAULT_METHOD),
        scales=scale_count(slides),
        **{name: {"um_per_px": scale} for name, scale in scales.items()},
    )


def _refuse_existing(folder: Path) -> None:
    if folder.is_file():
        raise HistoloopError(f"{folder} is a file.\nGive a folder for the project.")
    if (folder / DATABASE_FILE).exists():
        raise HistoloopError(
            f"{folder} is already a project.\nUse `histoloop add`, or another folder."
        )


def _glass_class(classes: Sequence[TissueClass], given: str | None) -> str:
    if given:
        chosen = Matcher(classes, {}, {}).class_id(given)
        return next(c.name for c in classes if c.id == chosen)
    return next((c.name for c in classes if name_key(c.name) == GLASS_NAME), "")
