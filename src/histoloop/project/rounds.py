"""The project's models: one for each round, the workbench's live one, and which of them is used."""

from dataclasses import replace
from pathlib import Path

from histoloop.errors import HistoloopError
from histoloop.files import replacing
from histoloop.methods import DEFAULT_METHOD
from histoloop.methods.card import Card
from histoloop.project.database import insert
from histoloop.project.model import Model, read_card
from histoloop.project.regions import open_regions
from histoloop.project.workspace import Workspace

# A reader may accept a map that is a few edits old, or do so while the server is down.
_RECENT_LIVE_MODELS = 100


def close_round(workspace: Workspace, model: Model, live: bool = False) -> Model:
    """Keep the model as the open round's. The caller holds the round lock.

    The workbench closes rounds as it goes (`live`), so its open regions move on to the next.
    """
    round = workspace.rounds_done() + 1
    model = replace(model, card=model.card.model_copy(update={"round": round}))
    moving = [(region.number,) for region in open_regions(workspace)] if live else []
    # The file first: without its row it is merely written again by the next training.
    _write(workspace.model_file(round), model)
    with workspace.database.transaction() as connection:
        row = {"number": round, "model": model.id, "log_position": model.card.log_position}
        insert(connection, "rounds", row | {"live": live})
        connection.executemany("UPDATE regions SET round = round + 1 WHERE number = ?", moving)
    return model


def saved_model(workspace: Workspace, round: int | None = None) -> Model:
    """The model of this round, or of the last."""
    done = workspace.rounds_done()
    if not done:
        raise HistoloopError("The project has no model yet.\nRun `histoloop train` first.")
    if round is not None and not 1 <= round <= done:
        raise HistoloopError(f"There is no round {round}.\nChoose one from 1 to {done}.")
    return Model.load(workspace.model_file(round or done))


def saved_cards(workspace: Workspace) -> list[Card]:
    return [read_card(workspace.model_file(n + 1)) for n in range(workspace.rounds_done())]


def chosen_file(workspace: Workspace) -> Path | None:
    """The model for maps and scores: the pinned one, or else the latest."""
    rounds = workspace.database.query("SELECT * FROM rounds ORDER BY number")
    preferred = [row for row in rounds if row["pinned"]]
    if not preferred and workspace.settings.method != DEFAULT_METHOD:
        # The workbench's quick models only stand in for the project's own method.
        preferred = [row for row in rounds if not row["live"]]
    if preferred:
        return workspace.model_file(preferred[-1]["number"])
    if _live_is_newest(workspace):
        return _live_file(workspace)
    return workspace.model_file(len(rounds)) if rounds else None


def chosen_model(workspace: Workspace) -> Model:
    file = chosen_file(workspace)
    return Model.load(file) if file else saved_model(workspace)


def pinned_round(workspace: Workspace) -> int | None:
    rows = workspace.database.query("SELECT number FROM rounds WHERE pinned")
    return int(rows[0][0]) if rows else None


def pin(workspace: Workspace, round: int | None) -> None:
    """None unpins."""
    if round is not None:
        saved_model(workspace, round)
    with workspace.database.transaction() as connection:
        connection.execute("UPDATE rounds SET pinned = (number IS ?)", [round])


def as_round(workspace: Workspace, model: Model) -> int:
    """The round that keeps this model. A live one gets a round of its own."""
    if not _rounds_of(workspace, model.id):
        with workspace.lock("round", "training or suggesting"):
            if not _rounds_of(workspace, model.id):
                close_round(workspace, model, live=True)
    return _rounds_of(workspace, model.id)[-1]


def keep_live(workspace: Workspace) -> None:
    """Close the round with the live model, if that has learnt anything since the last."""
    if _live_is_newest(workspace):
        with workspace.lock("round", "training or suggesting"):
            if _live_is_newest(workspace):
                close_round(workspace, Model.load(_live_file(workspace)), live=True)


def save_live(workspace: Workspace, model: Model, has_every_label: bool) -> None:
    folder = workspace.cohort.cache / "live"
    _write(folder / f"{model.id}.safetensors", model)
    if has_every_label:
        _write(_live_file(workspace), model)
    by_age = sorted(folder.glob("*.safetensors"), key=lambda file: -file.stat().st_mtime)
    for file in by_age[_RECENT_LIVE_MODELS:]:
        file.unlink(missing_ok=True)


def drop_live(workspace: Workspace) -> None:
    _live_file(workspace).unlink(missing_ok=True)


def model_by_id(workspace: Workspace, id: str) -> Model:
    """A round's model, or a recent live one."""
    if rounds := _rounds_of(workspace, id):
        return saved_model(workspace, rounds[-1])
    file = workspace.cohort.cache / "live" / f"{id}.safetensors"
    if not (id.isalnum() and file.exists()):
        raise HistoloopError("That map's model is no longer kept.\nUse the newest map.")
    return Model.load(file)


def _rounds_of(workspace: Workspace, id: str) -> list[int]:
    rows = workspace.database.query("SELECT number FROM rounds WHERE model = ? ORDER BY number", id)
    return [row["number"] for row in rows]


def _live_is_newest(workspace: Workspace) -> bool:
    if not (file := _live_file(workspace)).exists():
        return False
    card, last = read_card(file), "SELECT * FROM rounds ORDER BY number DESC LIMIT 1"
    return all(
        card.log_position > row["log_position"] and card.id != row["model"]
        for row in workspace.database.query(last)
    )


def _live_file(workspace: Workspace) -> Path:
    return workspace.folder / "models" / "live.safetensors"


def _write(path: Path, model: Model) -> None:
    with replacing(path) as partial:
        partial.write_bytes(model.to_bytes())
