"""The broker takes and refuses the same server certificates as psql."""

import ssl
import subprocess
import time

import pytest

import postgres
from harness import BUILT
from postgres import PASSWORD
from processes import free_ports, read_line, wait_until

pytestmark = pytest.mark.postgres

AUTHORITY = "basicConstraints=critical,CA:TRUE"
LEAF = "basicConstraints=CA:FALSE"
LOCALHOST = "subjectAltName=DNS:localhost"
ELSEWHERE = "subjectAltName=DNS:elsewhere.test"
CLIENT = "extendedKeyUsage=clientAuth"

# Each has a Common Name, an issuer and extensions. With no extensions it is of version 1.
CERTIFICATES = {
    "root": ("root", None, [AUTHORITY]),
    "stranger": ("stranger", None, [AUTHORITY]),
    "root-twin": ("root", None, [AUTHORITY]),
    "middle": ("middle", "root", [AUTHORITY]),
    "middle-expired": ("old", "root", [AUTHORITY]),
    "fenced": ("fenced", "root", [AUTHORITY, "nameConstraints=permitted;DNS:inside.test"]),
    "v1": ("localhost", "root", []),
    "v1-rsa": ("localhost", "root", []),
    "v1-forged": ("localhost", "root", []),
    "v1-expired": ("localhost", "root", []),
    "v1-elsewhere": ("elsewhere.test", "root", []),
    "v1-self": ("localhost", None, []),
    "v1-by-middle": ("localhost", "middle", []),
    "v1-by-old": ("localhost", "middle-expired", []),
    "v1-by-fenced": ("elsewhere.test", "fenced", []),
    "inside": ("db.inside.test", "fenced", []),
    "self": ("localhost", None, [AUTHORITY]),
    "self-twin": ("localhost", None, [AUTHORITY]),
    "self-expired": ("localhost", None, [AUTHORITY]),
    "self-san": ("db", None, [AUTHORITY, LOCALHOST]),
    "self-client": ("localhost", None, [AUTHORITY, CLIENT]),
    "san": ("db", "root", [LEAF, LOCALHOST]),
    "san-elsewhere": ("localhost", "root", [LEAF, ELSEWHERE]),
    "cn": ("LocalHost", "root", [LEAF]),
    "cn-forged": ("localhost", "root", [LEAF]),
    "cn-address": ("127.0.0.1", "root", [LEAF]),
    "cn-wildcard": ("*.inside.test", "root", [LEAF]),
    "cn-prose": ("Our database", "root", [LEAF]),
    "cn-client": ("localhost", "root", [LEAF, CLIENT]),
    "v1-by-v1": ("localhost", "v1-elsewhere", []),
    "v1-by-leaf": ("localhost", "san", []),
}


def issue(server, name, common_name, issuer, extensions):
    """Writes `name.key`, and `name.pem`, which ends with any intermediate certificate."""
    folder, file = server.folder, server.folder / f"{name}.pem"
    key = ["rsa:2048"] if name.endswith("rsa") else ["ec", "-pkeyopt", "ec_paramgen_curve:P-256"]
    server.own(
        *("openssl", "req", "-new", "-nodes", "-newkey", *key, "-subj", f"/CN={common_name}"),
        *("-keyout", f"{name}.key", "-out", "request"),
    )
    (folder / "extensions").write_text("\n".join(extensions))
    server.own(
        *("openssl", "x509", "-req", "-in", "request", "-out", file),
        *("-days", "0" if name.endswith("expired") else "1"),
        *(["-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key"] if issuer else []),
        *([] if issuer else ["-signkey", f"{name}.key"]),
        *(["-extfile", "extensions"] if extensions else []),
    )
    if name.endswith("forged"):
        signed = ssl.PEM_cert_to_DER_cert(file.read_text())
        file.write_text(ssl.DER_cert_to_PEM_cert(signed[:-1] + bytes([signed[-1] ^ 1])))
    if issuer not in (None, "root"):
        file.write_text(file.read_text() + (folder / f"{issuer}.pem").read_text())


@pytest.fixture(scope="module")
def server():
    with postgres.running("fsync = off") as server:
        for name, recipe in CERTIFICATES.items():
            issue(server, name, *recipe)
        time.sleep(1)  # A certificate for 0 days lasts to the end of its second.
        yield server


def present(server, certificate, protocol):
    settings = {
        "ssl": "on",
        "ssl_cert_file": f"{server.folder}/{certificate}.pem",
        "ssl_key_file": f"{server.folder}/{certificate}.key",
        "ssl_max_protocol_version": protocol,
    }
    changes = "".join(f"ALTER SYSTEM SET {name} = '{it}';" for name, it in settings.items())
    server.sql(f"{changes} SELECT pg_reload_conf()")
    show = "".join(f"SHOW {name};" for name in settings)
    wait_until(lambda: server.sql(show).splitlines() == [*settings.values()], "the reload is done")
    assert "SSL configuration was not reloaded" not in (server.folder / "log").read_text()


def url(server, mode, root, host):
    trust = f"&sslrootcert={server.folder}/{root}.pem" if root else ""
    return f"{server.url().replace('127.0.0.1', host)}?hostaddr=127.0.0.1&sslmode={mode}{trust}"


