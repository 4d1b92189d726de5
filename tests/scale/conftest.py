"""A real S3 server and a real Dask cluster, both on loopback."""

import json
import socket
import subprocess
import time
from contextlib import ExitStack

import pytest

import needs


def free_ports(count):
    with ExitStack() as stack:
        taken = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [one.getsockname()[1] for one in taken]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """Yield a client of a SeaweedFS server that has the empty bucket `evidence`."""
    weed, s3fs = needs.program("weed"), needs.module("s3fs")
    flags = [f"-{s}.port{k}" for s in ("s3", "master", "volume", "filer") for k in ("", ".grpc")]
    ports = dict(zip(flags, free_ports(len(flags)), strict=True))
    (data := tmp_path / "weed").mkdir()
    user = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}]}
    (data / "s3.json").write_text(json.dumps({"identities": [user | {"actions": ["Admin"]}]}))
    command = [weed, "server", "-s3", "-dir=.", "-s3.config=s3.json", "-s3.port.iceberg=0"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false"]
    command += ["-master.volumeSizeLimitMB=256", "-volume.max=32", "-volume.minFreeSpace=0"]
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    with open(data / "log", "wb") as log:
        command += [f"{flag}={port}" for flag, port in ports.items()]
        server = subprocess.Popen(command, cwd=data, stdout=log, stderr=log)
    try:
        for _ in range(600):
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", ports["-s3.port"])) == 0:
                    break
            assert server.poll() is None, (data / "log").read_text()[-2000:]
            time.sleep(0.1)
        s3fs.S3FileSystem.clear_instance_cache()
        client = s3fs.S3FileSystem()
        client.mkdir("evidence")
        yield client
    finally:
        server.kill()
        server.wait()
        s3fs.S3FileSystem.clear_instance_cache()


@pytest.fixture
def start_cluster():
    """Return a call that starts a scheduler with two worker processes, where the caller then is."""
    distributed = needs.module("distributed")
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "scheduler_port": 0}
    with ExitStack() as stack:
        yield lambda: stack.enter_context(
            distributed.LocalCluster(dashboard_address=None, silence_logs=50, **settings)
        )
