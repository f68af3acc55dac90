import os
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rehear.data_contracts.artifacts import CacheKeyInputs
from rehear.data_contracts.errors import RehearError
from rehear.tasks.store import artifact_store as store_module
from rehear.tasks.store.artifact_store import Store, compute_cache_key
from rehear.tasks.store.garbage_collection import collect_garbage


def make_key_inputs(**overrides):
    return CacheKeyInputs(**{"step": "greet", "config": {"seed": 0}, "inputs": {"a": "1"}, "code": "c"} | overrides)


class CountingWriter:
    call_count = 0

    def __call__(self, workspace):
        self.call_count += 1
        time.sleep(0.02)
        (workspace.out / "a.txt").write_text("hello")


def test_cache_key_depends_on_step_config_inputs_and_code():
    overrides = [{}, {"step": "other"}, {"config": {"seed": 1}}, {"inputs": {"a": "2"}}, {"code": "d"}]
    assert len({compute_cache_key(make_key_inputs(**override)) for override in overrides}) == 5


def test_concurrent_builds_compute_once():
    writer = CountingWriter()
    with ThreadPoolExecutor(4) as executor:
        manifests = list(executor.map(lambda _: Store().build_artifact(make_key_inputs(), writer), range(4)))
    assert writer.call_count == 1
    assert manifests == manifests[:1] * 4
    assert manifests[0].files["a.txt"].sha256.startswith("2cf24dba5fb0a30e")
    assert "torch" in manifests[0].libraries
    assert Store().root.stat().st_mode & 0o077 == 0


def overwrite_preserving_mtime(directory):
    stat = (directory / "a.txt").stat()
    time.sleep(0.02)
    (directory / "a.txt").write_text("jello")
    os.utime(directory / "a.txt", ns=(stat.st_atime_ns, stat.st_mtime_ns))


def edit_manifest(directory):
    (directory / "manifest.json").write_text(
        (directory / "manifest.json").read_text().replace('"seed": 0', '"seed": 1')
    )


@pytest.mark.parametrize("hashed_bytes", [0, 100])
@pytest.mark.parametrize(
    "corrupt_artifact",
    [
        shutil.rmtree,
        overwrite_preserving_mtime,
        edit_manifest,
        lambda directory: (directory / "a.txt").unlink(),
        lambda directory: (directory / "extra").touch(),
        lambda directory: (directory / "manifest.json").unlink(),
        lambda directory: (directory / "manifest.json").write_bytes(b"\xff{"),
    ],
)
def test_corrupt_artifact_is_rebuilt(monkeypatch, corrupt_artifact, hashed_bytes):
    monkeypatch.setattr(store_module, "_ALWAYS_HASHED_BYTES", hashed_bytes)
    store, writer = Store(), CountingWriter()
    artifact = store.build_artifact(make_key_inputs(), writer).artifact
    corrupt_artifact(artifact.path)
    assert store.verify_artifact(artifact.key) is None
    assert store.build_artifact(make_key_inputs(), writer).artifact == artifact
    assert (writer.call_count, (artifact.path / "a.txt").read_text()) == (2, "hello")


def interrupt_after_checkpoint(workspace):
    (workspace.out / "partial").touch()
    time.sleep(0.2)
    (workspace.scratch / "checkpoint").write_text("step 7")
    raise KeyboardInterrupt


def test_interrupted_build_retains_checkpoint_and_duration_but_no_output():
    store = Store()
    with pytest.raises(KeyboardInterrupt):
        store.build_artifact(make_key_inputs(), interrupt_after_checkpoint)
    assert store.list_keys() == []
    manifest = store.build_artifact(
        make_key_inputs(), lambda workspace: shutil.copy(workspace.scratch / "checkpoint", workspace.out / "resumed")
    )
    assert list(manifest.files) == ["resumed"]
    assert manifest.seconds >= 0.18
    assert not list(store.root.glob("work/*"))


def backdate_files(store, days):
    for path in (*store.root.glob("artifacts/**/*"), *store.root.glob("work/**/*")):
        os.utime(path, (time.time() - days * 86400,) * 2)


def test_gc_deletes_only_expired_entries():
    store = Store()
    unused_key, used_key = (store.build_artifact(make_key_inputs(code=code), CountingWriter()).key for code in "ab")
    with pytest.raises(KeyboardInterrupt):
        store.build_artifact(make_key_inputs(), interrupt_after_checkpoint)
    backdate_files(store, 40)
    store.touch_artifact(used_key)
    expected = [(unused_key, "unused"), (compute_cache_key(make_key_inputs()), "unfinished")]
    assert list(collect_garbage(store, 50)) == []
    assert [(deleted.key, deleted.reason) for deleted in collect_garbage(store, 30, dry_run=True)] == expected
    assert [(deleted.key, deleted.reason) for deleted in collect_garbage(store, 30)] == expected
    assert store.list_keys() == [used_key]


def test_gc_retains_leased_and_in_progress_artifacts():
    store = Store()
    unused_key, used_key = (store.build_artifact(make_key_inputs(code=code), CountingWriter()).key for code in "ab")
    backdate_files(store, 1)
    with store.acquire_lease():
        store.touch_artifact(used_key)
        assert [deleted.key for deleted in collect_garbage(store, 0)] == [unused_key]

    def collect_during_build(workspace):
        CountingWriter()(workspace)
        assert [deleted.key for deleted in collect_garbage(store, 0)] == [used_key]

    assert list(store.build_artifact(make_key_inputs(), collect_during_build).files) == ["a.txt"]


def test_resolve_key_matches_unique_prefix():
    store = Store()
    key, _ = (store.build_artifact(make_key_inputs(code=code), CountingWriter()).key for code in "ab")
    assert store.resolve_key(key[:12]) == store.resolve_key(key[6:12]) == key
    for prefix, message in (("greet", "2 artifacts"), ("../x", "no artifacts")):
        with pytest.raises(RehearError, match=message):
            store.resolve_key(prefix)
