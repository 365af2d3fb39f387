package format

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// successMarker is the file that says that a folder's parts are complete.
const successMarker = "_SUCCESS"

// partName also matches Hadoop's and Spark's parts, and ours while they are hidden.
var partName = regexp.MustCompile(`^part-([mr]-)?[0-9]{5}|^\.part-[0-9]{5}.*\.tmp$`)

// Files replaces each folder among paths with the visible files directly in it,
// by name. It refuses the parts of a job that has not succeeded, and a folder
// of which it would leave data out.
func Files(paths []string) (files []string, err error) {
	for _, path := range paths {
		found := []string{path}
		if info, err := os.Stat(path); err == nil && info.IsDir() && path != Stdin {
			if found, err = filesIn(path); err != nil {
				return nil, err
			}
		}
		files = append(files, found...)
	}
	return files, nil
}

func filesIn(dir string) (files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, cannotRead(dir, err)
	}
	succeeded := slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == successMarker })
	if !succeeded && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return partName.MatchString(e.Name()) }) {
		return nil, usagef("%s holds parts but no %s, so the job that writes them has failed or is still running", dir, successMarker)
	}
	for _, e := range entries {
		// Hadoop and Spark start the names of their own files with an underscore.
		marker := strings.HasPrefix(e.Name(), "_")
		if strings.HasPrefix(e.Name(), ".") || marker && succeeded {
			continue
		}
		// Join would turn ./- into standard input, and resolve link/.. wrongly.
		path := strings.TrimSuffix(dir, string(filepath.Separator)) + string(filepath.Separator) + e.Name()
		info, err := os.Stat(path)
		if err != nil {
			return nil, cannotRead(path, err)
		}
		switch {
		case marker && filepath.Ext(path) == "" && info.Size() > 0:
			return nil, usagef("%s may be data or another tool's marker; name the files to read, as in %s", path, filepath.Join(dir, "[!_]*"))
		case marker && info.Size() == 0:
		case info.Mode().IsRegular():
			files = append(files, path)
		case !isEmptyFolder(path, info):
			return nil, usagef("%s is not a file, and would be left out; name all that is to be read, as in %s", path, filepath.Join(dir, "*"))
		}
	}
	if len(files) == 0 {
		return nil, usagef("the folder %s has no files directly in it", dir)
	}
	return files, nil
}

func isEmptyFolder(path string, info os.FileInfo) bool {
	if !info.IsDir() {
		return false
	}
	entries, err := os.ReadDir(path)
	return err == nil && len(entries) == 0 || info.Name() == "lost+found"
}
