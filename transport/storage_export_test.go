package transport

import "github.com/shuffled/shuffled/transport/internal/store"

// SetFiles replaces the file system that a node spills to.
func (c *Config) SetFiles(files store.FS) { c.files = files }
