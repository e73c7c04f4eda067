"""Debian's Orthanc as an archive on loopback, and DCMTK's clients for it."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

HOST, TITLE = "127.0.0.1", "ARCHIVE"
# Orthanc 1.10 has no setting for its address, and would listen on every interface.
LOOPBACK_ONLY = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netinet/in.h>

int bind(int socket, __CONST_SOCKADDR_ARG any, socklen_t length) {
    int (*real)(int, const void *, socklen_t) = dlsym(RTLD_NEXT, "bind");
    if (any.__sockaddr__->sa_family != AF_INET) return real(socket, any.__sockaddr__, length);
    struct sockaddr_in address = *any.__sockaddr_in__;
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return real(socket, &address, length);
}
"""


@dataclass(frozen=True)
class Archive:
    port: int

    @property
    def address(self):
        return f"{HOST}:{self.port}"

    def store(self, files):
        self._run("storescu", "--required", *files)

    def retrieve(self, study_uid, folder):
        folder.mkdir()
        keys = ("-k", "QueryRetrieveLevel=STUDY", "-k", f"StudyInstanceUID={study_uid}")
        self._run("getscu", "--study", *keys, "--output-directory", folder)
        return folder

    def _run(self, program, *arguments):
        command = [program, "-aec", TITLE, HOST, str(self.port), *arguments]
        # Without this, DCMTK waits some 40 ms for each acknowledgement.
        subprocess.run(command, env=os.environ | {"TCP_NODELAY": "1"}, timeout=120, check=True)


@contextmanager
def orthanc(folder):
    program = shutil.which("Orthanc", path=f"{os.environ['PATH']}:/usr/sbin")
    if not (program and shutil.which("storescu") and shutil.which("cc")):
        pytest.skip("needs Orthanc, DCMTK and a C compiler")
    folder.mkdir()
    library, settings = folder / "loopback.so", folder / "orthanc.json"
    compiler = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
    subprocess.run(compiler, input=LOOPBACK_ONLY, text=True, check=True)
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    chosen = {"DicomAet": TITLE, "DicomPort": port, "StorageDirectory": str(folder / "store")}
    fixed = {"HttpServerEnabled": False, "DicomAlwaysAllowGet": True, "SyncStorageArea": False}
    settings.write_text(json.dumps(chosen | fixed))
    variables = os.environ | {"LD_PRELOAD": str(library), "TCP_NODELAY": "1"}
    command = [program, f"--logfile={folder / 'log'}", settings]
    with subprocess.Popen(command, env=variables) as server:
        try:
            deadline = time.monotonic() + 60
            while not (addresses := _listening_on(port)):
                assert server.poll() is None, (folder / "log").read_text()
                assert time.monotonic() < deadline, "Orthanc did not start"
                time.sleep(0.05)
            assert addresses == [HOST]
            yield Archive(port)
        finally:
            server.kill()


def _listening_on(port):
    rows = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:])
    places = (row[1].split(":") for row in rows if row[3] == "0A")
    return [socket.inet_ntoa(bytes.fromhex(at)[::-1]) for at, own in places if int(own, 16) == port]
