"""Looks inside a .glb."""

import json
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

VALIDATE = """require("gltf-validator").validateBytes(new Uint8Array(require("fs").readFileSync(process.argv[1])))
    .then(report => console.log(JSON.stringify(report.issues)))"""


def gltf_tree(path):
    content = path.read_bytes()
    return json.loads(content[20 : 20 + struct.unpack_from("<I", content, 12)[0]])


def validated(path):
    """The issues that the Khronos validator finds."""

    def node(*arguments):
        return subprocess.run(["node", "-e", *arguments], cwd=Path(__file__).parent, capture_output=True, text=True)

    if not os.environ.get("CI") and (not shutil.which("node") or node('require("gltf-validator")').returncode):
        pytest.skip("needs Node.js and `npm install --no-save gltf-validator`")
    return json.loads(node(VALIDATE, str(path)).stdout)
