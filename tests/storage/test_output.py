"""Publishing leaves the old output or the new one, wherever it is cut short."""

import os
import struct
import subprocess
import sys

import pytest

from swmd_spark.errors import SwmdError
from swmd_spark.io.places import LocalPlace
from swmd_spark.storage import scratch
from swmd_spark.storage.output import Draft, Target, standing


def publish(place, content):
    target = Target(place, overwrite=True, inputs=[])
    with Draft(place) as draft:
        (draft.place / "table").write(content)
        draft.finish({})
        target.publish(draft)


def killed(step):
    """Run `step` in a process that dies without any clean-up."""
    script = f"import os, pathlib; from {__name__} import *; {step}"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 9


def die_at_rename(number, can_swap):
    renames = iter(range(99))

    def dying(method):
        def call(self, other):
            done = method(self, other)
            return os._exit(9) if done and next(renames) == number else done

        return call

    LocalPlace.move, LocalPlace.swap = dying(LocalPlace.move), dying(LocalPlace.swap if can_swap else lambda *_: False)


@pytest.mark.parametrize(
    ("can_swap", "number", "survivor"), [(True, 0, b"new"), (False, 0, b"old"), (False, 1, b"new"), (False, 2, b"new")]
)
def test_a_run_that_dies_while_it_replaces_an_output(tmp_path, can_swap, number, survivor):
    output = LocalPlace(tmp_path / "out")
    publish(output, b"old")
    killed(f"die_at_rename({number}, {can_swap}); publish(LocalPlace({str(output)!r}), b'new')")
    assert (standing(output) / "table").read() == survivor
    Target(output, overwrite=True, inputs=[])
    assert (output / "table").read() == survivor
    publish(output, b"third")
    assert (output / "table").read() == b"third"
    assert os.listdir(tmp_path) == ["out"]  # noqa: PTH208


def test_only_the_drafts_of_dead_runs_are_swept(tmp_path):
    output = LocalPlace(tmp_path / "out")
    live = scratch.new_draft(output)
    elsewhere, ancient = (output.sibling(f".swmd-draft-{at}-00000000-1-00000000") for at in (2**40, 1))
    for draft in (live, elsewhere, ancient, output.sibling(".swmd-draft-of-mine")):
        draft.make_folder()
    scratch.sweep(output)
    assert {path.name for path in tmp_path.iterdir()} == {live.name, elsewhere.name, ".swmd-draft-of-mine"}


def test_a_draft_that_was_removed_halfway_is_not_published(tmp_path):
    with Draft(LocalPlace(tmp_path / "out")) as draft:
        (draft.place / "first").write(b"")
        draft.place.delete()
        (draft.place / "second").write(b"")
        with pytest.raises(SwmdError, match="was removed while"):
            draft.finish({})


def acl(*entries):
    """Pack tags, permissions and ids as Linux stores them."""
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry) for entry in entries)


def access(path):
    status = path.stat()
    return status.st_mode, status.st_gid, {name: os.getxattr(path, name) for name in os.listxattr(path)}


@pytest.mark.parametrize("was_written", [False, True])
@pytest.mark.parametrize("mode", [0o700, 0o2750])
@pytest.mark.parametrize("acl_on", [None, "output", "parent"])
def test_a_replaced_folder_keeps_its_permissions_from_the_start(tmp_path, was_written, mode, acl_on):
    output = LocalPlace(tmp_path / "out")
    output.make_folder()
    if was_written:
        publish(output, b"old")
    os.chown(output.path, -1, 4242 if os.getuid() == 0 else max([os.getgid(), *os.getgroups()]))
    output.path.chmod(mode)
    if acl_on:
        one_more_reader = acl((1, 7, -1), (2, 5, 4242), (4, 0, -1), (16, 5, -1), (32, 0, -1))
        try:
            for kind in ("access", "default"):
                os.setxattr(
                    output.path if acl_on == "output" else tmp_path, f"system.posix_acl_{kind}", one_more_reader
                )
        except OSError:
            pytest.skip("this file system has no ACLs")
    before = access(output.path)
    with Draft(output) as draft:
        assert access(draft.place.path) == before
    publish(output, b"new")
    assert access(output.path) == before


def test_a_group_that_cannot_be_given_gets_no_permissions(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    other_groups = {4242} if os.getuid() == 0 else set(os.getgroups()) - {os.getgid()}
    if not other_groups:
        pytest.skip("this user has only one group")
    (tmp_path / "out").mkdir(0o750)
    os.chown(tmp_path / "out", -1, min(other_groups))
    monkeypatch.setattr(os, "chown", refuse)
    publish(LocalPlace(tmp_path / "out"), b"new")
    assert (tmp_path / "out").stat().st_mode & 0o777 == 0o700
