package main

import (
	"context"
	"fmt"

	"github.com/promtsd/promtsd/adapter/config"
	"github.com/promtsd/promtsd/adapter/watch"
)

func (c *cli) addCheckConfig() {
	command := c.command("check-config", "Validate a configuration file. Needs no server.",
		"promtsd check-config config.yml")
	path := command.Arg("file", "The file for --config.file.").Required().String()
	c.on(command, func(context.Context) error {
		content, err := watch.Read(*path)
		if err != nil {
			return err
		}
		settings, err := config.Parse(content)
		if err != nil {
			return fmt.Errorf("%s: %w", *path, err)
		}
		_, err = fmt.Fprintf(c.stdout, "%s is valid (lookback rules: %d)\n", *path, len(settings.Lookback))
		return err
	})
}
