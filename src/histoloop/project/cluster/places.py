"""The folders that the client and its workers must share."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Concatenate, NamedTuple

from histoloop.errors import HistoloopError
from histoloop.maps.outputs import OutputFolder
from histoloop.project.tasks import Needs


class Places(NamedTuple):
    """The first two are new, so a folder of the same name on a worker's own disk lacks them."""

    in_cache: Path | None
    in_output: Path | None
    encoder: Path | None  # The client's copy of the weights, for workers that cannot fetch them.

    def check(self) -> None:
        """Raise what is wrong, as this computer sees them."""
        for place, name, fix in (
            (self.in_cache, "cache", "Set cache in histoloop.toml to"),
            (self.in_output, "output folder", "Pass as --out"),
        ):
            if place and not os.access(place, os.W_OK):
                verb = "write to" if os.access(place, os.F_OK) else "see"
                raise HistoloopError(
                    f"It cannot {verb} the {name} {place.parent}.\n"
                    f"{fix} a folder that every worker can write to, under the same path."
                )


@contextmanager
def shared_places(needs: Needs) -> Iterator[Places]:
    encoder = None
    with suppress(HistoloopError):  # Slides that are embedded need no weights.
        encoder = needs.space.weights.folder().absolute() if needs.space else None
    with ExitStack() as stack:

        def new_folder_in(parent: Path) -> Path:
            folder = parent.absolute() / f".histoloop-cluster-{secrets.token_hex(6)}"
            folder.mkdir(parents=True)
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            return folder

        in_cache = new_folder_in(needs.cache) if needs.cache else None
        yield Places(in_cache, new_folder_in(needs.folder.path) if needs.folder else None, encoder)


class Outbox(OutputFolder):
    """A worker's output folder. The client checks each file, records it and moves it into place.

    So a worker that dies leaves nothing that is in the way of the next one.
    """

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.files: dict[str, Path] = {}

    def write[**P](
        self,
        name: str,
        write: Callable[Concatenate[Path, P], object],
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> Path:
        path = self.path / f"{secrets.token_hex(8)}.partial"
        write(path, *args, **kwargs)
        self.files[name] = path
        return path
