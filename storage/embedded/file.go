package embedded

import "github.com/cockroachdb/pebble/v2/vfs"

// file is one of the store's, whose faults go to the disk and not to Pebble.
type file struct {
	vfs.File
	disk *disk
	path string
}

func (f *file) Write(p []byte) (written int, err error) {
	err = f.disk.retryInShortage(f.path, func() error {
		n, err := f.File.Write(p[written:])
		written += max(n, 0)
		return err
	})
	return written, err
}

// Preallocate is a hint, which would have even an empty log take its full size.
func (*file) Preallocate(_, _ int64) error { return nil }

func (f *file) Sync() error     { return f.disk.check(f.File.Sync()) }
func (f *file) SyncData() error { return f.disk.check(f.File.SyncData()) }

func (f *file) SyncTo(length int64) (bool, error) {
	full, err := f.File.SyncTo(length)
	return full, f.disk.check(err)
}

// compactionFile tells Pebble of a shortage.
type compactionFile struct{ *file }

func (f compactionFile) Write(p []byte) (written int, err error) {
	err = f.disk.tryOnce(func() error {
		written, err = f.File.Write(p)
		return err
	})
	return written, err
}
