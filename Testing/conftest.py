import importlib.util
import os
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from hypothesis import Phase, settings

import LungCADLib
from LungCADLib.api import analysis, runner
from LungCADLib.inference.models import Models
from LungCADLib.scans.phantom import chest_phantom
from LungCADLib.scans.reading import read_scan
from LungCADLib.scans.scan import pixel_hash
from support import chests

SHARED = Path(__file__).parents[2] / "shared" / "data"
PANEL_TESTS = Path(__file__).with_name("panel")
# Begun first, or one core would be left waiting for them at the end.
SLOWEST_FILES = {"test_training", "test_packaging", "test_analysis_commands"}
HAS_MRML = importlib.util.find_spec("slicer") is not None

collect_ignore = [] if HAS_MRML else [PANEL_TESTS]

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=40,
    database=None,
    report_multiple_bugs=False,
    phases=[Phase.generate],
)
settings.load_profile("seeded")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes(config):
    """For the whole suite's sake. A run without `-n` is as a user's."""
    answers = tempfile.TemporaryDirectory()
    config.add_cleanup(answers.cleanup)
    os.environ["LUNGCAD_TEST_ANSWERS"] = answers.name
    os.environ["PYTHONPATH"] = str(Path(__file__).parent / "support" / "startup")
    # Processes that each spin on every core slow one another severalfold.
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
    os.environ.setdefault("OMP_NUM_THREADS", str(max(1, (os.cpu_count() or 1) // 2)))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOWEST_FILES)
    for item in items:
        if item.path.parent == PANEL_TESTS:
            item.add_marker("panel")
        elif item.get_closest_marker("panel") and not HAS_MRML:
            item.add_marker(pytest.mark.skip("Testing/panel and this need Slicer's Python, 3.12"))


@pytest.fixture(scope="session")
def shared():
    if not SHARED.is_dir():
        pytest.skip("needs the real data in ../shared")
    return SHARED


@pytest.fixture(scope="session")
def dicom_folder(shared, tmp_path_factory):
    """LIDC-IDRI-0003: 140 slices of 2.5 mm, with three LUNA16 nodules."""
    folder = tmp_path_factory.mktemp("lidc-0003")
    with zipfile.ZipFile(shared / "scans" / "lidc-0003.zip") as archive:
        for member in archive.namelist():
            if not member.endswith("/"):
                (folder / Path(member).name).write_bytes(archive.read(member))
    return folder


@pytest.fixture(scope="session")
def scan(dicom_folder):
    return read_scan(dicom_folder)


@pytest.fixture(scope="session")
def true_nodules(shared, scan):
    """Rows (x, y, z, diameter), largest first."""
    lines = (shared / "tables" / "luna16-annotations.csv").read_text().splitlines()
    rows = [
        line.split(",")[1:] for line in lines if line.startswith(scan.source.acquisition.series_uid)
    ]
    return np.array(sorted(np.array(rows, float), key=lambda row: -row[3]))


@pytest.fixture(scope="session")
def models():
    return Models.load()


@pytest.fixture(scope="session")
def results(scan, models, tmp_path_factory):
    """The scan's results folder. Tests that write to it take a copy."""
    folder = tmp_path_factory.mktemp("results")
    LungCADLib.analyze(scan, folder, models=models)
    return folder


@pytest.fixture(scope="session")
def findings(results):
    return LungCADLib.load(results)


@pytest.fixture
def reader():
    from support.reader import Reader

    reader = Reader()
    yield reader
    reader.quit()
    reader.scene.Clear()


@pytest.fixture(scope="session")
def chest():
    """A generated chest with `support.chests.SPHERES`."""
    return chest_phantom(chests.SPHERES)


@pytest.fixture(scope="session")
def spheres():
    """Rows (x, y, z, diameter) of its three plain nodules, largest first."""
    return np.array([(*one.center_lps_mm, one.diameter_mm) for one in chests.SPHERES[:3]])


@pytest.fixture(scope="session")
def chest_results(chest, models, tmp_path_factory):
    return chests.results_with_weak_candidates(chest, models, tmp_path_factory.mktemp("chest"))


@pytest.fixture
def reading(reader, chest, chest_results):
    """A reader who has the generated chest and its results open."""
    reader.load(chest.hu)
    reader.click("open", chest_results)
    return reader


@pytest.fixture(scope="session")
def exams(models, tmp_path_factory):
    """Three generated exams of one patient, as DICOM with results. See `support.exams`."""
    from support.exams import simulate_exams

    return simulate_exams(models, tmp_path_factory.mktemp("exams"))


@pytest.fixture(scope="session")
def compared(exams, models, tmp_path_factory):
    """The results folder of the last exam, compared with the other two."""
    folder = tmp_path_factory.mktemp("compared")
    context = LungCADLib.Context("follow-up", prior_category="4A")
    LungCADLib.compare(
        [exams.results[index] for index in (1, 2, 0)], folder, context=context, models=models
    )
    return folder


@pytest.fixture(scope="session")
def small_pair(models, tmp_path_factory):
    return chests.make_pair(tmp_path_factory.mktemp("pair"), models)


@pytest.fixture
def remembered_models(models, monkeypatch):
    """The slow steps run once for each input, for tests that repeat commands."""
    monkeypatch.setattr(Models, "load", lambda folder=None: models)
    for module, name, inputs in (
        (analysis, "segment_lungs", lambda hu, *_: pixel_hash(hu)),
        (analysis, "search_scan", lambda scan, *_: scan.pixel_hash),
        (runner, "register", lambda hu, _, prior_hu, *__: (pixel_hash(hu), pixel_hash(prior_hu))),
    ):
        monkeypatch.setattr(module, name, partial(_remembered, getattr(module, name), inputs))


def _remembered(function, inputs, *arguments, _answers={}, **options):  # noqa: B006
    key = (function.__name__, inputs(*arguments))
    if key not in _answers:
        _answers[key] = function(*arguments, **options)
    return _answers[key]
