"""Which files in a folder FaceFit wrote, as the report that it left there says."""

from __future__ import annotations

import json
from pathlib import Path

REPORT, REPORT_VERSION = "report.json", 1


def written_files(folder: Path) -> dict[str, str] | None:
    """The sums in the folder's report, or None if it has no report that this release can read."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
        ours = report["generator"] == "FaceFit" and report["version"] <= REPORT_VERSION
        return {**report["earlier_files"], **report["files"]} if ours else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
