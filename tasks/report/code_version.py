"""Identifies the release and the commit of the running code, for reports."""

import json
import subprocess
from importlib.metadata import distribution
from pathlib import Path

from ...data_contracts.results import CodeVersion

_SOURCE_ROOT = Path(__file__).resolve().parents[2]
# `make results` itself rewrites `results/`, so only files that affect a result count as a modification.
_SOURCE_PATHS = ("crawlers", "data_contracts", "flows", "models", "tasks", "pyproject.toml", "requirements.lock")


def get_code_version(source_root: Path = _SOURCE_ROOT) -> CodeVersion:
    """Return the commit of the checkout `source_root`, or else the commit that the installer recorded, if any."""
    installed = distribution("rehear")
    # Git would also search the parent directories, where an installed copy may find the user's own repository.
    if not (source_root / ".git").exists():
        origin = json.loads(installed.read_text("direct_url.json") or "{}")
        return CodeVersion(installed.version, origin.get("vcs_info", {}).get("commit_id"))

    def run_git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(source_root), *arguments]
        return subprocess.run(command, capture_output=True, check=True, encoding="utf-8").stdout.strip()

    try:
        changes = run_git("status", "--porcelain", "--untracked-files=normal", "--", *_SOURCE_PATHS)
        return CodeVersion(installed.version, run_git("rev-parse", "HEAD"), is_modified=bool(changes))
    except OSError, subprocess.CalledProcessError:
        return CodeVersion(installed.version, None)
