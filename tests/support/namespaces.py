"""Running programs in private mount and network namespaces."""

import os
import shutil
import subprocess
import sys

from support.servers.processes import skip_missing_dependency


def get_unshare_command(namespace_type):
    """Return the command prefix for a new "mount" or "net" namespace, or skip the test if it cannot be created."""
    command = ["unshare", "--map-root-user", f"--{namespace_type}"]
    if not shutil.which("unshare") or subprocess.run([*command, "true"]).returncode:
        skip_missing_dependency(f"permission to create a {namespace_type} namespace")
    return command


def run_on_tmpfs(program_path, mount_point, megabytes):
    """Run a Python program with `mount_point`, a private tmpfs, as its argument. Return the CompletedProcess."""
    script = f'mount -t tmpfs -o size={megabytes}m tmpfs "$2" && exec "$0" "$1" "$2"'
    command = [*get_unshare_command("mount"), "sh", "-c", script, sys.executable, program_path, mount_point]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}  # the program imports `support`
    return subprocess.run(command, capture_output=True, text=True, env=environment)
