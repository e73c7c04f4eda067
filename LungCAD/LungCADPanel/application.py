"""A session on Slicer's own scene, with the real worker."""

import slicer

from LungCADPanel.dicom_database import file_for_instance
from LungCADPanel.installation import ensure_worker_packages
from LungCADPanel.presenter.session import Session
from LungCADPanel.presenter.worker_client import WorkerClient
from LungCADPanel.worker_process import WorkerProcess, defer


def open_session() -> Session:
    worker = WorkerClient(WorkerProcess)
    return Session(slicer.mrmlScene, worker, defer, ensure_worker_packages, file_for_instance)
