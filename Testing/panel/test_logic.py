"""The module, scripted as from Slicer's console."""

import pytest
import slicer

import LungCADLib
from LungCADLib.common.errors import ComparisonError, LungCADError
from support.chests import EARLIER, LATER, PLACES, at
from support.reader import coordinates, volumes


def test_a_case_is_read_from_analysis_to_a_final_results_folder(reader, small_pair, tmp_path):
    logic = slicer.util.getModuleWidget("LungCAD").logic
    prior, current = (
        volumes.add_volume(reader.scene, hu, name)
        for hu, name in zip(small_pair.hu, "AB", strict=True)
    )
    logic.choose(current)
    assert len(logic.add_nodule(coordinates.to_ras(PLACES["new"])).nodules) == 1
    assert len(logic.analyze().nodules) == 3
    with pytest.raises(ComparisonError, match="When was 'B'"):
        logic.compare(prior)
    logic.state(date=LATER, setting="follow-up")
    findings = logic.compare(small_pair.results[0])
    assert findings.priors[0].findings.source.acquisition.date == EARLIER
    growing, stable = (at(findings, name).id for name in ("growing", "stable"))
    assert reader.row(growing)["Change"] == "growing"

    with pytest.raises(LungCADError, match="Accept or reject"):
        logic.finalise()
    logic.accept(*findings.ranks)
    logic.reject(stable)
    logic.override(growing, lobe="RML")
    assert logic.undo().nodule(growing).reader.lobe is None
    assert logic.redo().nodule(growing).lobe == "RML"
    logic.finalise("A. Reader")
    assert str(tmp_path / "report.pdf") in logic.export(tmp_path, anonymous=True).paths
    assert LungCADLib.load(tmp_path).signature.reader == "A. Reader"
    reader.assert_all_agree()

    logic.choose(prior)
    with pytest.raises(LungCADError, match="would be later"):
        logic.compare(current)
