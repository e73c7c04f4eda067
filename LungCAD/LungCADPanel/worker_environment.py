"""The worker's own Python environment: where it is, whether it is current, and how uv makes it."""

import hashlib
import json
import platform
import shutil
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import LungCADLib
from LungCADLib.common.errors import LungCADError

ENGINE = Path(LungCADLib.__file__).parent
LOCKS = ENGINE.parent / "Resources" / "Locks"
PYTHON = "3.14"  # as in .python-version: GDCM has no build for 3.15
# Loads the engine from this extension, without putting the extension's neighbours on the path.
BOOTSTRAP = (
    "import sys; sys.path.insert(0, sys.argv.pop(1)); import LungCADLib; del sys.path[0]; "
    "from LungCADLib.cli.main import main; main()"
)
TORCH_INDEX = "download.pytorch.org"


def engine_command(python: str, *arguments: str) -> list[str]:
    return [python, "-P", "-u", "-X", "utf8", "-c", BOOTSTRAP, str(ENGINE.parent), *arguments]


@dataclass(frozen=True)
class Computer:
    system: str
    has_nvidia_gpu: bool
    is_apple_silicon: bool = False

    @classmethod
    def this_one(cls) -> "Computer":
        system = platform.system()
        # Slicer runs under Rosetta, where only the kernel's name gives the processor away.
        is_apple_silicon = system == "Darwin" and "ARM64" in platform.version()
        return cls(system, shutil.which("nvidia-smi") is not None, is_apple_silicon)


@dataclass(frozen=True)
class Source:
    """Where the packages come from. By default that is PyPI, and PyTorch's own index for torch."""

    wheels: Path | None = None
    torch_from_pypi: bool = False


@dataclass(frozen=True)
class Build:
    """A build of torch, with about what the whole installation then takes."""

    name: str
    download_gb: float
    disk_gb: float


CPU_BUILD = Build("the CPU build", 0.4, 1.5)
CUDA_BUILD = Build("the CUDA build", 3.0, 6.5)
APPLE_BUILD = Build("the build for Apple silicon", 0.3, 1.2)


@dataclass(frozen=True)
class Step:
    title: str
    command: list[str]
    variables: Mapping[str, str]
    advice: str = ""


