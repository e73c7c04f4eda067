"""What a release has stored opens whole, and what is not exactly a known format is refused.

`Testing/released` holds generated chests, as each format's own release stored them.
"""

import dataclasses
import io
import json
import shutil
import subprocess
import tarfile

import pytest

import LungCADLib
from LungCADLib.common.errors import ResultsError
from LungCADLib.scans.phantom import DEMO_NODULES, chest_phantom
from LungCADLib.storage.findings_json import dump_findings, parse_record
from LungCADLib.storage.results import read_results
from LungCADLib.storage.schema import FORMAT_2
from support.files import REPOSITORY
from support.records import RELEASED

FOLDERS = sorted(file.parent for file in RELEASED.glob("format-*/*/findings.json"))
FIELDS = ["id", "tracking_uid", "center_lps_mm", "long_axis_mm", "short_axis_mm", "volume_mm3"]
FIELDS += ["detection_score", "type", "lobe", "review", "origin", "note", "follow_up"]


def name_of(folder):
    return str(folder.relative_to(RELEASED))


def essentials(document):
    nodules = [
        [one[name] for name in FIELDS]
        + [one["solid_core"] and one["solid_core"]["volume_mm3"], one["malignancy"]]
        + [
            [growth[name] for name in ("prior_id", "days")]
            for growth in one["growth_since_each_prior"]
        ]
        for one in document["nodules"]
    ]
    return [
        document["status"],
        document["date"],
        document.get("final"),
        document["unpaired_prior_nodules"],
        sorted(nodules),
    ]


@pytest.mark.parametrize("folder", FOLDERS, ids=name_of)
def test_released_results_show_what_they_showed(folder):
    record = read_results(folder).record
    content = dump_findings(record)
    stored = json.loads((folder / "findings.json").read_bytes())
    assert essentials(json.loads(content)) == essentials(stored)
    assert parse_record(content, "file") == record


def test_format_1_keeps_its_edits_links_and_corrected_prior_through_new_work(tmp_path):
    root = shutil.copytree(RELEASED / "format-1", tmp_path / "copy")
    current, scans = root / "current", [root / "current.nrrd", root / "prior.nrrd"]
    before = LungCADLib.load(current)
    LungCADLib.analyze(scans[0], current)
    after = LungCADLib.compare([root / "prior", current], current, scans=scans)

    def decided(findings):
        return [
            (one.id, one.whole, one.core_edited and one.core, one.review, one.reader, one.origin)
            for one in findings.all_nodules
            if one.is_touched
        ]

    assert len(decided(before)) == 6
    assert (decided(after), after.context) == (decided(before), LungCADLib.Context("follow-up"))
    assert [link.linked for link in after.links] == [False]
    (corrected,) = (one for one in after.priors[0].findings.nodules if one.reader.note)
    assert (corrected.origin, corrected.reader.note) == ("edited", "corrected from the later scan")
    (kept,) = current.glob("superseded-*/superseded-report.txt")
    assert "FINAL" in kept.read_text()


def misspellings(value):
    """Misspell each key in turn, and give its name meanwhile. Of a list, the first item will do."""
    if isinstance(value, list) and value:
        yield from misspellings(value[0])
    for key in list(value) if isinstance(value, dict) else []:
        if key.islower() and key.replace("_", "").isalpha() and key not in NAMED_BY_MODELS:
            value[f"{key}x"] = value.pop(key)
            yield key
            value[key] = value.pop(f"{key}x")
        if key not in NAMED_BY_MODELS:
            yield from misspellings(value[key])


NAMED_BY_MODELS = ("models", "versions", "family_scores", "leading_features")


@pytest.mark.parametrize("version", [1, 2])
def test_a_misspelt_or_missing_key_is_refused(version):
    folder = RELEASED / "format-1" / "current"
    content = (folder / "findings.json").read_bytes()
    document = json.loads(content if version == 1 else dump_findings(read_results(folder).record))
    state, seen = document["state" if version == 1 else "record"], set()
    for key in misspellings(state):
        if key not in seen:
            seen.add(key)
            with pytest.raises(ResultsError, match="damaged"):
                parse_record(json.dumps(document), "file")
    assert len(seen) > 80
    for key in state:
        lacking = document | {"state": None, "record": None}
        lacking["state" if version == 1 else "record"] = {k: state[k] for k in state if k != key}
        with pytest.raises(ResultsError, match=f"'{key}' is missing"):
            parse_record(json.dumps(lacking), "file")


@pytest.mark.parametrize("kind", FORMAT_2, ids=lambda kind: kind.__name__)
def test_every_field_has_a_stored_key(kind):
    assert sorted(FORMAT_2[kind].fields.values()) == sorted(
        field.name for field in dataclasses.fields(kind)
    )


def test_a_model_folder_of_format_1_still_measures_and_scores(tmp_path):
    archive = subprocess.run(
        ["git", "archive", "e675ae8:LungCADLib/weights"],
        cwd=REPOSITORY,
        capture_output=True,
        check=False,
    )
    if archive.returncode:
        pytest.skip("needs the repository's history")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as packed:
        packed.extractall(tmp_path, filter="data")
    findings = LungCADLib.analyze(chest_phantom(DEMO_NODULES[:1]), models=tmp_path)
    stored = LungCADLib.load(RELEASED / "format-1" / "prior")
    assert findings.models.items() >= stored.models.items()
    assert findings.nodules[0].whole.mean_diameter_mm == pytest.approx(16, abs=0.6)
