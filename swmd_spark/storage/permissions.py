"""A folder that replaces another must let in nobody whom the old one kept out."""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path

_ACLS = ("system.posix_acl_access", "system.posix_acl_default")


def make_folder_like(folder: Path, model: Path) -> None:
    """Make an empty folder with another's owner, group, mode and ACLs, as far as this user may give them.

    If the group cannot be given, the group's permissions are not given either. The owner may always write.
    """
    status = model.stat()
    folder.mkdir(mode=stat.S_IRWXU)
    with suppress(OSError):  # only a member of the group may
        os.chown(folder, -1, status.st_gid)
    with suppress(OSError):  # only root may
        os.chown(folder, status.st_uid, -1)
    mode = stat.S_IMODE(status.st_mode) | stat.S_IRWXU
    if folder.stat().st_gid != status.st_gid:
        mode &= ~stat.S_IRWXG
    for name in _ACLS:  # those that it has inherited
        with suppress(OSError, AttributeError):  # there are none, or the system has none
            os.removexattr(folder, name)
    with suppress(OSError):  # some mounted stores have no permissions, and elsewhere the folder stays private
        shutil.copystat(model, folder)
        folder.chmod(mode)
