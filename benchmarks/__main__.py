"""Run the benchmarks and print their tables as Markdown: `python -m benchmarks DATA [NAME ...]`."""

from __future__ import annotations

import argparse
import platform
import traceback
from importlib import import_module
from pathlib import Path

from benchmarks.common import Folders, in_new_process, timed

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
    failed = []
    for name in arguments.names or SECTIONS:
        print(f"\n## {name}", flush=True)
        try:
            _, seconds = timed(in_new_process, import_module(f"benchmarks.{name}").run, folders)
            print(f"{name} took {seconds / 60:.1f} minutes.", flush=True)
        except Exception:  # A whole run takes hours, so one section must not cost the others.
            traceback.print_exc()
            failed.append(name)
    if failed:
        raise SystemExit(f"These sections failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
