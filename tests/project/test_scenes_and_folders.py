import logging
import shutil

import numpy as np
import pytest
import tifffile
from making import labelled, noise_image, write_pyramid
from PIL import Image
from pydicom import uid
from scanning import gradient, write_czi, write_dicom, write_vsi

from histoloop import BatchError, Box, HistoloopError, Project
from histoloop.project.slide_list import list_slides
from histoloop.slides.isolation import stop_decoders

IMAGE = gradient(100, 100)


def create(tmp_path, slides, **options):
    return Project.create(tmp_path / "p", slides, "background,a", slide_um_per_px=1, **options)


def dicom_slide(folder, series="1.2.3", ending=".dcm"):
    parts = {"1": (IMAGE, "LABEL"), "2": (IMAGE[:50, :50], "VOLUME"), "3": (IMAGE, "VOLUME")}
    for name, (image, kind) in parts.items():
        write_dicom(folder / f"{series}.{name}{ending}", image, kind, SeriesInstanceUID=series)
    return folder


def test_a_folder_scan_takes_each_slide_once_and_explains_the_rest(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    (lab := tmp_path / "lab").mkdir()
    write_vsi(lab / "two.vsi", [IMAGE, gradient(90, 90)])
    write_vsi(lab / "renamed.vsi", [IMAGE]).unlink()
    write_czi(lab / "zeiss.czi", [(0, (0, 0), IMAGE)])
    dicom_slide(lab / "case 1.2")
    dicom_slide(lab / "archive", "1.2.5", ending="")
    write_dicom(lab / "archive/ct.dcm", IMAGE, SOPClassUID=uid.CTImageStorage)
    write_pyramid(lab / "plain.tif", [IMAGE])
    for name in ("plain_label.jpg", "two.jpg", "kept_overview.png"):
        Image.fromarray(IMAGE).save(lab / name)
    (lab / "notes.docx").touch()
    (lab / "._plain.tif").touch()
    slides = create(tmp_path, lab).slides
    assert {name: slide.box.width for name, slide in slides.items()} == {
        **dict.fromkeys(["archive", "case 1.2", "kept_overview", "plain", "zeiss"], 100),
        "two-scene1": 100,
        "two-scene2": 90,
    }
    assert {message for message in caplog.messages if message.startswith("Left out")} == {
        "Left out (part of a slide whose .vsi file is missing or renamed): _renamed_.",
        "Left out (not a slide format): notes.docx.",
        "Left out (a label, overview or thumbnail of a slide): plain_label.jpg, two.jpg.",
        "Left out (DICOM, but not a microscope slide): archive/ct.dcm.",
    }


def test_a_folder_scan_leaves_out_masks_and_previews(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    (tmp_path / "masks").mkdir()
    for name in ("K.ome.tif", "K_labels.tif", "K_ome.tif", "other_mask.tif"):
        tifffile.imwrite(tmp_path / name, IMAGE)
    for name in ("K.jpg", "K_mask.png", "masks/K.ome.tif-Mask.png"):
        Image.fromarray(IMAGE).save(tmp_path / name)
    assert [item.name for item in list_slides(tmp_path)] == ["K", "K_ome", "other_mask"]
    assert "thumbnail of a slide): K.jpg." in caplog.text
    assert "K_labels.tif, K_mask.png, masks/K.ome.tif-Mask.png." in caplog.text


@pytest.mark.parametrize("tile", [None, (64, 64)])
def test_each_page_of_a_tiff_is_a_slide_or_is_named(tmp_path, caplog, tile):
    caplog.set_level(logging.INFO)
    pages = [(gradient(200, 300), 1e4), (gradient(170, 130), 1e4), (gradient(90, 210), 30)]
    with tifffile.TiffWriter(tmp_path / "s.tif") as file:
        for image, per_cm in pages:
            scale = {"resolution": (per_cm, per_cm), "resolutionunit": "CENTIMETER"}
            file.write(image, tile=tile, metadata=None, **scale)
    slides = create(tmp_path, tmp_path / "s.tif").slides
    assert {name: s.box.width for name, s in slides.items()} == {"s-scene1": 300, "s-scene2": 130}
    assert "an image of 210 × 90 px" in caplog.text


def test_tiled_pages_of_one_size_are_refused_as_a_stack(tmp_path):
    tifffile.imwrite(tmp_path / "s.tif", np.stack([IMAGE] * 2), tile=(64, 64), metadata=None)
    with pytest.raises(BatchError, match="stack of 2"):
        create(tmp_path, tmp_path / "s.tif")


def test_a_list_names_slides_whose_files_share_a_name(tmp_path):
    for year in (2019, 2020):
        (tmp_path / str(year)).mkdir()
        write_pyramid(tmp_path / f"{year}/HE.tif", [noise_image(50, 50, year)])
    write_vsi(tmp_path / "s.vsi", [IMAGE, IMAGE])
    rows, listed = "2019/HE.tif,old,\n2020/HE.tif,new,\ns.vsi,liver,2\n", tmp_path / "list.csv"
    listed.write_text(f"path,name,scene\n{rows}")
    with pytest.raises(HistoloopError, match="slide_name column"):
        create(tmp_path, listed)
    listed.write_text(f"path,Slide name,scene\n{rows}")
    project = create(tmp_path, listed)
    assert list(project.slides) == ["liver", "new", "old"]
    assert project.slides["old"].path.parent.name == "2019"
    assert project.add(listed).new == []
    with pytest.raises(HistoloopError, match="no slide called"):
        project.add_labels("HE.tif", [("a", Box(0, 0, 9, 9))])


def test_a_patient_written_as_a_decimal_stays_on_one_side(tmp_path):
    for seed, name in enumerate("ab"):
        write_pyramid(tmp_path / f"{name}.tif", [noise_image(50, 50, seed)])
    (tmp_path / "list.csv").write_text("path,patient,split\na.tif,17.0,train\nb.tif,17,test")
    with pytest.raises(HistoloopError, match="both sides"):
        create(tmp_path, tmp_path / "list.csv")


def test_a_line_that_is_no_file_is_named_and_the_rest_are_added(tmp_path):
    write_pyramid(tmp_path / "a.tif", [IMAGE])
    (tmp_path / "list.csv").write_text("path\na.tif\n\nTotal 1")
    with pytest.raises(BatchError, match=r"list\.csv, line 4: .*Total 1 does not exist") as caught:
        create(tmp_path, tmp_path / "list.csv")
    assert list(caught.value.result.slides) == ["a"]


def test_a_vms_slide_owns_only_the_pictures_that_it_names(tmp_path):
    (tmp_path / "s1.vms").write_text(
        "[Virtual Microscope Specimen]\nImageFile=x.jpg\nMapFile=m.jpg"
    )
    for name in ("x.jpg", "s10.jpg"):
        Image.fromarray(IMAGE).save(tmp_path / name)
    with pytest.raises(BatchError, match=r"s1\.vms is incomplete: it lacks .*m\.jpg") as caught:
        create(tmp_path, tmp_path)
    assert list(caught.value.result.slides) == ["s10"]


def ome_in_files(folder, images):
    """`images` has, for each image, the pixels of each of its files by name."""
    xml = ""
    for number, files in enumerate(images):
        data = "".join(
            f'<TiffData FirstC="{c}" IFD="0">'
            f'<UUID FileName="{name}.ome.tif">{name}</UUID></TiffData>'
            for c, name in enumerate(files)
        )
        xml += (
            f'<Image ID="Image:{number}"><Pixels DimensionOrder="XYCZT" Type="uint8" SizeX="100" '
            f'SizeY="100" SizeC="{len(files)}" SizeZ="1" SizeT="1">{data}</Pixels></Image>'
        )
    folder.mkdir()
    for name, pixels in (item for files in images for item in files.items()):
        described = f'<OME UUID="{name}">{xml}</OME>'
        tifffile.imwrite(folder / f"{name}.ome.tif", pixels, description=described, metadata=None)
    return folder


def test_an_ome_tiff_in_several_files_is_a_slide_for_each_image(tmp_path):
    other = noise_image(100, 100)
    images = [
        {f"{name}{colour}": image[..., c] for c, colour in enumerate("rgb")}
        for name, image in (("a", IMAGE), ("z", other))
    ]
    slides = create(tmp_path, ome_in_files(tmp_path / "lab", images)).slides
    assert list(slides) == ["ar", "zr"]
    for slide, image in zip(slides.values(), (IMAGE, other), strict=True):
        assert np.array_equal(slide.read(slide.grid(0)).rgb, image)
    stop_decoders()
    (tmp_path / "lab/ag.ome.tif").unlink()
    with pytest.raises(BatchError, match=r"incomplete: it lacks ag\.ome\.tif"):
        Project(tmp_path / "p").add(tmp_path / "lab/ar.ome.tif")


def test_scenes_keep_their_own_labels_through_a_move(tmp_path):
    (lab := tmp_path / "lab").mkdir()
    project = create(tmp_path, write_vsi(lab / "s.vsi", [IMAGE, IMAGE]))
    project.add_labels("s-scene2", [("a", Box(0, 0, 40, 40))])
    stop_decoders()
    project.add(shutil.move(lab, tmp_path / "archive"))
    slides = project.status().slides
    assert [(s.missing, round(s.labelled_mm2, 9)) for s in slides] == [(False, 0), (False, 1e-4)]
    with pytest.raises(HistoloopError, match="no slide called"):
        project.add_labels("s.vsi", [("a", Box(0, 0, 9, 9))])


def test_scenes_share_a_side_of_the_split_unless_they_are_two_patients(tmp_path):
    write_vsi(tmp_path / "s.vsi", [IMAGE, IMAGE])
    listed = tmp_path / "list.csv"
    listed.write_text("path,scene,split\ns.vsi,1,train\ns.vsi,2,test\n")
    with pytest.raises(HistoloopError, match="both sides"):
        create(tmp_path, listed)
    listed.write_text("path,scene,split,patient\ns.vsi,1,train,07\ns.vsi,2,test,08\n")
    slides = create(tmp_path, listed).status().slides
    assert [(s.name, s.patient) for s in slides] == [("s-scene1", "07"), ("s-scene2", "08")]


def test_mapping_a_file_maps_each_of_its_scenes(trained, tmp_path):
    path = write_vsi(tmp_path / "s.vsi", [gradient(300, 300), gradient(200, 400)])
    trained.add(path)
    trained.segment(tmp_path / "maps", [path], formats=["png"])
    sizes = [Image.open(tmp_path / f"maps/s-scene{n}.png").size for n in (1, 2)]
    assert [round(width / height) for width, height in sizes] == [1, 2]


def test_a_dicom_slide_is_one_slide_however_it_is_named(tmp_path):
    folder = dicom_slide(tmp_path / "case")
    project = create(tmp_path, sorted(folder.iterdir()))
    project.add_labels("1.2.3.1", [("a", Box(0, 0, 100, 100))])
    (tmp_path / "list.csv").write_text("path,patient\ncase,007\n")
    assert project.add(tmp_path / "list.csv").updated == ["1.2.3.1"]
    assert [slide.patient for slide in project.status().slides] == ["007"]
    assert labelled(project) == {"a": 0.0025}


@pytest.mark.parametrize(
    "written",
    [r"scans\a.png", r".\scans\a.png", r"D:\Study\scans\a.png", r"\\nas\lab\scans\a.png",
     "d:/Study/scans/a.png", r'"""D:\Study\scans\a.png"""'],
)  # fmt: skip
def test_a_windows_path_finds_the_slide_beside_the_list(tmp_path, written):
    (tmp_path / "scans").mkdir()
    for name in ("scans/a.png", "a.png"):
        (tmp_path / name).touch()
    (tmp_path / "list.csv").write_text(f"path\n{written}\n")
    assert [item.path for item in list_slides(tmp_path / "list.csv")] == [tmp_path / "scans/a.png"]


def test_a_windows_path_that_is_lost_or_ambiguous_is_named(tmp_path, caplog):
    Image.fromarray(IMAGE).save(tmp_path / "a.png")
    (tmp_path / "list.csv").write_text("path\nD:\\x\\a.png\nD:\\y\\a.png\n")
    with pytest.raises(HistoloopError, match="line 3: both"):
        list_slides(tmp_path / "list.csv")
    (tmp_path / "list.csv").write_text("path\nD:\\x\\b.png\nD:\\x\\a.png\n")
    with pytest.raises(BatchError, match=r"b\.png") as caught:
        create(tmp_path, tmp_path / "list.csv")
    assert list(caught.value.result.slides) == ["a"]
    assert "line 2: D:\\x\\b.png is a Windows path" in caplog.text
