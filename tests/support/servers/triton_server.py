"""NVIDIA's tritonserver, with its Python backend."""

import os

from support.servers.processes import Process, get_install_directory, is_accepting_connections, reserve_port


class Triton(Process):
    """Serves the models in `repository` over gRPC at `address`. `options` are extra tritonserver arguments."""

    def __init__(self, repository, log, *options):
        install_directory = get_install_directory("triton")
        port = reserve_port()
        self.address = f"127.0.0.1:{port}"
        command = [
            install_directory / "server" / "bin" / "tritonserver",
            f"--model-repository={repository}",
            f"--backend-directory={install_directory / 'server' / 'backends'}",
            "--grpc-address=127.0.0.1",
            f"--grpc-port={port}",
            "--allow-http=false",
            "--allow-metrics=false",
            *options,
        ]
        environment = {
            "PATH": f"{install_directory / 'bin'}:{os.environ['PATH']}",  # selects the backend's Python environment
            "PYTHONPATH": "",
            "LD_LIBRARY_PATH": str(install_directory.with_name("triton-python") / "lib"),
        }
        super().__init__(command, log, lambda: is_accepting_connections(port), environment)
