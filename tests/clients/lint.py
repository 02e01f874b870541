"""Runs each language's linter and formatter check over this folder."""

import subprocess
import sys
from pathlib import Path

import install
from install import HERE


def main() -> int:
    tools = install.venv("lint").parent
    javascript = install.npm("javascript", dev=True)
    node_tools = javascript / "node_modules" / ".bin"
    tofu = install.conda("opentofu") / "bin" / "tofu"
    checks: list[tuple[Path, list[str | Path]]] = [
        (HERE, [tools / "ruff", "check"]),
        (HERE, [tools / "ruff", "format", "--check"]),
        (HERE, [tools / "mypy", "."]),
        (HERE, [tools / "shellcheck", "run"]),
        (javascript, [node_tools / "eslint", "--max-warnings=0"]),
        (HERE / "javascript", [node_tools / "prettier", "--check", "."]),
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
