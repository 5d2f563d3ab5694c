// Command promtsd stores Prometheus and OpenTSDB data in OpenTSDB's tables.
//
// "promtsd serve" is the server. The other subcommands, one to a file, are its
// clients, by way of package client.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kingpin/v2"
)

func main() {
	kingpin.EnableFileExpansion = false // A name may start with @.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process at once.
	if err := newCLI(os.Stdin, os.Stdout, os.Stderr).run(ctx, os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "promtsd:", err)
		os.Exit(1)
	}
}

// addCommands registers the subcommands, in the order that the help lists them.
func (c *cli) addCommands() {
	// Server.
	c.addServe()
	c.addCheckConfig()
	c.addCheckLimits()

	// Moving data.
	c.addImport()
	c.addExport()
	c.addCopy()

	// UIDs.
	c.addUIDAssign()
	c.addUIDGrep()
	c.addUIDStatus()

	// Administration.
	c.addDelete()
	c.addTakeOver()
	c.addRepair()
	c.addCardinality()
	c.addCompletion()
}
