"""Assembles tiops/_runtime/codegen/intrinsics.ll once for each platform that Taichi has wheels for.

Needs `llvm-as` from LLVM 15 or older, since Taichi's LLVM is 15. Name it in LLVM_AS if it has a suffix.
"""

import hashlib
import os
import subprocess
from pathlib import Path

SOURCE = Path(__file__).parent.parent / "tiops" / "_runtime" / "codegen" / "intrinsics.ll"

# Those of the runtime bitcode in Taichi's wheels. The code is the same for all, but with any other data layout
# LLVM prints a warning at each compile.
DATA_LAYOUTS = {
    "linux": "e-m:e-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128",
    "darwin": "e-m:o-i64:64-i128:128-n32:64-S128",
    "win32": "e-m:w-p270:32:32-p271:32:32-p272:64:64-i64:64-f80:128-n8:16:32:64-S128",
}

if __name__ == "__main__":
    text = SOURCE.read_text()
    # A symbol that names the source, by which a test notices stale bitcode.
    stamp = f"declare void @source_{hashlib.sha256(text.encode()).hexdigest()}()"
    for platform, layout in DATA_LAYOUTS.items():
        module = f'target datalayout = "{layout}"\n{text}\n{stamp}\n'
        output = SOURCE.with_name(f"intrinsics-{platform}.bc")
        subprocess.run([os.environ.get("LLVM_AS", "llvm-as"), "-o", output], input=module.encode(), check=True)
