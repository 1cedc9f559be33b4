"""Prints the C source of tr_templates (udf/scaffold.h) for the given files, each named by its last three parts."""

import sys
from pathlib import Path

print('#include "udf/scaffold.h"')
print("const tr_template tr_templates[] = {")
for path in map(Path, sys.argv[1:]):
    text = "".join(f"\\{byte:03o}" for byte in path.read_bytes())
    print(f'    {{"{"/".join(path.parts[-3:])}", "{text}"}},')
print("    {0},\n};")
