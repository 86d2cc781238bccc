"""The Python API. Each command of the command line is one of these methods."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from shapely.geometry.base import BaseGeometry

from histoloop.encoders.weights import DEFAULT_ENCODER
from histoloop.errors import HistoloopError, finish_batch
from histoloop.evaluation.agreement import Agreement
from histoloop.evaluation.metrics import Evaluation
from histoloop.files import PathLike
from histoloop.geometry import Box
from histoloop.labels.classes import TissueClass
from histoloop.labels.history import Purpose, Source
from histoloop.maps.cleaning import CleanUp
from histoloop.measurements.dab import Dab, rule_of
from histoloop.methods import DEFAULT_METHOD
from histoloop.progress import progress
from histoloop.project import (
    agreeing,
    auditing,
    backup,
    candidates,
    creating,
    editing,
    embedding,
    exporting,
    grading,
    holding_out,
    importing,
    regions,
    rounds,
    scoring,
    simulated_reader,
    suggesting,
    training,
)
from histoloop.project.candidates import Candidate
from histoloop.project.catalog import Added, find
from histoloop.project.entry import Entry
from histoloop.project.label_log import DEFAULT_READER
from histoloop.project.lookalikes import Lookalike, lookalikes
from histoloop.project.mapping import job_for, output_folder, segment
from histoloop.project.model import Model
from histoloop.project.opening import open_slides
from histoloop.project.regions import Region
from histoloop.project.segmenting import Segmented
from histoloop.project.settings import DEFAULT_REGION_UM, Settings
from histoloop.project.slide_list import Sources, Split, list_slides, same_name_key
from histoloop.project.status import Status, status
from histoloop.project.truth import Truth
from histoloop.project.workspace import Workspace
from histoloop.slides.slide import Slide

if TYPE_CHECKING:
    from histoloop.evaluation.study import Study
    from histoloop.maps.map import Map
    from histoloop.project.measuring import Measured


class Project:
    """A study in one folder: its slides, labels, rounds and models.

    Methods that work through many slides or files go on past a bad one, and raise `BatchError`
    at the end.
    """

    def __init__(self, folder: PathLike) -> None:
        self._workspace = Workspace(folder)

    def __repr__(self) -> str:
        return f"Project({str(self.folder)!r})"

    def __fspath__(self) -> str:
        """So that it serves wherever its folder would."""
        return str(self.folder)

    @classmethod
    def open(cls, folder: PathLike) -> Project:
        return cls(folder)

    @classmethod
    def create(
        cls,
        folder: PathLike,
        slides: Sources,
        classes: PathLike | Sequence[str],
        *,
        slide_um_per_px: float | None = None,
        um_per_px: float | None = None,
        region_um: float = DEFAULT_REGION_UM,
        encoder: PathLike = DEFAULT_ENCODER,
        method: str = DEFAULT_METHOD,
        test_share: float = 0,
        seed: int = 0,
        skip_glass: bool = True,
        glass_class: str | None = None,
    ) -> Project:
        """Make a project from slide files, folders or CSV lists.

        `slide_um_per_px` fills in pixel sizes that files lack. `um_per_px` is the scale at which
        the model looks. `test_share` holds out that share of the patients, drawn by `seed`.
        """
        options = {
            "um_per_px": um_per_px,
            "region_um": region_um,
            "encoder": str(encoder),
            "method": method,
            "skip_glass": skip_glass,
            "glass_class": glass_class,
        }
        path = Path(folder).expanduser().resolve()
        failures = creating.create(
            path, slides, classes, slide_um_per_px, test_share, _checked(seed), options
        )
        return finish_batch(cls(path), failures)

    @property
    def folder(self) -> Path:
        return self._workspace.folder

    @property
    def settings(self) -> Settings:
        """As they were when the project was opened."""
        return self._workspace.settings

    @property
    def classes(self) -> list[TissueClass]:
        return self._workspace.log.snapshot().classes

    @property
    def slides(self) -> dict[str, Slide]:
        return {entry.name: entry.slide for entry in self._workspace.catalog.current()}

    def status(self) -> Status:
        return status(self._workspace)

    def add(self, slides: Sources, *, slide_um_per_px: float | None = None) -> Added:
        """Add slides. One that is already there is updated, restored, or found in its new place."""
        catalog = self._workspace.catalog
        catalog.current()  # Slides that moved with the project are not namesakes of themselves.
        known = {same_name_key(entry.name): entry.slide.um_per_px for entry in catalog.all()}
        opened, failures = open_slides(list_slides(slides), slide_um_per_px, known)
        return finish_batch(catalog.add(opened), failures)

    def remove(self, *slides: str) -> None:
        """Take slides out of the project. Their labels are kept, and `add` brings both back."""
        catalog = self._workspace.catalog
        entries = catalog.all()
        catalog.remove([find(entries, name) for name in slides])

    def embed(
        self,
        device: str | None = None,
        *,
        out: PathLike | None = None,
        anew: bool = False,
        overwrite: bool = False,
        cluster: str | None = None,
    ) -> list[str]:
        """Read the slides through the encoder. `out` gets pictures of what was skipped as glass.

        `anew` first chooses the features again, from today's training slides. `cluster` is the
        address of a Dask scheduler, whose workers then read the slides.
        """
        pictures = None if out is None else output_folder(self._workspace, out, overwrite)
        return embedding.embed(self._workspace, device, pictures, anew, cluster)

    def suggest(
        self,
        n: int | None = None,
        *,
        strategy: str | None = None,
        seed: int = 0,
        out: PathLike | None = None,
        formats: Sequence[str] = ("geojson",),
        overwrite: bool = False,
    ) -> list[Region]:
        """The round's `n` regions, less those labelled since. `out` gets them in `formats`.

        By default `n` is the setting regions_a_round: 8, or 4 for the strategy `graded`.
        """
        workspace = self._workspace
        files = self._frame_files(out, formats, overwrite)
        found = suggesting.suggest(workspace, n, strategy, _checked(seed))
        if files:
            others = [e for e in workspace.catalog.all() if e.split == "train" or e.removed]
            files.write(found, others, self.classes)
        return found

    def audit(
        self,
        n: int | None = None,
        seed: int = 0,
        out: PathLike | None = None,
        *,
        formats: Sequence[str] = ("geojson",),
        overwrite: bool = False,
    ) -> list[Region]:
        """The blind audit's `n` random regions on the test slides, less those that are finished.

        Label all of each, in any way, and `evaluate` scores them. A larger `n` adds to the audit;
        by default it has 30. `out` gets the regions in `formats`.
        """
        workspace = self._workspace
        files = self._frame_files(out, formats, overwrite)
        found = auditing.draw(workspace, n, _checked(seed))
        if files:
            files.write(found, workspace.catalog.current("test"), self.classes)
        return found

    def hold_out(self, seed: int = 0) -> list[str]:
        """If there are no test slides, make some of patients that have no labels, and name them."""
        return holding_out.hold_out(self._workspace, _checked(seed), only_unseen=False)

    def skip(self, *unwanted: Region | int) -> None:
        """Turn regions down. Their look-alikes become less likely to be suggested."""
        numbers = (r.number if isinstance(r, Region) else r for r in unwanted)
        regions.skip(self._workspace.database, numbers)

    @property
    def candidates(self) -> list[Candidate]:
        """The imported candidates that are still free or, if none were, those drawn for grading."""
        return grading.free_candidates(self._workspace)

    def import_candidates(self, sources: Sources, *, slide: str | None = None) -> None:
        """Add regions from GeoJSON or CSV. From then on, every strategy chooses among them."""
        places = candidates.read_regions(sources, self._workspace.catalog.current(), slide)
        candidates.add_candidates(self._workspace.database, places, imported=True)

    def clear_candidates(self) -> None:
        """Let strategies choose from all the tissue again."""
        candidates.withdraw_candidates(self._workspace.database)

    def to_grade(self, *, seed: int = 0) -> list[Candidate]:
        """The candidates whose maps need grades. Where none were imported, it draws some."""
        return grading.to_grade(self._workspace, _checked(seed))

    def write_grade_sheet(self, out: PathLike, *, seed: int = 0, overwrite: bool = False) -> Path:
        """Write a picture of the latest map of each of `to_grade`, and a CSV file to fill in."""
        folder = output_folder(self._workspace, out, overwrite)
        return grading.write_sheet(self._workspace, folder, _checked(seed))

    def grade(
        self,
        candidate: Candidate | int,
        grades: Mapping[str, float],
        *,
        reader: str = DEFAULT_READER,
    ) -> None:
        """Grade the latest map of a candidate from 0 to 5, for each class that is present."""
        number = candidate.number if isinstance(candidate, Candidate) else candidate
        matcher = self._workspace.log.snapshot().matcher()
        by_id = {matcher.class_id(name): grade for name, grade in grades.items()}
        grading.grade(self._workspace, number, by_id, reader, None)

    def import_grades(self, sheets: Sources, *, reader: str = DEFAULT_READER) -> int:
        """Read filled-in sheets, and say how many rows had grades."""
        return grading.import_grades(self._workspace, sheets, reader)

    def import_labels(
        self,
        sources: Sources,
        *,
        slide: str | None = None,
        mapping: Mapping[str, str] | None = None,
        reader: str = DEFAULT_READER,
        audit: bool = False,
        replace: bool = False,
        settle: bool = False,
        dry_run: bool = False,
        out: PathLike | None = None,
        overwrite: bool = False,
    ) -> list[importing.Imported]:
        """Import annotation files and masks, paired with slides by name, or CSV lists of crops.

        `mapping` takes a file's names, values or colours ("*" for the rest) to a class or "skip".
        A `dry_run` saves no label, and draws each file on its slide in the folder `out`.
        With `settle` the files are rulings, which lie over every reader's labels.
        """
        if out is not None and not dry_run:
            raise HistoloopError("Only a dry run writes pictures.\nAdd --dry-run, or drop --out.")
        workspace, out = self._workspace, out or self.folder / importing.PREVIEW_FOLDER
        pictures = output_folder(workspace, out, overwrite) if dry_run else None
        return importing.import_labels(
            *(workspace, sources, slide, mapping or {}, reader, _purpose(audit), replace, pictures),
            Source.SETTLED if settle else Source.IMPORTED,
        )

    def add_labels(
        self,
        slide: str,
        areas: Iterable[tuple[str | None, BaseGeometry | Box]],
        *,
        reader: str = DEFAULT_READER,
        audit: bool = False,
        accepted_from: str | None = None,
        id: str | None = None,
        settle: bool = False,
    ) -> str:
        """Paint (class, level-0 area) pairs in order, as one edit, and return its id.

        A class of None erases. `accepted_from` is the id of the model whose map this is.
        An edit whose `id` is already in the log is not saved twice. With `settle` it is a
        ruling, which lies over every reader's labels.
        """
        return editing.add_labels(
            *(self._workspace, self._entry(slide), areas, reader),
            *(_purpose(audit), accepted_from, id, settle),
        )

    def fill_rest(self, slide: str, box: Box, name: str, *, reader: str = DEFAULT_READER) -> str:
        """Give whatever has no label in the box this class."""
        meaning = self._workspace.log.snapshot().matcher().meaning(name)
        return editing.fill_rest(self._workspace, self._entry(slide), box, meaning, reader)

    def accept_map(self, slide: str, box: Box, *, reader: str = DEFAULT_READER) -> str:
        """Label whatever has no label in the box as the model maps it. That is never truth."""
        return editing.accept_map(self._workspace, self._entry(slide), box, self.model(), reader)

    def withdraw_accepted(self, *, reader: str = DEFAULT_READER) -> int:
        """Withdraw every accepted map, and say how many there were. It can be undone."""
        return editing.withdraw_accepted(self._workspace, reader)

    def agreement(self) -> Agreement:
        """How well the readers agree where they labelled the same tissue, and where they differ."""
        workspace = self._workspace
        entries = workspace.catalog.current()
        return agreeing.measure_agreement(workspace, workspace.log.snapshot(), entries)

    def fuse(self, rule: str, *, reader: str = DEFAULT_READER) -> None:
        """From now on, fuse readers' labels by "vote" or by "staple". It can be undone."""
        agreeing.choose_fusion(self._workspace, rule, reader)

    def settle(self, slide: str, box: Box, side: str, *, reader: str = DEFAULT_READER) -> str:
        """Rule that in this box, the reader `side` is right wherever readers differ."""
        return agreeing.settle(self._workspace, self._entry(slide), box, side, reader)

    def lookalikes(self, slide: str, x: float, y: float, n: int = 24) -> list[Lookalike]:
        """The places on the training slides that look most like this level-0 point."""
        return lookalikes(self._workspace, self._entry(slide), x, y, n, None)

    def undo(self, reader: str | None = None) -> str:
        """Withdraw the latest import, edit or merge, and say which it was."""
        return editing.undo(self._workspace, False, reader)

    def redo(self, reader: str | None = None) -> str:
        return editing.undo(self._workspace, True, reader)

    def add_class(
        self, name: str, value: int | None = None, color: str | None = None
    ) -> TissueClass:
        return self._workspace.log.add_class(name, value, color)

    def change_class(
        self, current: str, *, name: str | None = None, color: str | None = None
    ) -> TissueClass:
        """Rename or recolour a class. Its labels stay, and files may go on using the old name."""
        log = self._workspace.log
        return log.change_class(log.snapshot().matcher().class_id(current), name, color)

    def merge_classes(
        self, names: Sequence[str], into: str, *, reader: str = DEFAULT_READER
    ) -> None:
        """Read one or more classes' labels as another's from now on. It can be undone."""
        editing.merge_classes(self._workspace, _names(names), into, reader)

    def train(
        self,
        method: str | None = None,
        *,
        seed: int = 0,
        minutes: float | None = None,
        device: str | None = None,
    ) -> Model:
        """Learn from the labels on the training slides, and close the round.

        With `minutes`, the default method spends up to that long looking for a better model, and
        a network's training stops early. An interrupted network resumes.
        """
        return training.train(self._workspace, method, _checked(seed), minutes, device)

    def model(self, round: int | None = None) -> Model:
        """The model of a round; by default the pinned one, or else the latest."""
        workspace = self._workspace
        return (
            rounds.chosen_model(workspace)
            if round is None
            else rounds.saved_model(workspace, round)
        )

    def pin(self, round: int | None = None) -> int:
        """Keep this round's model, or today's, for maps and scores whatever is trained later."""
        round = rounds.as_round(self._workspace, self.model()) if round is None else round
        rounds.pin(self._workspace, round)
        return round

    @property
    def pinned_round(self) -> int | None:
        return rounds.pinned_round(self._workspace)

    def unpin(self) -> None:
        rounds.pin(self._workspace, None)

    def map(self, slide: str, *, round: int | None = None) -> "Map":
        """The map of one of the project's slides. Its labels override the model."""
        workspace, entry = self._workspace, self._entry(slide)
        job = job_for(workspace, self.model(round), entry, workspace.log.snapshot())
        with progress(f"Mapping {entry.name}", 1) as advance:
            return job.make(advance)

    def segment(
        self,
        out: PathLike,
        slides: Sources = (),
        *,
        split: Split | None = None,
        formats: Sequence[str] = ("ome-tiff",),
        round: int | None = None,
        slide_um_per_px: float | None = None,
        device: str | None = None,
        smallest_island_um2: float = 0,
        smallest_hole_um2: float = 0,
        overwrite: bool = False,
        cluster: str | None = None,
        shortcut: bool = True,
    ) -> Segmented:
        """Write maps, overlays and areas.csv: of every slide, or of the names and paths given."""
        model, clean_up = self.model(round), CleanUp(smallest_island_um2, smallest_hole_um2)
        return segment(
            *(self._workspace, model, out, slides, split, formats),
            *(slide_um_per_px, device, overwrite, clean_up, cluster, shortcut),
        )

    def measure(
        self,
        out: PathLike | None = None,
        slides: Sources = (),
        *,
        split: Split | None = None,
        dab: Dab | bool = False,
        preview: bool = False,
        points: Sources = (),
        islands: Sequence[str] = (),
        from_labels: bool = False,
        round: int | None = None,
        device: str | None = None,
        smallest_island_um2: float = 0,
        smallest_hole_um2: float = 0,
        overwrite: bool = False,
        cluster: str | None = None,
    ) -> "Measured":
        """One table by slide and class. `out` is a folder, or a .csv or .xlsx file.

        `dab` adds the DAB-positive fraction, and `preview` only draws it. `points` are files of
        points or cells to count. `islands` names classes whose every island is described.
        `from_labels` measures the labels alone, and needs no model.
        """
        from histoloop.project.measuring import measure
        from histoloop.project.subjects import Subjects

        workspace, clean_up = self._workspace, CleanUp(smallest_island_um2, smallest_hole_um2)
        model = None if from_labels else self.model(round)
        position = self.model(round).card.log_position if from_labels and round else None
        subjects = Subjects(workspace, workspace.log.snapshot(position), model, clean_up, device)
        rule = rule_of(dab, preview)
        return measure(
            subjects, out, slides, split, rule, preview, points, _names(islands), overwrite, cluster
        )

    def export_labels(
        self,
        out: PathLike,
        formats: Sequence[str] = ("geojson",),
        *,
        round: int | None = None,
        reader: str | None = None,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write each slide's fused labels, or one reader's, as they are or were after `round`."""
        position = None if round is None else self.model(round).card.log_position
        folder = output_folder(self._workspace, out, overwrite)
        return exporting.export_labels(self._workspace, folder, formats, position, reader)

    def export_model(
        self, path: PathLike, *, round: int | None = None, overwrite: bool = False
    ) -> Path:
        slides = [entry.slide.path for entry in self._workspace.catalog.all()]
        return self.model(round).save(path, overwrite, slides)

    def evaluate(
        self,
        truth: PathLike | None = None,
        *,
        mapping: Mapping[str, str] | None = None,
        round: int | None = None,
    ) -> Evaluation:
        """Score the test slides against a folder of masks or GeoJSON, or against their labels.

        Where audit regions have labels, the result's `audit` has their estimate and its verdict.
        """
        workspace, model = self._workspace, self.model(round)
        return scoring.evaluate_with_audit(workspace, model, Truth(workspace, truth, mapping or {}))

    def reveal(self, suggested: Iterable[Region], truth: PathLike) -> None:
        """Label these regions in the project from a folder of truth, as the reader "simulated"."""
        workspace = self._workspace
        known, entries = Truth(workspace, truth, {}), workspace.catalog.current()
        for region in suggested:
            simulated_reader.reveal(workspace, known, find(entries, region.slide), region.box)

    def simulate(
        self,
        truth: PathLike,
        *,
        rounds: int = 3,
        n: int | None = None,
        strategies: Sequence[str] = (),
        methods: Sequence[str] = (),
        seeds: int = 5,
        start: PathLike | None = None,
        reveal_slides: int | Literal["all"] | None = None,
        reveal_patches: int | None = None,
        minutes: float | None = None,
        mapping: Mapping[str, str] | None = None,
        out: PathLike | None = None,
        overwrite: bool = False,
    ) -> "Study":
        """Play the reader from the truth, leaving the project's own labels and rounds untouched.

        Every method is run with every strategy: by default the project's, and random. All runs
        begin from `start`, if given: "random:N", "boundary:N", or a path to regions. In place of
        rounds, `reveal_slides` labels whole slides, or `reveal_patches` patches a class on each.
        `out` gets the curves.
        """
        from histoloop.evaluation.curves import CURVES_PLOT, CURVES_TABLE, plot_curves, write_curves
        from histoloop.project.protocol import Protocol
        from histoloop.project.simulation import simulate

        workspace, settings = self._workspace, self.settings
        if reveal_slides and (strategies or n):
            raise HistoloopError("Revealed slides need no strategy or -n.\nLeave those out.")
        strategies = _names(strategies or (settings.strategy, "random"))
        protocol = Protocol(
            methods=_names(methods or settings.method),
            strategies=strategies,
            rounds=rounds,
            n=settings.round_size(*strategies) if n is None else n,
            seeds=seeds,
            start=None if start is None else str(start),
            slides=reveal_slides,
            patches=reveal_patches,
            minutes=minutes,
        )
        folder = None if out is None else output_folder(workspace, out, overwrite)
        if folder:
            folder.check(CURVES_TABLE)
            folder.check(CURVES_PLOT)
        study = simulate(workspace, Truth(workspace, truth, mapping or {}), protocol)
        if folder:
            title = f"{self.folder.name}: learning curves with a simulated reader"
            folder.write(CURVES_TABLE, write_curves, study)
            folder.write(CURVES_PLOT, plot_curves, study, title)
        return study

    def report(
        self,
        out: PathLike,
        truth: PathLike | None = None,
        *,
        mapping: Mapping[str, str] | None = None,
        overwrite: bool = False,
    ) -> Path:
        """Write one HTML page on the project's rounds and simulations, and its tables as CSV."""
        from histoloop.project.reporting import write_report

        return write_report(self._workspace, Path(out), truth, mapping or {}, overwrite)

    def backup(self, out: PathLike) -> Path:
        """Copy the project to a new folder as it is at one moment, even while it is served."""
        return backup.back_up(self._workspace, Path(out))

    def _frame_files(
        self, out: PathLike | None, formats: Sequence[str], overwrite: bool
    ) -> regions.FrameFiles | None:
        if out is None:
            return None
        return regions.FrameFiles(output_folder(self._workspace, out, overwrite), formats)

    def _entry(self, slide: str) -> Entry:
        return find(self._workspace.catalog.current(), slide)


def _names(names: Sequence[str]) -> tuple[str, ...]:
    many = [names] if isinstance(names, str) else names
    return tuple(dict.fromkeys(name.strip().lower() for name in many))


def _purpose(audit: bool) -> Purpose:
    return Purpose.AUDIT if audit else Purpose.TRAINING


def _checked(seed: int) -> int:
    if not 0 <= seed < 2**63:
        raise HistoloopError(f"{seed} cannot be a seed.\nGive a whole number, 0 or more.")
    return seed
