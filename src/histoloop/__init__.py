"""Segment gigapixel pathology slides into tissue classes from very few labels."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from histoloop.errors import BatchError as BatchError
    from histoloop.errors import HistoloopError as HistoloopError
    from histoloop.errors import SlideError as SlideError
    from histoloop.evaluation.agreement import Agreement as Agreement
    from histoloop.evaluation.audit import Audit as Audit
    from histoloop.evaluation.metrics import Evaluation as Evaluation
    from histoloop.evaluation.study import Study as Study
    from histoloop.geometry import Box as Box
    from histoloop.geometry import Grid as Grid
    from histoloop.maps.map import Map as Map
    from histoloop.measurements.dab import Dab as Dab
    from histoloop.project.candidates import Candidate as Candidate
    from histoloop.project.doctor import doctor as doctor
    from histoloop.project.model import Model as Model
    from histoloop.project.project import Project as Project
    from histoloop.project.regions import Region as Region
    from histoloop.project.status import Status as Status
    from histoloop.server import serve as serve
    from histoloop.server.accounts import Accounts as Accounts
    from histoloop.slides.slide import Slide as Slide

# Imported on first use, so that `--help` and the decoder processes start at once.
_HOMES = {
    "Accounts": "server.accounts",
    "Agreement": "evaluation.agreement",
    "Audit": "evaluation.audit",
    "BatchError": "errors",
    "Box": "geometry",
    "Candidate": "project.candidates",
    "Dab": "measurements.dab",
    "Evaluation": "evaluation.metrics",
    "Grid": "geometry",
    "HistoloopError": "errors",
    "Map": "maps.map",
    "Model": "project.model",
    "Project": "project.project",
    "Region": "project.regions",
    "Slide": "slides.slide",
    "SlideError": "errors",
    "Status": "project.status",
    "Study": "evaluation.study",
    "doctor": "project.doctor",
    "serve": "server",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version(__name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
