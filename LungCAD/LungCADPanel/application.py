"""A session on Slicer's own scene, with the real worker."""

import slicer

from LungCADPanel.child_process import defer
from LungCADPanel.dicom_database import file_for_instance
from LungCADPanel.installation import Installation
from LungCADPanel.presenter.session import Session
from LungCADPanel.presenter.worker_client import WorkerClient
from LungCADPanel.worker_process import launch_worker


def open_session(installation: Installation) -> Session:
    worker = WorkerClient(launch_worker, installation.is_done)
    return Session(slicer.mrmlScene, worker, defer, file_for_instance)