@dataclass(frozen=True)
class WorkerEnvironment:
    """Attributes:
    folder: Holds all that is installed. Deleting it uninstalls.
    """

    folder: Path
    computer: Computer

    @property
    def python(self) -> Path:
        is_windows = self.computer.system == "Windows"
        return self._venv / ("Scripts/python.exe" if is_windows else "bin/python")

    @property
    def is_current(self) -> bool:
        return self.can_be_updated and self._digest() in self._stamp()["serves"]

    @property
    def can_be_updated(self) -> bool:
        """Otherwise it is made anew. A GPU that has come or gone needs another build of torch, and
        a release for a newer Python has packages that an older one cannot install."""
        stamp, needed = self._stamp(), (self.computer.has_nvidia_gpu, PYTHON)
        return self.python.exists() and (stamp.get("nvidia"), stamp.get("python")) == needed

    def build_from(self, source: Source) -> Build:
        if self.computer.is_apple_silicon:
            return APPLE_BUILD
        if source.torch_from_pypi:  # which has one build for each system
            return CUDA_BUILD if self.computer.system == "Linux" else CPU_BUILD
        return CUDA_BUILD if self.computer.has_nvidia_gpu else CPU_BUILD

    def steps(
        self,
        source: Source,
        *,
        anew: bool,
        slicer_python: str,
        slicer_variables: Mapping[str, str],
        outside_variables: Mapping[str, str],
    ) -> list[Step]:
        """Slicer's Python only unpacks uv into `folder`; uv does the rest, outside Slicer's paths."""
        offline = ["--no-index", "--find-links", str(source.wheels)] if source.wheels else []
        unpack_uv = [
            *(slicer_python, "-m", "pip", "install", "--isolated" if offline else "--no-input"),
            *("--target", str(self.folder / "uv"), "--upgrade", "--no-user", "--no-cache-dir"),
            *("--only-binary", ":all:", "--retries", "2", "--disable-pip-version-check", *offline),
            *("--requirement", str(LOCKS / "installer.txt")),
        ]
        variables = {
            **outside_variables,
            "UV_CACHE_DIR": str(self.folder / "cache"),
            "UV_PYTHON_INSTALL_DIR": str(self.folder / "python"),
            "UV_SYSTEM_CERTS": "1",  # a hospital's proxy has a certificate of its own
            "UV_OFFLINE": "1" if offline else "0",
            "NO_COLOR": "1",
        }
        uv = [str(self.folder / "uv" / "bin" / "uv"), "--directory", str(self.folder)]
        make = [*uv, "venv", "--clear", "--no-project", "--python", self._python_request(source)]
        install = [
            *(*uv, "pip", "install", "--python", str(self.python), "--exact"),
            *("--only-binary", ":all:", *(offline or self._torch_backend(source))),
        ]
        # uv cuts these options' paths at spaces, but not addresses.
        for option, file in self._inputs():
            install += [option, file.as_uri()]
        no_python = f"If no Python can be downloaded, install Python {PYTHON} first."
        return [
            Step("Fetching the installer", unpack_uv, slicer_variables),
            *([Step("Setting up Python", [*make, str(self._venv)], variables, no_python)] * anew),
            Step("Installing the packages", install, variables),
            Step("Checking", engine_command(str(self.python), "doctor"), outside_variables),
            Step("Tidying up", [*uv, "cache", "clean"], variables),
        ]

    def mark_unfinished(self, *, anew: bool) -> None:
        self._write_stamp(None if anew else self.computer.has_nvidia_gpu, [])

    def mark_current(self) -> None:
        self._write_stamp(self.computer.has_nvidia_gpu, [self._digest()])

    @property
    def _venv(self) -> Path:
        return self.folder / "environment"

    def _python_request(self, source: Source) -> str:
        if self.computer.system == "Darwin" and not self.computer.is_apple_silicon:
            raise LungCADError("LungCAD cannot run on an Intel Mac, for which there is no torch.")
        version = _python_of(source.wheels) if source.wheels else PYTHON
        # Under Rosetta, a universal Python would start as an Intel one.
        return f"cpython-{version}-macos-aarch64" if self.computer.is_apple_silicon else version

    def _torch_backend(self, source: Source) -> list[str]:
        if source.torch_from_pypi or self.computer.is_apple_silicon:
            return []
        # "auto" matches the NVIDIA driver, but would also take AMD's and Intel's large builds.
        return ["--torch-backend", "auto" if self.computer.has_nvidia_gpu else "cpu"]

    def _inputs(self) -> list[tuple[str, Path]]:
        return [
            ("--requirements", ENGINE / "requirements.txt"),
            ("--constraints", LOCKS / "packages.txt"),
            ("--constraints", LOCKS / "torch.txt"),
            ("--excludes", LOCKS / "unused.txt"),
        ]

    def _digest(self) -> str:
        text = "".join(file.read_text() for _, file in self._inputs())
        return hashlib.sha256(text.encode()).hexdigest()

    def _stamp(self) -> dict:
        try:
            return json.loads((self.folder / "installed.json").read_text())
        except (OSError, ValueError):
            return {}

    def _write_stamp(self, nvidia: bool | None, serves: list[str]) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / "installed.json").write_text(
            json.dumps({"nvidia": nvidia, "python": PYTHON, "serves": serves})
        )


def _python_of(wheels: Path) -> str:
    """The version of Python that a folder of wheels was downloaded for."""
    tags = sorted(file.name.split("-")[2] for file in wheels.glob("torch-*-cp3*.whl"))
    if not tags:
        raise LungCADError(f"{wheels} holds no wheel of torch. The manual says how to fill it.")
    return f"3.{tags[-1].removeprefix('cp3')}"
