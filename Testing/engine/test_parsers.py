"""Fuzzing: whatever a findings file, a manifest or a worker message holds, the answer is orderly."""

import contextlib
import copy
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import LungCADLib
from LungCADLib.api import tasks
from LungCADLib.api.cohorts.discovery import discover
from LungCADLib.common.errors import LungCADError, ResultsError
from LungCADLib.findings import statements
from LungCADLib.findings.from_findings import record_of
from LungCADLib.scans.phantom import DEMO_NODULES, chest_phantom
from LungCADLib.storage.findings_json import dump_findings, dump_record, parse_record
from LungCADLib.worker import protocol
from support.files import REPOSITORY

junk = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=5), inner, max_size=3)
    ),
    max_leaves=5,
)


@pytest.fixture(scope="module")
def measured(models):
    found = LungCADLib.measure(chest_phantom(), [DEMO_NODULES[2].center_lps_mm], models=models)
    return statements.overridden(record_of(found), 1, {"note": "seen"})


def places(value, path=()):
    yield path
    children = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    for key, child in children:
        yield from places(child, (*path, key))


def with_junk(document, data):
    document = copy.deepcopy(document)
    *parents, last = data.draw(st.sampled_from(list(places(document))[1:]))
    holder = document
    for key in parents:
        holder = holder[key]
    if data.draw(st.booleans()):
        holder[last] = data.draw(junk)
    else:
        del holder[last]
    return document


def test_findings_come_back_whole(measured):
    assert parse_record(dump_findings(measured), "file") == measured
    with pytest.raises(ResultsError, match="newer LungCAD"):
        parse_record('{"format_version": 3}', "file")


def test_a_grid_sheared_without_end_is_refused(measured):
    document = json.loads(dump_record(measured))
    damaged = json.dumps(document).replace('"steps_mm": [[0.0,', '"steps_mm": [[1e16,')
    with pytest.raises(ResultsError, match="not a 3D grid"):
        parse_record(damaged, "file")


@settings(max_examples=500)
@given(st.data())
def test_damaged_findings_are_refused_or_usable(measured, data):
    document = json.loads(dump_record(measured))
    with contextlib.suppress(ResultsError):
        findings = parse_record(json.dumps(with_junk(document, data)), "file")
        assert json.loads(dump_findings(findings))["format_version"] == 2


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [
                "path",
                "date",
                "series",
                ",",
                ";",
                "\n",
                "\r",
                '"',
                "\0",
                "1/2/3",
                "a",
                "2024",
                "é",
                " ",
            ]
        )
        | st.text(max_size=3)
    )
)
def test_any_manifest_gives_entries_or_a_message(tmp_path_factory, pieces):
    manifest = tmp_path_factory.getbasetemp() / "fuzzed.csv"
    manifest.write_bytes(("path,date\n" + "".join(pieces)).encode(errors="surrogatepass"))
    with contextlib.suppress(LungCADError):
        assert all("/" not in entry.name for entry in discover(manifest, manifest.parent))


@settings(max_examples=300)
@given(st.data())
def test_a_damaged_request_is_a_value_error(measured, data):
    request = tasks.Assess("scan", measured.findings.nodule(1).whole.outline, "version")
    message = with_junk(json.loads(protocol.request_line(1, request)), data)
    with contextlib.suppress(ValueError):
        assert isinstance(
            protocol.parse_request(message.get("kind"), message.get("body")), tasks.Assess
        )


def test_the_worker_outlives_junk_and_exits_when_its_input_closes(tmp_path):
    (tmp_path / "not ours.npy").touch()
    (tmp_path / f"{protocol.SHARED_PREFIX}1.npy").touch()
    command = [sys.executable, "-m", "LungCADLib", "worker", "--scratch", tmp_path]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, cwd=REPOSITORY
    ) as worker:
        worker.stdin.write(
            b'\xff\xfe\n[1]\n{"id": "x"}\n{"id": 1, "kind": "Nonsense"}\n' + b"[" * 100_000 + b"\n"
        )
        worker.stdin.write(
            protocol.request_line(2, tasks.Describe("/no/such/scan"))
            + protocol.request_line(3, protocol.Diagnose())
        )
        worker.stdin.flush()
        replies = [json.loads(worker.stdout.readline()) for _ in range(3)]
        worker.stdin.close()
        assert worker.wait(30) == 0
    assert [(one["id"], "error" in one) for one in replies] == [(1, True), (2, True), (3, False)]
    assert [file.name for file in tmp_path.iterdir()] == ["not ours.npy"]


def test_the_client_passes_over_bytes_that_are_no_message():
    from LungCADPanel.presenter.worker_client import WorkerClient

    class Process:
        def __init__(self, arguments, on_output, on_end):
            outputs.append(on_output)

        write = stop = staticmethod(lambda *_: None)

    outputs, answers = [], []
    client = WorkerClient(Process, lambda: True)
    request_id = client.send(protocol.Diagnose(), answers.append, answers.append)
    reply = protocol.to_line({"id": request_id, "result": ["fine"]})
    for chunk in (
        b"\xff chatter\n",
        protocol.to_line({"id": request_id, "progress": 5}),
        reply[:7],
        reply[7:],
    ):
        outputs[0](chunk)
    client.close()
    assert answers == [("fine",)]
