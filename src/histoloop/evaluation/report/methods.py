"""The report's methods paragraph."""

from histoloop.errors import count
from histoloop.evaluation.study import Study
from histoloop.methods.card import Card


def methods_paragraph(study: Study) -> str:
    software = ", ".join(f"{name} {version}" for name, version in study.software.items())
    sentences = [
        f"The {len(study.classes)} classes were {', '.join(c.name for c in study.classes)}.",
        f"There were {count(study.training_slides, 'training slide')} and "
        f"{count(len(study.groups), 'scored test slide')}, with no patient on both sides.",
        study.protocol,
    ]
    # Rounds that were trained alike are described once.
    alike: dict[str, list[Card]] = {}
    for point in study.points:
        alike.setdefault(_method(point.card), []).append(point.card)
    for description, cards in alike.items():
        seeds = ", ".join(map(str, sorted({card.seed for card in cards})))
        sentences += [f"{description} Seeds: {seeds}.", *_shortened(cards)]
    sentences += [
        "Scores count the test slides' labelled pixels at the truth's resolution. ROC curves use "
        "each pixel's nearest probability, in 256 steps.",
        f"Software: {software}.",
    ]
    return " ".join(sentences)


def _method(card: Card) -> str:
    text = (
        f"The method {card.method} of histoloop {card.histoloop} looked at {card.um_per_px:g} µm/px"
    )
    text += f", with regions of {card.region_um:g} µm"
    if card.features:
        encoder, tiling = card.features["encoder"], card.features["tiling"]
        # An encoder's folder is named without its path, which may name a person.
        name = encoder["name"].replace("\\", "/").rpartition("/")[2]
        text += (
            f", through the encoder {name} (revision {encoder['revision'] or encoder['digest']})"
        )
        text += f" at {count(tiling['scales'], 'scale')}"
    settings = ", ".join(f"{k} {v}" for k, v in card.settings.items() if k != "um_per_px")
    return text + (f" ({settings})." if settings else ".")


def _shortened(cards: list[Card]) -> list[str]:
    cut: dict[str, list[int]] = {}
    for stage in (stage for card in cards for stage in card.stages):
        if stage.steps < stage.planned:
            cut.setdefault(stage.name, []).append(stage.steps)
    return [
        f"A time budget stopped the stage {name} early, after {min(steps):,}"
        + f" to {max(steps):,}" * (max(steps) > min(steps))
        + " steps."
        for name, steps in cut.items()
    ]
