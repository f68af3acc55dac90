"""Defines the `rehear store` commands."""

from typing import Annotated

import typer

from ...data_contracts.errors import RehearError
from .options import format_help_examples

store_app = typer.Typer(
    help="Inspect and garbage-collect the artifact store.",
    epilog=format_help_examples("store ls --step train", "store show train-3f2a", "store gc --days 7 --dry-run"),
    no_args_is_help=True,
)


@store_app.command("ls", epilog=format_help_examples("store ls --step train"))
def list_artifacts_command(
    step: Annotated[str | None, typer.Option(metavar="NAME", help="List only this step's artifacts.")] = None,
) -> None:
    """List the artifacts, oldest first."""
    from rich.filesize import decimal

    from ...tasks.store.artifact_store import Store

    store = Store()
    manifests = {key: store.verify_artifact(key) for key in store.list_keys() if step in (None, key.rpartition("-")[0])}
    valid = sorted(filter(None, manifests.values()), key=lambda manifest: manifest.created)
    for manifest in valid:
        created_at = f"{manifest.created.astimezone():%Y-%m-%d %H:%M}"
        print(f"{manifest.key:<34}{created_at}{decimal(manifest.size):>12}{manifest.seconds:>10,.1f} s")
    for key in (key for key, manifest in manifests.items() if not manifest):
        print(f"{key:<34}corrupt; the next run that needs it rebuilds it")
    print(f"{len(manifests)} artifacts, {decimal(sum(manifest.size for manifest in valid))}, in {store.root}")


@store_app.command("show", epilog=format_help_examples("store show train-3f2a"))
def show_artifact_command(key: Annotated[str, typer.Argument(help="An artifact key or a unique prefix.")]) -> None:
    """Print an artifact's manifest and directory as JSON, and verify every file against its hash."""
    import json

    from ...tasks.store.artifact_store import Store

    store = Store()
    key = store.resolve_key(key)
    if manifest := store.read_manifest(key):
        print(json.dumps({"path": str(store.get_artifact_path(key)), **manifest.model_dump(mode="json")}, indent=2))
    if not store.verify_artifact(key, rehash_all=True):
        raise RehearError(f"{store.get_artifact_path(key)} is corrupt; the next run that needs it rebuilds it")


@store_app.command("gc", epilog=format_help_examples("store gc --days 7 --dry-run"))
def collect_garbage_command(
    days: Annotated[float, typer.Option(min=0, help="Retain artifacts used within this number of days.")] = 30,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="List the artifacts without deleting them.")] = False,
) -> None:
    """Delete artifacts and checkpoints that were not used within --days. It is safe to call during a run."""
    from rich.filesize import decimal

    from ...tasks.store.artifact_store import Store
    from ...tasks.store.garbage_collection import collect_garbage

    freed_bytes = 0
    for deleted in collect_garbage(Store(), days, dry_run=dry_run):
        print(f"{deleted.key:<34}{deleted.reason:<12}{decimal(deleted.size):>12}")
        freed_bytes += deleted.size
    print(f"{'Would free' if dry_run else 'Freed'} {decimal(freed_bytes)}")
