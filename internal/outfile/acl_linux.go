package outfile

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	aclName = "system.posix_acl_access"
	// maxACL is the most that an extended attribute holds.
	maxACL = 64 << 10
)

// aclOf returns a file's access control list, or nil.
func aclOf(path string) []byte {
	acl := make([]byte, maxACL)
	n, err := unix.Getxattr(path, aclName, acl)
	if err != nil {
		return nil
	}
	return append([]byte(nil), acl[:n]...)
}

// setACL replaces the list that a file may have had from its folder.
func setACL(f *os.File, acl []byte) error {
	if acl != nil {
		return unix.Fsetxattr(int(f.Fd()), aclName, acl, 0)
	}
	if _, err := unix.Fgetxattr(int(f.Fd()), aclName, nil); errors.Is(err, unix.ENODATA) || errors.Is(err, errors.ErrUnsupported) {
		return nil
	}
	return unix.Fremovexattr(int(f.Fd()), aclName)
}
