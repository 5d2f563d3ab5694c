package main

import (
	"context"
	"fmt"

	"github.com/promtsd/promtsd/adapter/client/importer"
	"github.com/promtsd/promtsd/adapter/client/terminal"
)

func (c *cli) addImport() {
	command := c.command("import", "Store files in OpenTSDB's text format: METRIC TIMESTAMP VALUE KEY=VALUE... "+
		"Good lines are stored, and bad ones reported.",
		"promtsd import 2025.txt 2026.txt.gz",
		"tsdb scan --import 1d-ago sum sys.cpu.user | promtsd import -")
	files := command.Arg("FILE", "A plain file, one whose name ends in .gz, or - for standard input.").Required().Strings()
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		progress := terminal.NewProgress(c.stderr)
		stored, err := importer.Run(ctx, server.Client, *files, c.stdin, progress)
		progress.Done()
		fmt.Fprintf(c.stdout, "Imported %d points.\n", stored)
		return err
	})
}
