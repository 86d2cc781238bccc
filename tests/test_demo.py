import re

import pytest

from histoloop import HistoloopError
from histoloop.demo import run_demo


def test_the_demo_runs_three_rounds_and_its_page_shows_real_files(tmp_path, encoder):
    demo = run_demo(tmp_path / "demo", encoder)
    page = demo.page.read_text("utf-8")
    assert "generated" in page
    pictures = re.findall('src="(.*?)"', page)
    assert len(pictures) == 7
    assert all((demo.page.parent / picture).exists() for picture in pictures)
    assert demo.project.status().rounds == 3


def test_the_demo_keeps_out_of_a_folder_that_is_in_use(tmp_path):
    (tmp_path / "slides.csv").touch()
    with pytest.raises(HistoloopError, match="not empty"):
        run_demo(tmp_path)
