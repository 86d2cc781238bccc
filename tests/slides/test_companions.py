import numpy as np
import pytest
import tifffile
from making import noise_image, write_pyramid

from histoloop.slides.companions import files_of


def ome_tiff(path, inside):
    xml = (
        f'<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" UUID="own">{inside}</OME>'
    )
    tifffile.imwrite(path, np.zeros((8, 8), np.uint8), description=xml, metadata=None)
    return path


def plane(uuid, name):
    data = f'<TiffData><UUID FileName="{name}">{uuid}</UUID></TiffData>'
    return f"<Image><Pixels>{data}</Pixels></Image>"


def test_a_slide_in_one_file_names_no_other(tmp_path):
    (tmp_path / "s.xml").touch()
    assert files_of(write_pyramid(tmp_path / "s.tiff", [noise_image(256, 256)])) == []


def test_mirax_keys_are_listed_wherever_they_point(tmp_path):
    (tmp_path / "s.mrxs").write_bytes(b"\xff\xd8")
    (folder := tmp_path / "s").mkdir()
    (folder / "Slidedat.ini").write_bytes(
        b"\xef\xbb\xbf[HIERARCHICAL]\r\nINDEXFILE = Index.dat\r\n[DATAFILE]\r\nFILE_COUNT = 2\r\n"
        b"FILE_0 = Data\\s0.dat\r\n \tFILE_1=../../other.dat\r\n"
    )
    names = ["Slidedat.ini", "Index.dat", "Data 0.dat", "../../other.dat"]
    assert set(files_of(tmp_path / "s.mrxs")) == {folder / name for name in names}


@pytest.mark.parametrize("name", ["s.vms", "s.svs", "s.tif"])
def test_hamamatsu_keys_are_found_under_any_ending(tmp_path, name):
    (tmp_path / name).write_text(
        "[Virtual Microscope Specimen]\nNoLayers=1\nImageFile=s.jpg\nImageFile(1,0)=../b.jpg\n"
        "MapFile=s_map.jpg\nOptimisationFile=s.opt\nMacroImage=s_macro.jpg\n"
    )
    names = ["s.jpg", "../b.jpg", "s_map.jpg", "s.opt", "s_macro.jpg"]
    assert set(files_of(tmp_path / name)) == {tmp_path / name for name in names}


@pytest.mark.parametrize("name", ["s.ome.tif", "s.tif", "s.svs"])
def test_ome_files_are_listed_but_not_a_renamed_file_itself(tmp_path, name):
    planes = plane("own", "old.ome.tif") + plane("b", "b.tif") + plane("c", "../c.tif")
    found = files_of(ome_tiff(tmp_path / name, planes))
    assert set(found) == {tmp_path / "b.tif", tmp_path / "../c.tif"}


def test_a_binary_only_file_lists_its_metadata_and_what_that_names(tmp_path):
    (tmp_path / "s.companion.ome").write_text(f"<OME>{plane('c', '../c.tif')}</OME>")
    path = ome_tiff(tmp_path / "s.ome.tif", '<BinaryOnly MetadataFile="s.companion.ome"/>')
    assert set(files_of(path)) == {tmp_path / "s.companion.ome", tmp_path / "../c.tif"}


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("mrxs-stub/Mirax2-Fluorescence-1.mrxs", 5),
        ("vsi/vsi-ets-test-jpg2k.vsi", 1),
        ("dicom/CMU-1-Small-Region-JPEG/*212.dcm", 2),
        ("ome-tiff/XYC-JPEG.ome.tiff", 0),
        ("czi/*.czi", 0),
    ],
)
def test_real_slides_list_their_files(samples, name, count):
    files = files_of(next((samples / "slides").glob(name)))
    assert len(files) == count
    assert all(file.is_file() for file in files)
