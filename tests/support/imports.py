"""Lists the modules that a piece of code imports in a new process."""

import json
import subprocess
import sys


def list_imported_modules(code):
    script = f"{code}\nimport json, sys\nprint(json.dumps(list(sys.modules)))"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()[-1]))
