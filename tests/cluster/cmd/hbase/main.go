// Command hbase runs a standalone HBase on the loopback interface, to try
// promtsd on, until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/promtsd/promtsd/tests/cluster"
)

func main() {
	var options cluster.HBaseOptions
	flag.IntVar(&options.ZooKeeperPort, "port", 2181, "ZooKeeper's port, or 0 for a free one")
	flag.StringVar(&options.Dir, "dir", "", "a folder that keeps the tables (default: a temporary one)")
	flag.Parse()
	if err := run(options); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func run(options cluster.HBaseOptions) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	fmt.Println("Starting HBase. The first run fetches its jars with Maven.")
	hbase, err := cluster.StartHBase(options)
	if err != nil {
		return err
	}
	defer hbase.Close()
	fmt.Printf("HBase is ready, with its files in %s. Ctrl-C stops it. Try:\n\n\tmake run ARGS=--hbase.quorum=%s\n",
		hbase.Dir, hbase.Quorum)
	<-ctx.Done()
	return nil
}
