"""What users install: the extension's files, the panel's imports, the wheel and a git install."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from LungCADLib.scans.phantom import chest_phantom
from support.files import REPOSITORY, assert_refused, write_image

# Records what Slicer's macro would be given, and copies it as that does.
FAKE_SLICER = """
set(Slicer_USE_FILE "${CMAKE_CURRENT_LIST_DIR}/empty.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${Slicer_USE_FILE}")
set(Slicer_EXTENSION_CPACK "${Slicer_USE_FILE}")
function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(MY "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  foreach(file ${MY_SCRIPTS} ${MY_RESOURCES})
    configure_file("${file}" "${CMAKE_BINARY_DIR}/modules/${file}" COPYONLY)
  endforeach()
endfunction()
"""
ONLY_BUNDLED = """
import importlib, importlib.abc, pkgutil, sys
sys.path[:0] = sys.argv[1:]
from support import desktop
desktop.install()

class Bundled(importlib.abc.MetaPathFinder):
    allowed = {"numpy", "scipy", "SimpleITK", "pydicom", "highdicom", "PIL", "requests",
               "packaging", "vtk", "vtkmodules", "slicer", "qt"}
    def find_spec(self, name, path, target=None):
        top = name.partition(".")[0]
        if not (top in self.allowed or top in sys.stdlib_module_names or top.startswith(("LungCAD", "_"))):
            raise ModuleNotFoundError(f"Slicer does not bundle {name}", name=name)

sys.meta_path.insert(0, Bundled())
import LungCAD, LungCADLib, LungCADPanel
for module in pkgutil.walk_packages(LungCADPanel.__path__, "LungCADPanel."):
    importlib.import_module(module.name)
import LungCADLib.scans.phantom
assert LungCAD.ICON.is_file() and LungCADLib.__file__.startswith(sys.argv[1])
"""


def run(*command, **options):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, timeout=600, check=False, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {
        path.relative_to(folder)
        for path in folder.rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A git repository of the working tree, so that no build litters the checkout."""
    folder = tmp_path_factory.mktemp("source") / "LungCAD"
    shutil.copytree(
        REPOSITORY,
        folder,
        ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"),
    )
    run("git", "init", "-q", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run(
        "git",
        "-c",
        "user.name=test",
        "-c",
        "user.email=test@example.org",
        "commit",
        "-qm",
        "Test",
        cwd=folder,
    )
    return folder


@pytest.fixture(scope="module")
def built_extension(source, tmp_path_factory):
    if not shutil.which("cmake"):
        pytest.skip("needs CMake")
    work = tmp_path_factory.mktemp("extension")
    project = shutil.copytree(source, work / "project")
    lists = (project / "CMakeLists.txt").read_text()
    (project / "CMakeLists.txt").write_text(
        lists.replace("3.28.0...3.28.0", "3.16").replace(
            "project(LungCAD)", "project(LungCAD NONE)"
        )
    )
    (work / "SlicerConfig.cmake").write_text(FAKE_SLICER)
    (work / "empty.cmake").touch()
    run("cmake", "-S", project, "-B", work / "build", f"-DSlicer_DIR={work}")
    return work / "build" / "modules"


def test_the_cmake_lists_ship_every_file(source, built_extension):
    wanted = files_in(source / "LungCAD") - {Path("CMakeLists.txt")}
    wanted |= {
        name / file
        for name in map(Path, ("LungCADLib", "Resources"))
        for file in files_in(source / name)
    }
    assert files_in(built_extension) == wanted
    assert [file.name for file in built_extension.glob("*.py")] == ["LungCAD.py"], (
        "Slicer loads each one as a module"
    )


@pytest.mark.panel
def test_the_built_panel_imports_with_only_slicers_packages(built_extension, tmp_path):
    run(sys.executable, "-c", ONLY_BUNDLED, built_extension, REPOSITORY / "Testing", cwd=tmp_path)


def test_the_default_install_does_without_the_training_packages(tmp_path):
    code = """
import sys
sys.modules.update(huggingface_hub=None, xgboost=None)
from LungCADLib.cli.main import main
main()
"""
    write_image(chest_phantom().hu.block_averaged(2), tmp_path / "ct.nrrd")
    (tmp_path / "cases.csv").write_text("y,s\n" + "0,1\n1,3\n0,4\n1,5\n" * 3)
    lungcad = (sys.executable, "-c", code)
    for arguments in (
        ("analyze", tmp_path / "ct.nrrd", "-o", tmp_path / "out"),
        ("report", tmp_path / "out", "--radiomics"),
        ("evaluate", "roc", tmp_path / "cases.csv", "--label", "y", "--score", "s"),
    ):
        run(*lungcad, *arguments, cwd=REPOSITORY)
    training = [*lungcad, "train", tmp_path, "-o", tmp_path / "models"]
    refused = subprocess.run(training, capture_output=True, text=True, cwd=REPOSITORY, check=False)
    assert_refused(refused, 'pip install ".[train]"')


def test_the_lock_pins_every_requirement():
    def read(*files):
        text = "".join(file.read_text() for file in files)
        return [Requirement(one) for one in re.findall(r"^\w[^;\\\n]*", text, re.MULTILINE)]

    locks = REPOSITORY / "Resources" / "Locks"
    pins = read(locks / "packages.txt", locks / "torch.txt")
    wanted = (REPOSITORY / "LungCADLib" / f"requirements{extra}.txt" for extra in ("", "-train"))
    for one in read(*wanted):
        versions = [str(pin.specifier)[2:] for pin in pins if pin.name == one.name.lower()]
        assert versions, f"{one.name} is not locked: run .ci/lock"
        assert list(one.specifier.filter(versions)) == versions


def test_the_engine_never_imports_slicer_or_qt():
    for file in (REPOSITORY / "LungCADLib").rglob("*.py"):
        imported = {
            line.split()[1].partition(".")[0]
            for line in file.read_text().splitlines()
            if line.lstrip().startswith(("import ", "from ")) and len(line.split()) > 1
        }
        assert not imported & {"slicer", "qt", "vtk", "LungCADPanel"}, file


def test_the_catalogue_entry_and_the_size_of_the_weights():
    entry = json.loads((REPOSITORY / "LungCAD.json").read_text())
    described = dict(
        line.split(" ", 1) for line in (REPOSITORY / "LungCAD.s4ext").read_text().splitlines()
    )
    assert (entry["category"], entry["scm_url"]) == (described["category"], described["scmurl"])
    assert (
        sum(file.stat().st_size for file in (REPOSITORY / "LungCADLib" / "weights").iterdir())
        < 25e6
    )


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_installed_copy_analyses_outside_the_checkout(source, tmp_path, route):
    pip = (sys.executable, "-m", "pip")
    wanted = f"git+{source.as_uri()}"
    if route == "wheel":
        run(*pip, "wheel", "--no-deps", "-w", tmp_path, source)
        (wanted,) = tmp_path.glob("*.whl")
    run(*pip, "install", "--no-deps", "--target", tmp_path / "site", wanted)
    assert files_in(tmp_path / "site" / "LungCADLib") == files_in(source / "LungCADLib")

    write_image(chest_phantom().hu.block_averaged(2), tmp_path / "ct.nrrd")
    printed = run(
        tmp_path / "site" / "bin" / "lungcad",
        "analyze",
        "ct.nrrd",
        "-o",
        "out",
        cwd=tmp_path,
        env={"PYTHONPATH": str(tmp_path / "site")},
    )
    assert "3 nodules found" in printed
