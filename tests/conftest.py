"""Fixtures that several test directories share."""

import os
import pwd
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.shop import Shop


@pytest.fixture(autouse=True)
def _unset_home_variable(monkeypatch):
    monkeypatch.delenv("FEATUREPROOF_HOME", raising=False)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


@pytest.fixture(scope="session")
def postgres_url():
    """The address, password included, of an empty PostgreSQL server on loopback that lasts for the run."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    initdb = shutil.which("initdb", path=os.pathsep.join([*os.get_exec_path(), *debian]))
    if initdb is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL's initdb is not installed")
    programs = Path(initdb).resolve().parent
    account = {}
    if os.geteuid() == 0:
        # PostgreSQL will not run as root.
        users = {user.pw_name: user for user in pwd.getpwall()}
        user = users.get("postgres") or users["nobody"]
        account = {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    password = secrets.token_hex(8)

    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="postgres") as directory:

        def run_program(program, *arguments):
            command = [programs / program, "-D", "data", *arguments]
            result = subprocess.run(command, cwd=directory, capture_output=True, text=True, **account)
            assert result.returncode == 0, result.stdout + result.stderr

        secret = Path(directory, "password")
        secret.write_text(password)
        if account:
            for path in (directory, secret):
                os.chown(path, account["user"], account["group"])
        login = ["--username=tester", "--pwfile=password", "--auth=scram-sha-256"]
        run_program("initdb", *login, "--encoding=UTF8", "--no-locale", "--no-sync")
        options = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off"
        run_program("pg_ctl", "start", "--wait", "--log=log", "-o", options)
        try:
            yield f"postgresql://tester:{password}@127.0.0.1:{port}/postgres"
        finally:
            run_program("pg_ctl", "stop", "--wait", "--mode=fast")
