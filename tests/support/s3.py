"""A real S3 server on loopback: SeaweedFS, whose `weed` must be on PATH or in .seaweedfs/bin."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import ExitStack, suppress

from tests.support.paths import ROOT

WEED = shutil.which("weed", path=f"{ROOT / '.seaweedfs/bin'}{os.pathsep}{os.environ['PATH']}")
BUCKET = "runs"
KEY = "AKIAIOSFODNN7TESTKEY"
SECRET = "wJalrXUtnFEMI/K7MDENG+bPxRfiCYTESTSECRET"
_SERVICES = ("master", "volume", "filer", "s3")


def _free_ports(count):
    with ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("127.0.0.1", 0))
        return [each.getsockname()[1] for each in sockets]


class S3Server:
    """Keeps its data in `folder`, across `kill` and `start`.

    environment: the variables that send a client there, and nowhere else.
    """

    def __init__(self, folder):
        self._folder = folder
        ports = iter(_free_ports(2 * len(_SERVICES)))
        self._ports = {f"{s}.port{kind}": next(ports) for s in _SERVICES for kind in ("", ".grpc")}
        # By name, as a real store is reached, so that the client has to look it up.
        self._endpoint = f"http://localhost:{self._ports['s3.port']}"
        self.environment = {
            "AWS_ENDPOINT_URL": self._endpoint,
            "AWS_ACCESS_KEY_ID": KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "localhost,127.0.0.1",
            "no_proxy": "localhost,127.0.0.1",
        }
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "Write", "List"],
        }
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def client(self):
        import s3fs

        return s3fs.S3FileSystem(
            key=KEY,
            secret=SECRET,
            endpoint_url=self._endpoint,
            client_kwargs={"region_name": "us-east-1"},
            skip_instance_cache=True,
            use_listings_cache=False,
        )

    def start(self):
        """Starts the server, and waits until it takes objects."""
        options = {
            "dir": self._folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.volumeSizeLimitMB": 1024,
            "volume.max": 100,
            "s3": "true",
            "s3.config": self._folder / "s3.json",
            "s3.port.iceberg": 0,
            **self._ports,
        }
        command = [WEED, "server", *(f"-{name}={value}" for name, value in options.items())]
        with (self._folder / "server.log").open("ab") as log:
            self.process = subprocess.Popen(command, cwd=self._folder, stdout=log, stderr=log)
        deadline = time.monotonic() + 180
        while not self._takes_objects():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError((self._folder / "server.log").read_text()[-3000:])
            time.sleep(0.3)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _takes_objects(self):
        with suppress(Exception):
            socket.create_connection(("127.0.0.1", self._ports["s3.port"])).close()
            client = self.client()
            client.makedirs(BUCKET, exist_ok=True)
            client.pipe_file(f"{BUCKET}/ready", bytes(100_000))
            return True
        return False
