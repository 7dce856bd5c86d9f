"""What a file has besides its bytes and its mode: an owner, a group, an ACL and other extended attributes."""

import os
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

_DEFAULT_ACL = "system.posix_acl_default"
_ACLS = ("system.posix_acl_access", _DEFAULT_ACL)
_OWNER, _GROUP, _MASK, _OTHERS = 0x01, 0x04, 0x10, 0x20  # the tags of an ACL's entries
_OF_THE_OLD_BYTES = ("security.capability", "security.ima", "security.evm")


class Access(NamedTuple):
    owner: int
    group: int
    attributes: dict[str, str]
    """The extended attributes, with their values in hex. Python can read them only on Linux."""

    @classmethod
    def of(cls, descriptor: int) -> "Access":
        found, attributes = os.fstat(descriptor), {}
        if sys.platform == "linux":
            with suppress(OSError):  # the file system may have none
                names = [name for name in os.listxattr(descriptor) if name not in _OF_THE_OLD_BYTES]
                attributes = {name: os.getxattr(descriptor, name).hex() for name in names}
        return cls(found.st_uid, found.st_gid, attributes)

    def only_its_acl(self) -> "Access":
        return self._replace(attributes={name: value for name, value in self.attributes.items() if name in _ACLS})

    @property
    def inherited_mode(self) -> int | None:
        """The permissions that a folder's default ACL gives new files instead of the umask, or None if it has none."""
        if not (acl := self.attributes.get(_DEFAULT_ACL)):
            return None
        rights = {tag: bits for tag, bits, _ in struct.iter_unpack("<HHI", bytes.fromhex(acl)[4:])}
        return int(rights[_OWNER] << 6 | rights.get(_MASK, rights[_GROUP]) << 3 | rights[_OTHERS])

    def give_to(self, descriptor: int, mode: int) -> None:
        """Apply this to an open file, or raise OSError if anybody would gain access.

        Set the mode afterwards, since an ACL changes it.
        """
        with suppress(OSError):  # only root may give a file away
            os.fchown(descriptor, self.owner, -1)
        try:
            os.fchown(descriptor, -1, self.group)
        except OSError as error:
            if os.fstat(descriptor).st_gid != self.group and (mode >> 3) & ~mode & 0o7:
                raise OSError(error.errno, "it would pass to another group, which would gain access") from None
        if sys.platform == "linux":
            for name in set(_ACLS) - self.attributes.keys():
                with suppress(OSError):  # remove an ACL that was inherited from the folder
                    os.removexattr(descriptor, name)
            for name, value in self.attributes.items():
                try:
                    os.setxattr(descriptor, name, bytes.fromhex(value))
                except PermissionError:
                    if name in _ACLS:
                        raise
