"""An image file is read as named, checked against its checksum and size, and never guessed at."""

import gzip
import os
import sys
import tracemalloc
from pathlib import Path

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given, settings
from hypothesis import strategies as st

import LungCADLib
from LungCADLib.common.errors import ScanError
from LungCADLib.imaging.geometry import Volume
from LungCADLib.scans.image_files import to_image
from LungCADLib.scans.quality import NotCtError
from LungCADLib.scans.reading import read_scan
from support.cohorts import tiny_scan
from support.files import small_chest, write_image

RAS = np.diag([-4.0, -4.0, 2.5, 1.0])


@pytest.fixture(scope="module")
def chest():
    return small_chest(length_mm=30)


@pytest.fixture
def nifti(chest, tmp_path):
    def write(sform=None, qform=None, sizes=(4, 4, 2.5), kind=nibabel.Nifti1Image):
        image = kind(chest.values.T, None)
        image.header.set_sform(sform, 0 if sform is None else 2)
        image.header.set_qform(qform, 0 if qform is None else 1)
        image.header["pixdim"][1:4] = sizes
        image.to_filename(tmp_path / "ct.nii")
        return tmp_path / "ct.nii"

    return write


def compressed(volume, path):
    sitk.WriteImage(to_image(volume), path, useCompression=True)
    return path


@pytest.mark.parametrize(("named", "twin"), [(".nii.gz", ".nii"), (".nii", ".nii.gz")])
def test_the_named_file_is_read_and_not_its_twin(chest, tmp_path, named, twin):
    write_image(Volume(chest.values + 7, chest.grid), tmp_path / f"twin{twin}")
    scan = read_scan(write_image(chest, tmp_path / f"twin{named}"))
    assert np.array_equal(scan.hu.values, chest.values)


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd"])
@pytest.mark.parametrize("damaged", [slice(9000, 13096), slice(-6, -2)])
def test_compressed_voxels_must_pass_their_checksum(chest, tmp_path, suffix, damaged):
    path = compressed(chest, tmp_path / f"ct{suffix}")
    assert np.array_equal(read_scan(path).hu.values, chest.values)
    data = max(tmp_path.iterdir(), key=lambda file: file.stat().st_size)
    content = bytearray(data.read_bytes())
    content[damaged] = bytes(len(content[damaged]))
    data.write_bytes(content)
    with pytest.raises(ScanError, match=f"ct{suffix} is damaged"):
        read_scan(path)


@pytest.mark.parametrize("name", ["ct.nrrd", "gzip.nrrd", "ct.mha", "ct.nii", "ct.nii.gz"])
def test_a_size_that_the_file_cannot_hold_is_refused_before_it_is_allocated(
    tmp_path, name, monkeypatch
):
    nrrd = b"NRRD0004\ntype: short\ndimension: 3\nsizes: 1024 1024 2400\nendian: little\nencoding: "
    header = nibabel.Nifti1Header()
    header.set_data_shape((1024, 1024, 2400))
    contents = {
        "ct.nrrd": nrrd + b"raw\n\n" + bytes(99),
        "gzip.nrrd": nrrd + b"gzip\n\n" + gzip.compress(bytes(99)),
        "ct.mha": b"NDims = 3\nDimSize = 1024 1024 2400\nElementType = MET_SHORT\nElementDataFile = LOCAL\n",
        "ct.nii": header.binaryblock + bytes(99),
        "ct.nii.gz": gzip.compress(header.binaryblock + bytes(99)),
    }
    (tmp_path / name).write_bytes(contents[name])
    monkeypatch.delattr(sitk.ImageFileReader, "Execute")  # whose memory Python cannot trace
    tracemalloc.start()
    with pytest.raises(ScanError, match=r"declares [\d,]{13,} bytes"):
        read_scan(tmp_path / name)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 50e6


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".mhd"])
def test_a_latin_1_name_is_read(chest, tmp_path, suffix):
    (tmp_path / "a").mkdir()
    write_image(chest, tmp_path / "a" / f"ct{suffix}")
    folder = (tmp_path / "a").rename(tmp_path / os.fsdecode(b"M\xfcller"))
    path = (folder / f"ct{suffix}").rename(folder / (os.fsdecode(b"Zo\xeb") + suffix))
    assert np.array_equal(read_scan(path).hu.values, chest.values)


