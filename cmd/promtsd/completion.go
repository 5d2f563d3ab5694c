package main

import (
	"context"

	"github.com/alecthomas/kingpin/v2"
)

func (c *cli) addCompletion() {
	command := c.command("completion", "Print a script that makes a shell complete commands and flags.",
		`source <(promtsd completion bash)`,
		`source <(promtsd completion zsh)`)
	shell := command.Arg("shell", "bash or zsh.").Required().HintOptions("bash", "zsh").Enum("bash", "zsh")
	c.on(command, func(context.Context) error {
		script := kingpin.BashCompletionTemplate
		if *shell == "zsh" {
			script = kingpin.ZshCompletionTemplate
		}
		top, err := c.app.ParseContext(nil)
		if err != nil {
			return err
		}
		return c.app.UsageForContextWithTemplate(top, 0, script)
	})
}
