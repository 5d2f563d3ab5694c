package main

import (
	"context"
	"fmt"

	"github.com/promtsd/promtsd/adapter/guard"
	"github.com/promtsd/promtsd/adapter/watch"
)

func (c *cli) addCheckLimits() {
	command := c.command("check-limits", "Validate a limits file. Needs no server.", "promtsd check-limits limits.yml")
	path := command.Arg("file", "The limits file.").Required().String()
	c.on(command, func(context.Context) error {
		content, err := watch.Read(*path)
		if err != nil {
			return err
		}
		limits, err := guard.ParseLimits(content, guard.DefaultLimits())
		if err != nil {
			return fmt.Errorf("%s: %w", *path, err)
		}
		_, err = fmt.Fprintf(c.stdout, "%s is valid (overrides: %d, relabelling rules: %d)\n",
			*path, len(limits.Overrides), len(limits.Relabel))
		return err
	})
}
