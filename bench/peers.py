"""Installs the other brokers, and says how each is started on loopback with its logging off."""

import json
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import install
from install import TARGET, cached, call, program

HERE = Path(__file__).resolve().parent
OURS = "sqs-broker"


@dataclass(frozen=True)
class Launch:
    command: list[str | Path]
    env: dict[str, str] = field(default_factory=dict)


def _patch(path: Path, old: str, new: str) -> None:
    """For what a peer has no setting for."""
    text = path.read_text()
    if old not in text:
        raise install.InstallError(f"{path} no longer has {old}")
    path.write_text(text.replace(old, new))


def ours(port: int) -> Launch:
    return Launch([TARGET / "release" / "sqs-broker", "--port", str(port)])


def bare(port: int) -> Launch:
    return Launch([TARGET / "release" / "load", "bare", str(port)])


def rustack(port: int) -> Launch:
    def build(folder: Path) -> None:
        call(
            *("cargo", "install", "rustack-cli@0.12.0", "--root", folder),
            *("--no-default-features", "--features", "sqs"),
        )

    binary = cached("rustack-0.12.0", [], build) / "bin" / "rustack"
    env = {"GATEWAY_LISTEN": f"127.0.0.1:{port}", "RUSTACK_CONFIG": str(HERE / "rustack.yaml")}
    return Launch([binary], env | {"LOG_LEVEL": "error"})


def elasticmq(port: int) -> Launch:
    return Launch(install.elasticmq(port))


def fauxqs(port: int) -> Launch:
    def build(folder: Path) -> None:
        folder.mkdir()
        call(
            program("npm", "fauxqs"),
            "install",
            "--ignore-scripts",
            "--prefix",
            folder,
            "fauxqs@2.8.0",
        )
        _patch(folder / "node_modules/fauxqs/dist/app.js", '"0.0.0.0"', '"127.0.0.1"')
        _patch(folder / "node_modules/fauxqs/dist/cli.js", "logger: true", "logger: false")

    script = cached("fauxqs-2.8.0", [], build) / "node_modules/fauxqs/dist/cli.js"
    return Launch([install.conda("node") / "bin" / "node", script], {"FAUXQS_PORT": str(port)})


def goaws(port: int) -> Launch:
    def build(folder: Path) -> None:
        go = program("go", "goaws")
        download = [go, "mod", "download", "-json", "github.com/Admiral-Piett/goaws@v0.5.4"]
        source = json.loads(subprocess.check_output(download))["Dir"]
        shutil.copytree(source, folder, copy_function=shutil.copyfile)
        call("chmod", "-R", "u+w", folder)
        _patch(folder / "app/cmd/goaws.go", "0.0.0.0", "127.0.0.1")
        call(go, "build", "-buildvcs=false", "-o", "goaws", "./app/cmd", cwd=folder)

    folder = cached("goaws-0.5.4", [], build)
    config = folder / "bench.yaml"
    config.write_text(f'Local: {{Host: 127.0.0.1, Port: "{port}", AccountId: "000000000000"}}')
    return Launch([folder / "goaws", "-config", config, "-loglevel", "fatal"])


def nats(port: int) -> Launch:
    def build(folder: Path) -> None:
        folder.mkdir()
        call(program("apt-get", "NATS"), "download", "nats-server=2.9.10-1+b3", cwd=folder)
        call("dpkg", "--extract", *folder.glob("*.deb"), folder)

    binary = cached("nats-2.9.10", [], build) / "usr" / "sbin" / "nats-server"
    return Launch([binary, "--addr", "127.0.0.1", "--port", str(port)])


BROKERS: dict[str, Callable[[int], Launch]] = {
    OURS: ours,
    "rustack": rustack,
    "ElasticMQ": elasticmq,
    "fauxqs": fauxqs,
    "goaws": goaws,
}
