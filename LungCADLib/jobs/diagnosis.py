"""What is installed, what it runs on, and how to mend what is wrong."""

import importlib.metadata
import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement

import LungCADLib
from LungCADLib.errors import ModelError

REQUIREMENTS = Path(LungCADLib.__file__).with_name("requirements.txt")


@dataclass(frozen=True)
class Check:
    """With a `remedy` something could be better; with `is_fatal`, LungCAD cannot run."""

    subject: str
    state: str
    remedy: str = ""
    is_fatal: bool = False

    def __str__(self) -> str:
        return f"{self.subject}: {self.state}{f'. {self.remedy}' if self.remedy else ''}"


def doctor(models: str | Path | None = None) -> list[Check]:
    """Check the packages, the device and the models."""
    checks = [
        Check("LungCAD", LungCADLib.__version__),
        Check("Python", f"{platform.python_version()} on {platform.platform()}"),
    ]
    checks += map(_package, REQUIREMENTS.read_text().splitlines())
    return (
        checks if any(check.is_fatal for check in checks) else [*checks, _device(), _models(models)]
    )


def _package(line: str) -> Check:
    wanted = Requirement(line)
    try:
        version = importlib.metadata.version(wanted.name)
    except importlib.metadata.PackageNotFoundError:
        version = ""
    if (wanted.marker and not wanted.marker.evaluate()) or (
        version and wanted.specifier.contains(version, prereleases=True)
    ):
        return Check(wanted.name, version or "not needed here")
    return Check(wanted.name, version or "missing", f"Run: pip install '{line}'", is_fatal=True)


def _device() -> Check:
    import torch

    from LungCADLib.networks.runtime import best_device, has_bfloat16, unusable_gpu

    precision = "bfloat16" if has_bfloat16(best_device()) else "float32"
    if best_device().type == "cuda":
        return Check("Device", f"{torch.cuda.get_device_name()}, {precision}")
    remedy = ""
    if unusable_gpu() or shutil.which("nvidia-smi"):
        remedy = f"{unusable_gpu()} For the GPU, install the build of torch that matches its driver.".strip()
    return Check("Device", f"CPU, {torch.get_num_threads()} threads, {precision}", remedy)


def _models(folder: str | Path | None) -> Check:
    from LungCADLib.models import Models

    try:
        versions = Models.load(folder).versions
    except ModelError as error:
        return Check(
            "Models",
            str(error).rstrip("."),
            "Copy the model folder again, or reinstall.",
            is_fatal=True,
        )
    return Check("Models", ", ".join(f"{name} {version}" for name, version in versions.items()))
