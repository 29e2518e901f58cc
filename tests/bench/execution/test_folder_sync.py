"""Keeping a copy of a run folder up to date."""

from pathlib import Path

from paceline.bench.execution.folder_sync import ChangeTracker, apply_changes


def test_the_copy_follows_files_that_grow_or_are_rewritten_or_replaced():
    original = Path("original")
    original.mkdir()
    tracker = ChangeTracker(original)

    def write_and_sync(files):
        for name, data in files.items():
            (original / name).write_bytes(data)
        changes = tracker.changes()
        apply_changes(Path("copy"), changes)
        for path in original.iterdir():
            assert Path("copy", path.name).read_bytes() == path.read_bytes()
        return changes

    checkpoint = "checkpoint.safetensors"
    metrics = "metrics.jsonl"
    assert write_and_sync({checkpoint: b"1", metrics: b"ab"})[-1].name == checkpoint
    assert write_and_sync({}) == []
    assert write_and_sync({metrics: b"abc"}) == [(metrics, 2, b"c")]
    assert write_and_sync({metrics: b"aXYZ"}) == [(metrics, 0, b"aXYZ")]
    assert write_and_sync({checkpoint: b"12"}) == [(checkpoint, 0, b"12")]


def save(folder, *segments):
    """Save as a run does: the new segments, then the checkpoint, and then the deletions."""
    replay = folder / "replay"
    replay.mkdir(parents=True, exist_ok=True)
    for name in segments:
        if not (replay / name).exists():
            (replay / name).write_text(name)
    (folder / "checkpoint.safetensors").write_text(" ".join(segments))
    for path in replay.iterdir():
        if path.name not in segments:
            path.unlink()


def apply_one_by_one(changes):
    """The copy's checkpoint must have its segments at every moment."""
    checkpoint = Path("copy/checkpoint.safetensors")
    for change in changes:
        apply_changes(Path("copy"), [change])
        needed = checkpoint.read_text().split() if checkpoint.exists() else []
        assert all(Path("copy/replay", name).exists() for name in needed)
    return [(change.name, change.data) for change in changes]


def test_a_segment_crosses_once_and_its_deletion_follows_the_checkpoint():
    run = Path("run")
    tracker = ChangeTracker(run)
    save(run, "a", "b")
    apply_one_by_one(tracker.changes())
    save(run, "b", "c", "d")
    assert apply_one_by_one(tracker.changes()) == [
        ("replay/c", b"c"),
        ("replay/d", b"d"),
        ("checkpoint.safetensors", b"b c d"),
        ("replay/a", None),
    ]
    assert tracker.changes() == []
    assert not Path("copy/replay/a").exists()


def test_a_checkpoint_that_is_saved_while_the_folder_is_read_waits_for_its_segments(monkeypatch):
    run = Path("run")
    tracker = ChangeTracker(run)
    save(run, "a")
    apply_one_by_one(tracker.changes())
    save(run, "b", "c")
    list_files = tracker._file_names

    def list_files_and_save():
        names = list_files()
        save(run, "c", "d", "e")
        return names

    with monkeypatch.context() as patch:
        patch.setattr(tracker, "_file_names", list_files_and_save)
        assert apply_one_by_one(tracker.changes()) == [("replay/c", b"c")]
    apply_one_by_one(tracker.changes())
    assert Path("copy/checkpoint.safetensors").read_text() == "c d e"
    assert sorted(path.name for path in Path("copy/replay").iterdir()) == ["c", "d", "e"]
