"""Runs each language's linter and formatter check over all that is not Rust."""

import shutil
import subprocess
import sys
from pathlib import Path

import install
from install import HERE

ROOT = HERE.parents[1]
CONSOLE = ROOT / "broker" / "src" / "console" / "assets"
PACKAGE = ["python/sqs_rpc", "python/bench.py", "examples/photos", "tests/clients/processes.py"]


def main() -> int:
    tools = install.venv("lint").parent
    javascript = install.npm("javascript", dev=True)
    node_tools = javascript / "node_modules" / ".bin"
    # eslint and tsc look for their settings and types above the files that they check.
    assets = shutil.copytree(CONSOLE, javascript / "assets", dirs_exist_ok=True)
    types = ["--noEmit", "--checkJs", "--strict", "--target", "es2023", "--module", "es2022"]
    prettier: list[str | Path] = [
        node_tools / "prettier",
        "--config",
        HERE / "javascript" / "package.json",
    ]
    tofu = install.conda("opentofu") / "bin" / "tofu"
    checks: list[tuple[Path, list[str | Path]]] = [
        (ROOT, [tools / "ruff", "check"]),
        (ROOT, [tools / "ruff", "format", "--check"]),
        (ROOT, [tools / "mypy", "tests/clients", "tests/imports.py", "bench", "examples/python"]),
        # Beside the packages that it imports.
        (
            ROOT,
            [
                install.venv("package").parent / "mypy",
                "--cache-dir=target/clients/mypy-package",
                *PACKAGE,
            ],
        ),
        (ROOT, [tools / "shellcheck", *ROOT.glob("*/run"), *ROOT.glob("tests/*/run")]),
        (javascript, [node_tools / "eslint", "--max-warnings=0"]),
        (javascript, [node_tools / "tsc", *types, *assets.glob("*.js")]),
        (ROOT, [*prettier, "--check", HERE / "javascript", CONSOLE]),
        # The build itself runs javac with -Xlint:all -Werror.
        (HERE, [*install.maven_command(install.CACHE / "maven-lint"), "compile", "spotless:check"]),
        (HERE, [tofu, "fmt", "-check", "-diff", "-recursive"]),
    ]
    failed = False
    for cwd, command in checks:
        passed = subprocess.run(command, cwd=cwd).returncode == 0
        print(f"{Path(command[0]).name}: {'ok' if passed else 'FAILED'}", flush=True)
        failed |= not passed
    return int(failed)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except install.InstallError as error:
        sys.exit(str(error))
