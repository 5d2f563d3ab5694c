//go:build !linux

package cluster

import "syscall"

// dieWithParent has no equivalent here: children end only through Close.
func dieWithParent() *syscall.SysProcAttr { return nil }
