"""One set of labels from those of several readers."""

from enum import StrEnum

import numpy as np
import shapely

from histoloop.geometry import Integers
from histoloop.labels.classes import EXCLUDED, UNSURE
from histoloop.labels.patches import array_of
from histoloop.labels.shapes import Layer, by_meaning, polygons_of
from histoloop.labels.staple import Skills, leaders, shares
from histoloop.labels.votes import Votes


class Fusion(StrEnum):
    VOTE = "vote"
    STAPLE = "staple"


def winners(votes: Votes, skills: Skills | None = None) -> Integers:
    """Each spot's meaning. A tie is unsure, and anyone can exclude.

    It is a vote among those who gave the spot a class, unless `skills` knows them all.
    """
    classes = np.unique(votes.meanings[votes.meanings > 0])
    found = leaders(shares(votes.meanings, classes), classes)
    if skills:
        weighed = votes.disputed & skills.knows(votes.readers, votes.meanings)
        found[weighed] = skills.likeliest(votes.readers, votes.meanings[weighed])
    found[found < 0] = UNSURE
    found[(votes.meanings == EXCLUDED).any(axis=1)] = EXCLUDED
    return found


def fused(votes: Votes, meanings: Integers) -> Layer:
    found = np.array([*set(meanings.tolist())], np.int64)
    joined, owners = polygons_of(shapely.union_all(votes.spots[meanings == m]) for m in found)
    alone, own = votes.alone
    return by_meaning(
        np.concatenate([alone, array_of(joined)]), np.concatenate([own, found[owners]])
    )
