"""Runs the workloads in rounds, and writes tables and a chart to target/bench."""

import argparse
import json
import resource

import peers
import report
import workloads
from install import TARGET


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=workloads.ALL, default=list(workloads.ALL))
    parser.add_argument("--brokers", nargs="+", choices=peers.BROKERS, default=list(peers.BROKERS))
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))

    tables: dict[str, report.Table] = {name: {} for name in args.only}
    for number in range(args.rounds):
        for name, table in tables.items():
            if number > 0 and name in workloads.SLOW and len(tables) == len(workloads.ALL):
                continue
            print(f"round {number + 1} of {args.rounds}: {name}", flush=True)
            for figure, subject, value in workloads.ALL[name](args.brokers):
                table.setdefault(figure, {}).setdefault(subject, []).append(value)

    folder = TARGET / "bench"
    folder.mkdir(exist_ok=True)
    text = "\n".join(report.markdown(table) for table in tables.values())
    (folder / "tables.md").write_text(text)
    (folder / "samples.json").write_text(json.dumps(tables))
    rows = {figure: row for table in tables.values() for figure, row in table.items()}
    report.draw(rows, folder / "chart.svg")
    print(f"\n{text}\nThe tables, the samples and the chart are in {folder}.")


if __name__ == "__main__":
    main()
