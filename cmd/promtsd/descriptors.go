package main

import (
	"fmt"
	"log/slog"
	"math"
	"syscall"

	"github.com/promtsd/promtsd/adapter/port"
)

const (
	// minDescriptors holds Pebble's smallest cache of files and a few connections.
	minDescriptors = 160
	// ownDescriptors is for the standard streams, Go's runtime, and files that are read now and then.
	ownDescriptors = 16
	// maxStorageDescriptors is twice Pebble's default cache, or one each for a very large cluster's servers.
	maxStorageDescriptors = 2000
)

// shareDescriptors divides the process's file descriptors, so that clients cannot take those of storage.
func (o *serveOptions) shareDescriptors(logger *slog.Logger) error {
	// Go has already raised the soft limit as far as it can.
	var rlimit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &rlimit); err != nil {
		return fmt.Errorf("read the limit of open files: %w", err)
	}
	limit := int(min(rlimit.Cur, math.MaxInt32))
	if limit < minDescriptors {
		return fmt.Errorf("the limit of open files (ulimit -n) is %d, and must be at least %d", limit, minDescriptors)
	}
	forStorage := min(limit/2, maxStorageDescriptors)
	// The other half is for logs, compactions, snapshots and long reads.
	o.backend.maxOpenFiles = forStorage / 2

	forClients := limit - forStorage - ownDescriptors - port.SpareDescriptors
	if o.server.MaxConnections > forClients {
		logger.Warn("Lowered --web.max-connections to fit the limit of open files; raise ulimit -n or LimitNOFILE for more",
			"asked", o.server.MaxConnections, "connections", forClients, "open_files", limit)
		o.server.MaxConnections = forClients
		o.server.ConnectionsLimitedBy += fmt.Sprintf(", lowered to fit ulimit -n %d", limit)
	}
	return nil
}
