"""The parts of an open project, which every step of the loop works on."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.files import PathLike, locked
from histoloop.labels.matching import Matcher
from histoloop.project.catalog import Catalog
from histoloop.project.cohort import Cohort
from histoloop.project.database import DATABASE_FILE, Database
from histoloop.project.label_log import LabelLog, Labels
from histoloop.project.settings import Settings

SIMULATIONS_FOLDER = "simulations"
# What a shared server keeps in the project's folder.
SHARING_FILE, UPLOADS_FOLDER = "sharing.sqlite", "uploads"


class Workspace:
    def __init__(self, folder: PathLike) -> None:
        self.folder = Path(folder).expanduser().resolve()
        if not (self.folder / DATABASE_FILE).is_file():
            raise HistoloopError(
                f"{folder} is not a histoloop project.\n"
                "Check the path, or make one there with `histoloop init`."
            )
        self.database = Database(self.folder / DATABASE_FILE)
        self.database.check_version()
        self.settings = Settings.load(self.folder)
        self.catalog = Catalog(self.database)
        self.cohort = Cohort(self.database, self.catalog, self.settings)
        self.log = LabelLog(self.database, self.catalog.all, self.cohort.cache)

    def lock(self, name: str, activity: str) -> AbstractContextManager[None]:
        return locked(self.folder / ".locks" / name, activity)

    def matcher(self, labels: Labels, mapping: Mapping[str, str]) -> Matcher:
        """For files, whose painted maps may use the project's avoid colour."""
        return labels.matcher(mapping, self.settings.avoid_color)

    def rounds_done(self) -> int:
        return int(self.database.query("SELECT count(*) FROM rounds")[0][0])

    def model_file(self, round: int) -> Path:
        return self.folder / "models" / f"round-{round:03}.safetensors"
