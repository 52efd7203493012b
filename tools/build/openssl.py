"""Takes OpenSSL 1.1 out of the Linux zip.

Its licence has an advertising clause, which the GPL does not allow in one program with GPL code. OpenCV's Linux wheel
brings it only so that its own FFmpeg can open https addresses, and FaceFit reads no video through OpenCV at all.
"""

from __future__ import annotations

import re

IS_LIBRARY = re.compile(r"(^|/)lib(ssl|crypto)-[0-9a-f]+\.so\.1\.1")
IS_ITS_USER = re.compile(r"^opencv_python_headless\.libs/libavformat-")


def unlinked(library: bytes) -> bytes:
    """A shared library that no longer needs OpenSSL to load. Its references to OpenSSL become weak symbols."""
    import lief

    binary = lief.ELF.parse(library)
    assert binary
    for symbol in binary.imported_symbols:
        version = symbol.symbol_version
        if version and version.symbol_version_auxiliary and "OPENSSL" in str(version.symbol_version_auxiliary.name):
            version.as_global()
            symbol.binding = lief.ELF.Symbol.BINDING.WEAK
    for name in filter(IS_LIBRARY.search, map(str, binary.libraries)):
        binary.remove_version_requirement(name)
        binary.remove_library(name)
    return binary.write_to_bytes()