def psql(server, url):
    """The protocol that psql connects with, or its complaint."""
    query = "SELECT version FROM pg_stat_ssl WHERE pid = pg_backend_pid()"
    command = [postgres.programs() / "psql", "-XAtc", query, url]
    env = {"HOME": str(server.folder)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
    return (done.stdout + done.stderr).strip()


def broker(server, url):
    """The protocol that the broker connects with, or its complaint."""
    [port] = free_ports(1)
    url += f"&application_name={port}"
    command = [BUILT / "sqs-broker", f"--port={port}", "--database-url", url]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env={}, text=True, **pipes) as node:
        try:
            if read_line(node).startswith("listening on "):
                return server.sql(
                    "SELECT DISTINCT version FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) "
                    f"WHERE application_name = '{port}'"
                )
            assert node.wait(60) == 1
            [line] = node.stderr.read().splitlines()
            assert PASSWORD not in line
            return line
        finally:
            node.kill()


def test_openssl_makes_version_1_when_given_no_extensions(server):
    text = subprocess.check_output(["openssl", "x509", "-text", "-in", server.folder / "v1.pem"])
    assert b"Version: 1 " in text, "these tests need an openssl before 3.2, such as Debian 12's"


@pytest.mark.parametrize("protocol", ["TLSv1.2", "TLSv1.3"])
@pytest.mark.parametrize("certificate", ["v1", "v1-rsa"])
@pytest.mark.parametrize(
    ("mode", "root"),
    [("prefer", None), ("require", None), ("verify-ca", "root"), ("verify-full", "root")],
)
def test_version_1_is_taken_in_every_mode(server, certificate, protocol, mode, root):
    present(server, certificate, protocol)
    address = url(server, mode, root, "localhost")
    assert psql(server, address) == protocol
    assert broker(server, address) == protocol


@pytest.mark.parametrize(
    ("certificate", "mode", "root", "host"),
    [
        ("san", "verify-full", "root", "localhost"),
        ("v1-by-middle", "verify-full", "root", "localhost"),
        ("v1-elsewhere", "verify-ca", "root", "localhost"),
        ("v1-expired", "require", None, "localhost"),
        ("v1-self", "verify-full", "v1-self", "localhost"),
        ("inside", "verify-full", "root", "db.inside.test"),
        ("self", "require", "self", "127.0.0.1"),
        ("self", "verify-ca", "self", "127.0.0.1"),
        ("self", "verify-full", "self", "localhost"),
        ("self-san", "verify-full", "self-san", "localhost"),
        ("cn", "verify-full", "root", "localhost"),
        ("cn-address", "verify-full", "root", "127.0.0.1"),
        ("cn-wildcard", "verify-full", "root", "db.inside.test"),
        ("cn-prose", "verify-ca", "root", "localhost"),
    ],
)
def test_what_psql_takes_is_taken(server, certificate, mode, root, host):
    present(server, certificate, "TLSv1.3")
    address = url(server, mode, root, host)
    assert psql(server, address) == "TLSv1.3"
    assert broker(server, address) == "TLSv1.3"


@pytest.mark.parametrize(
    ("certificate", "mode", "root", "host", "cause"),
    [
        ("v1", "require", "stranger", "localhost", "UnknownIssuer"),
        ("v1", "verify-ca", "stranger", "localhost", "UnknownIssuer"),
        ("v1", "verify-ca", "root-twin", "localhost", "BadSignature"),
        ("v1", "verify-ca", "v1", "localhost", "UnknownIssuer"),
        ("v1", "verify-full", "root", "127.0.0.1", "not valid for name"),
        ("v1-forged", "verify-ca", "root", "localhost", "BadSignature"),
        ("v1-expired", "verify-ca", "root", "localhost", "expired"),
        ("v1-elsewhere", "verify-full", "root", "localhost", "not valid for name"),
        ("v1-self", "verify-ca", "root", "localhost", "UnknownIssuer"),
        ("v1-by-middle", "verify-ca", "root-twin", "localhost", "BadSignature"),
        ("v1-by-old", "verify-ca", "root", "localhost", "expired"),
        ("v1-by-v1", "verify-ca", "root", "localhost", "UnsupportedCertVersion"),
        ("v1-by-leaf", "verify-ca", "root", "localhost", "EndEntityUsedAsCa"),
        ("v1-by-fenced", "verify-full", "root", "elsewhere.test", "NameConstraintViolation"),
        ("self", "verify-ca", "root", "localhost", "UnknownIssuer"),
        ("self", "verify-ca", "self-twin", "localhost", "BadSignature"),
        ("self", "verify-full", "self", "elsewhere.test", "not valid for name"),
        ("self-expired", "verify-ca", "self-expired", "localhost", "expired"),
        ("self-client", "verify-ca", "self-client", "localhost", "server authentication"),
        ("san-elsewhere", "verify-full", "root", "localhost", "not valid for name"),
        ("cn-forged", "verify-full", "root", "localhost", "BadSignature"),
        ("cn-address", "verify-full", "root", "localhost", "not valid for name"),
        ("cn-wildcard", "verify-full", "root", "a.db.inside.test", "not valid for name"),
        ("cn-wildcard", "verify-full", "root", "inside.test", "not valid for name"),
        ("cn-prose", "verify-full", "root", "localhost", "not valid for name"),
        ("cn-client", "verify-full", "root", "localhost", "server authentication"),
    ],
)
def test_what_psql_refuses_is_refused_with_the_cause(server, certificate, mode, root, host, cause):
    present(server, certificate, "TLSv1.3")
    address = url(server, mode, root, host)
    reference = psql(server, address)
    assert "SSL error" in reference or "does not match host name" in reference
    assert cause in broker(server, address)
