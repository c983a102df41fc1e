"""Run folders. Each run writes a new one, and it is complete once it holds a manifest."""

from __future__ import annotations

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from te2rules_spark import storage
from te2rules_spark.errors import InputError

MANIFEST = "manifest.json"
RULES = "rules.json"
TAIL = "tail.json"
EXPLANATIONS = "explanations"


def now() -> datetime:
    return datetime.now(timezone.utc)


def new_run_id() -> str:
    return f"{now():%Y%m%dT%H%M%SZ}-{uuid.uuid4().hex[:6]}"


@dataclass
class RunFolder:
    out: str
    spark: Any
    id: str = field(default_factory=new_run_id)
    files: list[str] = field(default_factory=list)

    @property
    def path(self) -> str:
        return storage.join(self.out, self.id)

    def write(self, name: str, text: str) -> None:
        storage.write_text(storage.join(self.path, name), text, self.spark)
        self.files.append(name)

    def write_explanations(self, explanations: Any, expected_rows: int) -> Any:
        """Returns them as read from the folder, which is cheaper than to compute them again."""
        folder = storage.join(self.path, EXPLANATIONS)
        self.files.append(EXPLANATIONS)
        with storage.explained("write", folder):
            if self.spark is None:
                draft = Path(self.path, f".{EXPLANATIONS}.draft").expanduser()
                draft.mkdir(parents=True)
                pq.write_table(explanations, draft / "part-00000.parquet")
                draft.rename(draft.with_name(EXPLANATIONS))
                return explanations
            uri = storage.for_spark(folder)
            explanations.write.parquet(uri)
            reader = self.spark.read.schema(explanations.schema)
            written = reader.parquet(storage.without_wildcards(uri))
            if (rows := written.count()) != expected_rows:
                raise InputError(
                    f"{folder} holds {rows:,} of the {expected_rows:,} explanations. On a cluster, "
                    "out must be a place that every executor shares, such as an hdfs:// URI."
                )
            return written

    def finish(self, manifest: Mapping[str, Any]) -> None:
        whole = {"manifest_version": 1, "run_id": self.id, **manifest, "files": self.files}
        text = json.dumps(whole, indent=2, ensure_ascii=False, default=str)
        storage.write_text(storage.join(self.path, MANIFEST), text + "\n", self.spark)
