"""What a file has besides its bytes and its mode: an owner, a group, an ACL and other extended attributes."""

import os
import sys
from contextlib import suppress

from mirrorbot.hints import NamedTuple

_ACLS = ("system.posix_acl_access", "system.posix_acl_default")
_OF_THE_OLD_BYTES = ("security.capability", "security.ima", "security.evm")


class Access(NamedTuple):
    owner: int
    group: int
    attributes: dict[str, str]
    """With their values in hex. Python reads them only on Linux."""

    @classmethod
    def of(cls, descriptor: int) -> "Access":
        found, attributes = os.fstat(descriptor), {}
        if sys.platform == "linux":
            with suppress(OSError):  # the file system may have none
                names = [name for name in os.listxattr(descriptor) if name not in _OF_THE_OLD_BYTES]
                attributes = {name: os.getxattr(descriptor, name).hex() for name in names}
        return cls(found.st_uid, found.st_gid, attributes)

    def give_to(self, descriptor: int, mode: int) -> None:
        """Raises OSError rather than let anybody gain access. Set the mode afterwards, since an ACL changes it."""
        with suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, self.owner, -1)
        try:
            os.fchown(descriptor, -1, self.group)
        except OSError as error:
            if os.fstat(descriptor).st_gid != self.group and (mode >> 3) & ~mode & 0o7:
                raise OSError(error.errno, "it would pass to another group, which would gain access") from None
        if sys.platform == "linux":
            for name in set(_ACLS) - self.attributes.keys():
                with suppress(OSError):  # one that the folder has handed down
                    os.removexattr(descriptor, name)
            for name, value in self.attributes.items():
                with suppress(*([] if name in _ACLS else [PermissionError])):
                    os.setxattr(descriptor, name, bytes.fromhex(value))
