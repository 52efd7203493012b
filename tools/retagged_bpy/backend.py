"""A build backend that packs the published bpy again, unchanged but for its tag.

The wheels for Python 3.11 call themselves cp39 inside. uv takes that for a mismatch, so every `uv run` would remove
bpy and install it again, under the feet of any other run that is using it.
"""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import re
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path
from typing import Any


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    bpy, python = distribution("bpy"), f"cp3{sys.version_info.minor}"
    info = f"bpy-{bpy.version}.dist-info"
    description = re.sub(r"(?m)^Tag: \w+-\w+", f"Tag: {python}-{python}", bpy.read_text("WHEEL") or "")
    name = f"bpy-{bpy.version}-{re.findall('(?m)^Tag: (.+)', description)[0]}.whl"
    published = [file for file in bpy.files or () if file.parts[0] != info or file.name == "METADATA"]
    digest = base64.urlsafe_b64encode(hashlib.sha256(description.encode()).digest()).decode().rstrip("=")
    record = io.StringIO()
    rows = csv.writer(record)
    rows.writerows([(f"{info}/WHEEL", f"sha256={digest}", len(description)), (f"{info}/RECORD", "", "")])
    with zipfile.ZipFile(Path(wheel_directory, name), "w", strict_timestamps=False) as wheel:
        for file in published:
            wheel.write(str(file.locate()), file.as_posix())
            rows.writerow([file.as_posix(), f"{file.hash.mode}={file.hash.value}" if file.hash else "", file.size])
        wheel.writestr(f"{info}/WHEEL", description)
        wheel.writestr(f"{info}/RECORD", record.getvalue())
    return name
