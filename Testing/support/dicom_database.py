"""A stand-in for Slicer's DICOM database, over real files. Volumes are loaded by ITK, as in Slicer."""

import sys
import types

import numpy as np
import pydicom
import SimpleITK as sitk
import slicer

from LungCADLib.imaging.geometry import Grid, Volume
from support.reader import desktop, volumes


class DicomDatabase:
    isOpen = True

    def __init__(self, monkeypatch, folders):
        self.added = []
        self._headers = {
            file: pydicom.dcmread(file, stop_before_pixels=True)
            for folder in folders
            for file in sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
        }
        self._by_instance = {header.SOPInstanceUID: file for file, header in self._headers.items()}
        loader = types.SimpleNamespace(
            loadSeriesByUID=lambda uids: [self.load(uid).GetID() for uid in uids]
        )
        indexer = types.SimpleNamespace(
            addFile=lambda database, file, copy: database.added.append(file),
            waitForImportFinished=lambda: None,
        )
        monkeypatch.setattr(slicer, "dicomDatabase", self, raising=False)
        monkeypatch.setitem(sys.modules, "DICOMLib", types.SimpleNamespace(DICOMUtils=loader))
        monkeypatch.setitem(
            sys.modules, "ctk", types.SimpleNamespace(ctkDICOMIndexer=lambda: indexer)
        )

    def load(self, series_uid):
        files = self.filesForSeries(series_uid)
        image = sitk.ReadImage(files)
        steps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
        grid = Grid(image.GetSize()[::-1], steps[:, ::-1], np.array(image.GetOrigin()))
        name = f"CT {self._headers[files[0]].StudyDate}"
        node = volumes.add_volume(
            slicer.mrmlScene, Volume(sitk.GetArrayFromImage(image), grid), name
        )
        node.SetAttribute(
            "DICOM.instanceUIDs", " ".join(self._headers[file].SOPInstanceUID for file in files)
        )
        desktop.show_as_loaded(node)
        return node

    def _related(self, wanted, known, value):
        return tuple(
            {one.get(wanted): None for one in self._headers.values() if one.get(known) == value}
        )

    def fileForInstance(self, uid):
        return self._by_instance.get(uid, "")

    def fileValue(self, file, tag):
        element = self._headers[file].get(int(tag.replace(",", ""), 16))
        return str(element.value) if element else ""

    def seriesForFile(self, file):
        return self._headers[file].SeriesInstanceUID

    def filesForSeries(self, uid):
        return tuple(
            file for file, header in self._headers.items() if header.SeriesInstanceUID == uid
        )

    def studyForSeries(self, uid):
        return self._related("StudyInstanceUID", "SeriesInstanceUID", uid)[0]

    def patientForStudy(self, uid):
        return self._related("PatientID", "StudyInstanceUID", uid)[0]

    def studiesForPatient(self, patient):
        return self._related("StudyInstanceUID", "PatientID", patient)

    def seriesForStudy(self, uid):
        return self._related("SeriesInstanceUID", "StudyInstanceUID", uid)
