package embedded

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// prepareFolder creates the folder durably. It refuses one that holds other
// files, since Pebble deletes any that are named like its own.
func prepareFolder(options Options) error {
	fs := options.FS
	if names, err := fs.List(options.Path); err == nil {
		found, err := pebble.Peek(options.Path, fs)
		if err != nil || found.Exists {
			return err
		}
		for _, name := range names {
			if name == "wal" || strings.HasSuffix(name, ".log") || strings.HasSuffix(name, ".sst") {
				return fmt.Errorf("it holds %s, which is another program's: choose an empty folder", name)
			}
		}
	}
	if options.ReadOnly {
		return errors.New("it holds no store, and --read-only creates none")
	}
	return makeFolder(fs, filepath.Clean(options.Path))
}

// makeFolder makes a folder, and the missing ones above it, durably.
func makeFolder(fs vfs.FS, path string) error {
	parent := fs.PathDir(path)
	if _, err := fs.Stat(parent); err != nil && parent != path {
		if err := makeFolder(fs, parent); err != nil {
			return err
		}
	}
	if err := fs.MkdirAll(path, 0o750); err != nil {
		return err
	}
	return syncFolder(fs, parent)
}

// renameDurably opens the folder first, so that a lack of descriptors leaves the old name.
func renameDurably(fs vfs.FS, oldPath, path string) error {
	folder, err := fs.OpenDir(fs.PathDir(path))
	if err != nil {
		return err
	}
	if err := fs.Rename(oldPath, path); err != nil {
		return errors.Join(err, folder.Close())
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func syncFolder(fs vfs.FS, path string) error {
	folder, err := fs.OpenDir(path)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}
