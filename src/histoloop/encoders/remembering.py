"""Keeping what was worked out from a slide's features, from one round to the next."""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate
from weakref import WeakKeyDictionary

from histoloop.encoders.embedded import EmbeddedSlide


def remembered[**P, R](
    work_out: Callable[Concatenate[EmbeddedSlide, P], R],
) -> Callable[Concatenate[EmbeddedSlide, P], R]:
    """Each slide's last answer stands while the slide is open and its store is unchanged."""
    answers: WeakKeyDictionary[EmbeddedSlide, tuple[object, R]] = WeakKeyDictionary()

    @wraps(work_out)
    def answer(slide: EmbeddedSlide, /, *args: P.args, **kwargs: P.kwargs) -> R:
        question, known = (slide.store, slide.store.version, args, kwargs), answers.get(slide)
        if not known or known[0] != question:
            known = answers[slide] = question, work_out(slide, *args, **kwargs)
        return known[1]

    return answer
