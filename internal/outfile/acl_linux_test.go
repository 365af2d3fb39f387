package outfile

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAReplacementHasNoOtherACL(t *testing.T) {
	// The owner, and user 4321 in place of the group, may read.
	acl := []byte("\x02\x00\x00\x00" + "\x01\x00\x06\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\xe1\x10\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff")
	dir := t.TempDir()
	listed, plain := filepath.Join(dir, "listed"), filepath.Join(dir, "plain")
	must(t, os.WriteFile(listed, nil, 0o600), os.WriteFile(plain, nil, 0o640))
	if err := unix.Setxattr(listed, aclName, acl, 0); err != nil {
		t.Skip("the file system has no ACLs:", err)
	}
	must(t, Replace(listed, nil, 0o666), unix.Setxattr(dir, "system.posix_acl_default", acl, 0), Replace(plain, nil, 0o666))
	if !bytes.Equal(aclOf(listed), acl) || aclOf(plain) != nil {
		t.Errorf("the lists are %x and %x", aclOf(listed), aclOf(plain))
	}
}
