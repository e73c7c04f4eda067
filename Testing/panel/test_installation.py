"""Installing the worker's environment through the panel: real pip and uv, on small made-up wheels."""

import hashlib
import shutil
import sys
import zipfile
from pathlib import Path

import pytest
import uv

from LungCADLib.common.errors import LungCADError
from LungCADLib.scans.phantom import chest_phantom
from support.files import REPOSITORY
from support.reader import desktop  # noqa: F401

# isort: split
from LungCADPanel import installation, worker_environment, worker_process
from LungCADPanel.worker_environment import Computer, Source, WorkerEnvironment

PYTHON_TAG = f"cp3{sys.version_info.minor}"


def write_wheel(folder, name, version, files, tag="py3-none-any"):
    """Gives the wheel's line in a lock file."""
    info, path = f"{name}-{version}.dist-info", folder / f"{name}-{version}-{tag}.whl"
    files = files | {
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
    }
    files[f"{info}/RECORD"] = "".join(f"{file},,\n" for file in [*files, f"{info}/RECORD"])
    with zipfile.ZipFile(path, "w") as archive:
        for file, text in files.items():
            entry = zipfile.ZipInfo(file)
            entry.external_attr = 0o100755 << 16
            archive.writestr(entry, text)
    return f"{name}=={version} --hash=sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}\n"


class Site:
    """An extension whose one package lends the worker the packages of the tests' own Python."""

    def __init__(self, folder):
        self.extension, self.wheels = folder / "an extension", folder / "some wheels"
        self.locks, self.worker = self.extension / "Locks", folder / "the worker"
        for one in (self.locks, self.wheels):
            one.mkdir(parents=True)
        self.engine = shutil.copytree(worker_environment.ENGINE, self.extension / "LungCADLib")
        (self.engine / "requirements.txt").write_text("lender\n")
        (self.locks / "torch.txt").write_text("torch==2.13.0\n")
        (self.locks / "unused.txt").write_text("pyqt5\n")
        script = {"uv-1.data/scripts/uv": f'#!/bin/sh\nexec "{uv.find_uv_bin()}" "$@"\n'}
        (self.locks / "installer.txt").write_text(write_wheel(self.wheels, "uv", "1", script))
        write_wheel(self.wheels, "torch", "2.13.0", {}, f"{PYTHON_TAG}-none-any")
        self.release("1")

    def release(self, version):
        lent = {"lender.pth": "\n".join(one for one in sys.path if "site-packages" in one)}
        (self.locks / "packages.txt").write_text(write_wheel(self.wheels, "lender", version, lent))

    def installed(self):
        return sorted(one.stem for one in self.worker.glob("environment/**/*.dist-info"))


@pytest.fixture
def site(reader, tmp_path, monkeypatch):
    site = Site(tmp_path)
    monkeypatch.setattr(worker_environment, "ENGINE", site.engine)
    monkeypatch.setattr(worker_environment, "LOCKS", site.locks)
    monkeypatch.setattr(worker_environment, "_python_of", lambda wheels: sys.executable)
    monkeypatch.setenv("LUNGCAD_WORKER_FOLDER", str(site.worker))
    reader.type_in("python", "")
    yield site
    reader.type_in("python", sys.executable)


def install(reader, site):
    reader.click("install_from_folder", site.wheels)
    assert reader.widget("installation_progress").isVisible()
    reader.wait(lambda: reader.text("installation_failure") or reader.session.worker.is_idle)
    return reader.text("installation_failure")


def test_analyze_asks_installs_and_carries_on(reader, site):
    reader.load(chest_phantom().hu)
    reader.click("analyze")
    assert all(words in reader.text("offer") for words in ("GB to download", str(site.worker)))
    assert not site.worker.exists(), "nothing happens without consent"

    assert install(reader, site) == ""
    assert len(reader.rows()) == 3
    assert site.installed() == ["lender-1"]
    assert not reader.widget("offer").isVisible()
    assert not list(site.worker.glob("cache/**/lender*"))


def test_declining_or_cancelling_never_reads_as_no_nodules(reader, site):
    reader.load(chest_phantom().hu)
    for clicks in (["decline"], ["install_from_folder", "cancel_installation"]):
        reader.click("analyze")
        for name in clicks:
            reader.click(name, site.wheels)
        assert "not installed" in reader.text("result")
        assert reader.session.worker.is_idle
        assert not worker_process.own_environment().is_current


def test_a_failure_gives_its_cause_and_can_be_retried(reader, site):
    wheel = site.wheels / "lender-1-py3-none-any.whl"
    write_wheel(site.wheels, "lender", "1", {"tampered.py": ""})
    reader.click("diagnose")
    assert "Hash mismatch" in install(reader, site)
    wheel.unlink()
    assert "lender" in install(reader, site)
    assert reader.text("install") == "Try again"

    site.release("1")
    assert install(reader, site) == ""
    assert "Device: " in reader.text("diagnosis")


