"""A throwaway PostgreSQL server on loopback."""

import glob
import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.support.programs import free_port

PASSWORD = "pg-secret"


def programs():
    """The folder of the server's programs, or None."""
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
    return Path(found[-1]).parent if found[-1] else None


@contextmanager
def postgres_server():
    """Yields the server's URL. It refuses to run as root, who therefore starts it as nobody."""
    user = "nobody" if os.geteuid() == 0 else None
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [programs() / program, "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, capture_output=True, timeout=120)

        Path(folder, "password").write_text(PASSWORD)
        if user:
            shutil.chown(folder, user)
        run("initdb", "-U", "ann", "-A", "password", "--pwfile=password", "-E", "UTF8", "--no-locale", "-N")
        port = free_port()
        run("pg_ctl", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F", "start")
        try:
            yield f"postgresql://ann:{PASSWORD}@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "-m", "immediate", "stop")
