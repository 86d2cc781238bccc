"""A slide's place in a project."""

import re
from dataclasses import dataclass

from histoloop.project.slide_list import Split, same_name_key
from histoloop.slides.slide import Slide


@dataclass(frozen=True)
class Entry:
    id: int
    slide: Slide
    stamp: str
    um_per_px_listed: bool
    patient: str | None
    split: Split
    group: str | None
    site: str | None
    removed: bool = False

    @property
    def name(self) -> str:
        return self.slide.name

    @property
    def ties(self) -> set[tuple[str, str]]:
        """Slides that share one of these must be on the same side of the split."""
        # The scenes on one glass are one patient's, unless a list says whose each is.
        scan = self.slide.scan
        if not self.patient:
            return {("file", scan.fingerprint), ("file", scan.file_fingerprint)}
        patient = same_name_key(" ".join(self.patient.split()))
        # pandas writes 17 as 17.0 once its column has a gap.
        patient = re.sub(r"^(\d+)[.,]0$", r"\1", patient)
        return {("file", scan.fingerprint), ("patient", patient)}
