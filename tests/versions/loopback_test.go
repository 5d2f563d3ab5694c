//go:build integration

package versions

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func (s site) listensOnLoopback(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("The check reads Linux's table of sockets.")
	}
	// The kernel prints 127.0.0.1 so, alone and within an IPv6 address.
	loopback := []string{"0100007F", "0000000000000000FFFF00000100007F"}
	for _, process := range s.hbase.Processes() {
		addresses := listeners(t, process.PID())
		require.NotEmpty(t, addresses)
		require.Subset(t, loopback, addresses)
	}
}

// listeners returns the addresses on which a process accepts connections.
func listeners(t *testing.T, pid int) (addresses []string) {
	descriptors, err := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	require.NoError(t, err)
	held := map[string]bool{}
	for _, descriptor := range descriptors {
		target, _ := os.Readlink(descriptor) // It may have been closed since.
		held[target] = true
	}
	tables, err := filepath.Glob(fmt.Sprintf("/proc/%d/net/tcp*", pid))
	require.NoError(t, err)
	for _, path := range tables {
		sockets, err := os.ReadFile(path)
		require.NoError(t, err)
		for line := range strings.Lines(string(sockets)) {
			const local, state, inode, listening = 1, 3, 9, "0A"
			fields := strings.Fields(line)
			if fields[state] == listening && held["socket:["+fields[inode]+"]"] {
				address, _, _ := strings.Cut(fields[local], ":")
				addresses = append(addresses, address)
			}
		}
	}
	return addresses
}
