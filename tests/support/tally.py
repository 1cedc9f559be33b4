"""Prints the closing line of tests/run.sh: tally.py FAILED_STEPS FOLDER_OF_JUNIT_REPORTS. A skip is a failure."""

import sys
from pathlib import Path
from xml.etree import ElementTree

passed, failed = 0, int(sys.argv[1])
for report in Path(sys.argv[2]).glob("*.xml"):
    for case in ElementTree.parse(report).iter("testcase"):
        if any(child.tag in ("failure", "error", "skipped") for child in case):
            failed += 1
        else:
            passed += 1
print(f"{passed} passed, {failed} failed")
sys.exit(1 if failed or not passed else 0)
