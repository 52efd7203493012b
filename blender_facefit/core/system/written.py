"""Which files in a folder FaceFit wrote, as the report that it left there says."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

REPORT, REPORT_VERSION = "report.json", 1


def read_report(folder: Path) -> dict[str, Any] | None:
    """Return the folder's report, or None if it has none that this release can read."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
        lists_files = isinstance(report["files"], dict) and isinstance(report["earlier_files"], dict)
        return (
            report if lists_files and report["generator"] == "FaceFit" and report["version"] <= REPORT_VERSION else None
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None


def written_files(folder: Path) -> dict[str, str] | None:
    """Return the SHA-256 sums in the folder's report by file name, or None if there is no report."""
    report = read_report(folder)
    return None if report is None else report["earlier_files"] | report["files"]
