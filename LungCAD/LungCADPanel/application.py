"""A session on Slicer's own scene, with the real worker."""

import slicer

from LungCADPanel.installation import ensure_worker_packages
from LungCADPanel.presenter.session import Session
from LungCADPanel.presenter.worker_client import WorkerClient
from LungCADPanel.worker_process import WorkerProcess, defer


def open_session() -> Session:
    worker = WorkerClient(WorkerProcess)
    return Session(slicer.mrmlScene, worker, defer, ensure_worker_packages, _file_for_instance)


def _file_for_instance(uid: str) -> str:
    database = getattr(slicer, "dicomDatabase", None)
    return str(database.fileForInstance(uid)) if database and database.isOpen else ""
