package outfile

import (
	"fmt"
	"io/fs"
	"os"
)

// An access says who may use a file.
type access struct {
	mode     fs.FileMode
	uid, gid int
	acl      []byte
}

// accessOf returns nil if path is no regular file.
func accessOf(path string) *access {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	uid, gid := owners(info)
	return &access{info.Mode().Perm(), uid, gid, aclOf(path)}
}

// grant gives a file as much of the access as this user may, and never more, but for
// the owner's extra bits. A nil access leaves the file as it is.
func (a *access) grant(f *os.File, extra fs.FileMode) error {
	if a == nil {
		return nil
	}
	mode, acl := a.mode|extra, a.acl
	if f.Chown(a.uid, a.gid) != nil {
		_ = f.Chown(-1, a.gid) // the file shows whether that was allowed
	}
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if _, gid := owners(info); gid != a.gid {
		// People move between the group and the others, so both get what both had.
		both := mode & (mode >> 3) & 0o007
		if acl != nil {
			both = 0
		}
		mode, acl = mode&0o700|both<<3|both, nil
	}
	if setACL(f, acl) != nil {
		mode &= 0o700 // with a list, the group's bits are a limit and not a grant
	}
	// A file system without modes refuses, and then both files have the same.
	if err := f.Chmod(mode); err != nil && info.Mode().Perm()&^mode&0o077 != 0 {
		return fmt.Errorf("cannot keep the mode of the file that is replaced: %w", err)
	}
	return nil
}