def test_a_new_release_updates_the_environment(reader, site):
    reader.click("diagnose")
    install(reader, site)
    site.release("2")
    reader.session.worker.close()
    reader.click("diagnose")
    assert reader.text("install") == "Update"
    assert (install(reader, site), site.installed()) == ("", ["lender-2"])


def test_naming_a_python_needs_no_installation(reader, site):
    reader.click("diagnose")
    reader.type_in("python", sys.executable)
    assert not reader.widget("offer").isVisible()
    reader.wait()
    assert "Python: " in reader.text("diagnosis")
    assert not site.worker.exists()


def test_without_pytorchs_index_pypis_build_is_offered_with_its_size(reader, site, monkeypatch):
    said = "error: Failed to fetch: https://download.pytorch.org/whl/cpu/torch/"
    failing = worker_environment.Step(
        "Installing", [sys.executable, "-c", f"raise SystemExit('{said}')"], {}
    )
    monkeypatch.setattr(WorkerEnvironment, "steps", lambda *_, **__: [failing])
    monkeypatch.setattr(Computer, "this_one", lambda: Computer("Linux", has_nvidia_gpu=False))
    reader.click("diagnose")
    assert "the CPU build" in reader.text("offer")
    reader.click("install")
    reader.wait(lambda: reader.text("installation_failure"))

    assert said in reader.text("installation_failure")
    assert "From PyPI you can have the CUDA build" in reader.text("offer")
    assert reader.widget("install_from_pypi").isVisible()
    assert f"{worker_environment.CUDA_BUILD.disk_gb} GB on disk" in reader.text("offer")


def test_a_full_disk_is_refused_at_once(reader, site, monkeypatch):
    usage = shutil.disk_usage(site.wheels)._replace(free=10**8)
    monkeypatch.setattr(installation.shutil, "disk_usage", lambda path: usage)
    reader.click("diagnose")
    reader.click("install")
    assert "0.1 GB free" in reader.text("message")


def commands_for(computer, source=Source()):
    steps = WorkerEnvironment(Path("/worker"), computer).steps(
        source, anew=True, slicer_python="slicer", slicer_variables={}, outside_variables={}
    )
    return " ".join(word for step in steps for word in step.command)


@pytest.mark.parametrize(
    ("computer", "words"),
    [
        (Computer("Windows", has_nvidia_gpu=True), "--torch-backend auto"),
        (Computer("Windows", has_nvidia_gpu=False), "Scripts/python.exe"),
        (Computer("Linux", has_nvidia_gpu=True), "--torch-backend auto"),
        (Computer("Linux", has_nvidia_gpu=False), "--torch-backend cpu"),
        (Computer("Darwin", has_nvidia_gpu=False, is_apple_silicon=True), "-macos-aarch64"),
    ],
)
def test_each_computer_gets_its_own_build(computer, words):
    assert words in commands_for(computer)


def test_what_cannot_work_is_refused_by_name(tmp_path):
    with pytest.raises(LungCADError, match="Intel Mac"):
        commands_for(Computer("Darwin", has_nvidia_gpu=False))
    with pytest.raises(LungCADError, match="no wheel of torch"):
        commands_for(Computer("Linux", has_nvidia_gpu=False), Source(tmp_path))


def test_a_folder_of_wheels_chooses_its_python(tmp_path):
    (tmp_path / "torch-2.13.0+cu130-cp313-cp313-win_amd64.whl").touch()
    assert "--python 3.13 " in commands_for(Computer("Windows", True), Source(tmp_path))


def test_a_new_gpu_makes_the_environment_anew(tmp_path):
    before, after = (WorkerEnvironment(tmp_path, Computer("Linux", gpu)) for gpu in (False, True))
    before.python.parent.mkdir(parents=True)
    before.python.touch()
    before.mark_current()
    assert (before.is_current, after.is_current, after.can_be_updated) == (True, False, False)


def test_a_release_for_a_newer_python_makes_the_environment_anew(tmp_path, monkeypatch):
    environment = WorkerEnvironment(tmp_path, Computer("Linux", has_nvidia_gpu=False))
    environment.python.parent.mkdir(parents=True)
    environment.python.touch()
    with monkeypatch.context() as earlier:
        earlier.setattr(worker_environment, "PYTHON", "3.12")
        environment.mark_current()
    assert not environment.can_be_updated
    wanted = (REPOSITORY / ".python-version").read_text().strip()
    assert f"--python {wanted} " in commands_for(environment.computer)