@pytest.mark.parametrize(
    ("forms", "conflict"),
    [
        ({"sform": RAS, "qform": np.diag([-1, 1, 1, 1]) @ RAS}, "sform and qform disagree on"),
        ({"sform": RAS, "qform": RAS[[1, 0, 2, 3]]}, "sform and qform disagree on"),
        ({"sform": RAS * [1, 1, 0.5, 1], "qform": RAS}, "sform and qform give different voxel"),
        ({"sform": RAS, "sizes": (4, 4, 5)}, "sform and pixdim give different voxel"),
        ({"sizes": (4, 4, 0)}, "states no voxel size"),
    ],
)
def test_a_nifti_header_in_conflict_is_refused_by_name(nifti, forms, conflict):
    with pytest.raises(ScanError, match=f"ct.nii.*{conflict}"):
        read_scan(nifti(**forms))


def test_forms_that_differ_only_in_place_are_read_as_slicer_reads_them(nifti):
    path = nifti(RAS + np.outer([9, 0, 0, 0], [0, 0, 0, 1]), RAS)
    source = read_scan(path).source
    assert source.grid.origin_lps_mm == pytest.approx(sitk.ReadImage(path).GetOrigin())
    assert "sform and qform" in source.warnings[0]


@pytest.mark.parametrize("sform", [None, np.eye(4)])
def test_a_nifti_without_an_affine_has_its_pixel_sizes_and_no_axes(nifti, sform):
    source = read_scan(nifti(sform)).source
    assert (source.grid.spacing_mm.tolist(), source.has_axes) == ([2.5, 4, 4], False)
    assert "no side" in source.warnings[0]


def test_an_nrrd_without_axes_or_sizes(chest, tmp_path):
    def read(more):
        header = (
            "NRRD0004\ntype: short\ndimension: 3\nsizes: 80 60 12\nendian: little\nencoding: raw\n"
        )
        Path(tmp_path / "ct.nrrd").write_bytes(
            f"{header}{more}\n".encode() + chest.values.tobytes()
        )
        return read_scan(tmp_path / "ct.nrrd").source

    source = read("spacings: 4 4 2.5\n")
    assert (source.grid.spacing_mm.tolist(), source.has_axes) == ([2.5, 4, 4], False)
    with pytest.raises(ScanError, match="no voxel size"):
        read("")


def test_nifti_2_big_endian_scaled_and_in_metres(chest, tmp_path):
    header = nibabel.Nifti2Header(endianness=">")
    header.set_data_dtype(">u2")
    header.set_xyzt_units("meter")
    stored = (chest.values.T[..., None] + 1024).astype(">u2") * 2
    image = nibabel.Nifti2Image(stored, RAS * [0.001, 0.001, 0.001, 1], header)
    image.header.set_slope_inter(0.5, -1024)
    image.to_filename(tmp_path / "ct.nii.gz")
    scan = read_scan(tmp_path / "ct.nii.gz")
    assert np.array_equal(scan.hu.values, chest.values)
    assert scan.hu.grid.spacing_mm == pytest.approx([2.5, 4, 4])


def test_a_mask_is_not_a_ct(chest, tmp_path):
    mask = Volume(np.uint8(chest.values > 0), chest.grid)
    with pytest.raises(NotCtError, match="label map"):
        read_scan(write_image(mask, tmp_path / "mask.nii.gz"))


@settings(max_examples=100)
@given(
    st.sampled_from([".nii", ".nrrd", ".mha"]),
    st.lists(st.tuples(st.integers(0, 351), st.binary(min_size=1, max_size=4)), max_size=3),
)
def test_any_damaged_header_gives_a_scan_or_a_refusal_by_name(
    chest, tmp_path_factory, suffix, edits
):
    path = write_image(chest, tmp_path_factory.getbasetemp() / f"fuzzed{suffix}")
    content = bytearray(path.read_bytes())
    for start, junk in edits:
        content[start : start + len(junk)] = junk
    path.write_bytes(content)
    try:
        outcome = f"{read_scan(path).source.path} is read"
    except ScanError as error:
        outcome = str(error)
    assert path.name in outcome


@pytest.mark.skipif(sys.platform != "linux", reason="other systems allow no such name")
def test_a_latin_1_file_without_axes_is_reported_without_a_side(tmp_path, models):
    image = nibabel.Nifti1Image(tiny_scan(15).values.T, None)
    image.header.set_zooms((3, 3, 3))
    image.to_filename(path := tmp_path / os.fsdecode(b"Zo\xeb.nii"))
    (nodule,) = LungCADLib.analyze(path, tmp_path / "out", models=models).nodules
    assert (nodule.whole.mean_diameter_mm, nodule.lobe) == (pytest.approx(15, abs=2), None)
    assert len(LungCADLib.report(tmp_path / "out")) == 3
