"""Run the benchmarks and print their tables as Markdown: `python -m benchmarks DATA [NAME ...]`."""

from __future__ import annotations

import argparse
import platform
from importlib import import_module
from pathlib import Path

from benchmarks.common import Folders, in_new_process

SECTIONS = (
    "exactness",
    "lists",
    "other_lists",
    "holding",
    "surrogates",
    "paper",
    "spark_tree",
    "jobs",
    "reviewing",
    "many_flags",
    "accounts",
    "cards",
    "growth",
    "kinds",
    "cold",
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder with data/, models/ and paper-results.csv"
    )
    parser.add_argument("names", nargs="*", help=f"of {', '.join(SECTIONS)}; by default all")
    parser.add_argument("--out", type=Path, default=Path("out/benchmarks"), help="for made tables")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(SECTIONS):
        parser.error(f"there is no benchmark {', '.join(sorted(unknown))}")
    if not (arguments.data / "models").is_dir():
        parser.error(f"{arguments.data} has no folder models/. See docs/benchmarks.md.")
    folders = Folders(arguments.data.resolve(), arguments.out.resolve())
    folders.out.mkdir(parents=True, exist_ok=True)
    print(f"{platform.platform()}, Python {platform.python_version()}")
    for name in arguments.names or SECTIONS:
        print(f"\n## {name}", flush=True)
        in_new_process(import_module(f"benchmarks.{name}").run, folders)


if __name__ == "__main__":
    main()
