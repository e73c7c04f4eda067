"""Install the worker's packages on first use, with the reader's consent."""

import importlib.metadata
import platform
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import slicer

import LungCADLib
from LungCADLib.errors import LungCADError
from LungCADPanel.settings import Settings

REQUIREMENTS = Path(LungCADLib.__file__).with_name("requirements.txt")
# Slicer is built against these, so no installation may replace them.
BUNDLED = ("numpy", "scipy", "SimpleITK", "pydicom", "highdicom", "pillow", "requests", "vtk")
MAC_PYTHONS = (
    "/opt/homebrew/bin/python3",
    "/Library/Frameworks/Python.framework/Versions/Current/bin/python3",
)


def ensure_worker_packages() -> None:
    """Raises `LungCADError` if the reader declines or the installation fails."""
    settings = Settings.load()
    if settings.python:
        return
    try:
        if platform.system() == "Darwin":
            replace(settings, python=_native_mac_environment()).save()
        else:
            _install_into_slicer()
    except RuntimeError as error:
        raise LungCADError("LungCAD cannot run until its Python packages are installed.") from error
    except subprocess.CalledProcessError as error:
        raise LungCADError(
            "The packages could not be installed. Without internet access, install LungCAD into any "
            "Python 3.11 or later from downloaded wheels, and name that Python under Settings."
        ) from error


def _install_into_slicer() -> None:
    from slicer import packaging

    requirements = packaging.load_requirements(REQUIREMENTS)
    if packaging.pip_check(requirements):
        return
    with tempfile.TemporaryDirectory() as folder:
        constraints = Path(folder, "constraints.txt")
        constraints.write_text("\n".join(_pins()))
        packaging.pip_ensure(requirements, constraints=constraints, requester="LungCAD")


def _pins() -> list[str]:
    wanted = {name.lower() for name in BUNDLED}
    installed = {one.name: one.version for one in importlib.metadata.distributions()}
    return [f"{name}=={version}" for name, version in installed.items() if name.lower() in wanted]


def _native_mac_environment() -> str:
    """Slicer for macOS is an Intel build, for which there is no current torch."""
    base = next((python for python in MAC_PYTHONS if Path(python).exists()), None)
    if base is None:
        raise LungCADError(
            "On macOS, LungCAD runs in a Python of its own. Install Python 3.11 or later from "
            "python.org or Homebrew, then press Analyze again."
        )
    folder = Path.home() / "Library" / "Application Support" / "LungCAD" / "python"
    if not slicer.util.confirmOkCancelDisplay(
        f"Install LungCAD's packages (about 1 GB) into {folder}?"
    ):
        raise RuntimeError("declined")
    python = str(folder / "bin" / "python")
    dialog = slicer.util.createProgressDialog(labelText="Installing LungCAD's packages", maximum=0)
    try:
        for command in (
            [base, "-m", "venv", str(folder)],
            [python, "-m", "pip", "install", "-r", str(REQUIREMENTS)],
        ):
            slicer.util.logProcessOutput(slicer.util.launchConsoleProcess(command))
    finally:
        dialog.close()
    return python
