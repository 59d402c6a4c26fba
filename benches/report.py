"""Runs benchmarks, and rewrites their tables and charts in docs/."""

import json
import re
import statistics
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib import pyplot

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs/performance.md"
SWEEP_PAGE = ROOT / "docs/operation-costs.md"
CARGO = ["cargo", "run", "--quiet", "--release", "--target-dir", "target", "--manifest-path"]
PEERS = ["burst", "sustained", "read", "open", "growth"]
PEERS_PROGRAM = [*CARGO, "benches/peers/Cargo.toml", "--", "--dir", "target"]
BESIDE_0_1_0 = ["idle", "forks", "list", "attachment", "purge"]
OLD_PEERS_PROGRAM = "target/release/sessiondb-peers-old"
SUITES = {
    **{name: [*PEERS_PROGRAM, name] for name in PEERS},
    **{name: [*PEERS_PROGRAM, "--old", OLD_PEERS_PROGRAM, name] for name in BESIDE_0_1_0},
    "idle-10m": [*PEERS_PROGRAM, "idle", "--sessions", "10000000", "--no-sqlite"],
    **{
        name: [sys.executable, f"benches/{name}.py"]
        for name in ["adk_services", "frameworks", "go", "server", "memory", "neighbours", "files", "sweep"]
    },
    "adk-rust": [*CARGO, "benches/adk-rust/Cargo.toml", "--", "target"],
    **{
        name: ["cargo", "bench", "--quiet", "-p", "sessiondb-cli", "--bench", name]
        for name in ["long_read", "replicas", "search"]
    },
}
CHARTED = {"burst", "read", "server"}

type Table = dict[str, dict[str, float]]
"""Medians, by row and column."""


def measure(command: list[str]) -> dict[str, Table]:
    samples = defaultdict(list)
    for line in subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout.splitlines():
        sample = json.loads(line)
        samples[sample["table"], sample["name"], sample.get("column", "")].append(sample["value"])
    tables: dict[str, Table] = defaultdict(lambda: defaultdict(dict))
    for (title, name, column), values in samples.items():
        tables[title][name][column] = statistics.median(values)
    return tables


def number(value: float) -> str:
    """Rounds to three significant digits. Repeated runs do not agree more closely than that."""
    return f"{float(f'{value:.3g}'):,.10g}"


def markdown(title: str, table: Table) -> str:
    columns = list(dict.fromkeys(column for row in table.values() for column in row))
    subject, _, unit = title.rpartition(": ")
    head = [subject, unit] if columns == [""] else [title, *columns]
    lines = [head, ["---", *["---:"] * len(columns)]]
    lines += [[name, *(number(row[c]) if c in row else "" for c in columns)] for name, row in table.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def chart(path: Path, tables: dict[str, Table]) -> None:
    pyplot.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": ""}
    heights = [len(table) + 1 for table in tables.values()]
    size = 7, 0.3 * sum(heights) + 0.2
    figure, panels = pyplot.subplots(
        len(tables), figsize=size, height_ratios=heights, squeeze=False, layout="constrained"
    )
    for (title, table), (panel,) in zip(tables.items(), panels, strict=True):
        colours = ["#1a73e8" if name.startswith("sessiondb") else "#9aa0a6" for name in table]
        panel.bar_label(
            panel.barh(list(table), [row[""] for row in table.values()], color=colours), fmt=number, padding=3
        )
        panel.set(xticks=[], xmargin=0.12, frame_on=False)
        panel.set_title(title, loc="left", size=10)
        panel.invert_yaxis()
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main(names: list[str]) -> None:
    if unknown := set(names) - set(SUITES):
        sys.exit(f"There is no benchmark {unknown.pop()!r}. There are: {' '.join(SUITES)}")
    names = names or list(SUITES)
    if set(names) & set(BESIDE_0_1_0):
        subprocess.run([ROOT / "benches/build-0.1.0", "target"], check=True)
    for name in names:
        tables = measure(SUITES[name])
        text = "\n".join(markdown(*entry) for entry in tables.items())
        print(text, flush=True)
        if name in CHARTED:
            chart(PAGE.parent / f"charts/{name}.svg", tables)
            text = f"![The tables below, as bars](charts/{name}.svg)\n\n{text}"
        page = SWEEP_PAGE if name == "sweep" else PAGE
        before, _, after = re.split(f"(?s)<!-- {name} -->\n(.*?)<!-- end -->", page.read_text())
        page.write_text(f"{before}<!-- {name} -->\n{text}<!-- end -->{after}")


main(sys.argv[1:])
