package main

import (
	"context"
	_ "embed"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/alecthomas/kingpin/v2"
)

// version is set by the linker in a release.
var version string

//go:embed usage.tmpl
var usageTemplate string

// cli is one run of the program: its commands and its standard streams.
type cli struct {
	app            *kingpin.Application
	stdin          io.Reader
	stdout, stderr io.Writer
	actions        map[string]func(context.Context) error
}

func newCLI(stdin io.Reader, stdout, stderr io.Writer) *cli {
	app := kingpin.New("promtsd",
		"A time-series server that keeps Prometheus and OpenTSDB data in OpenTSDB's HBase tables, or in an embedded store.")
	app.UsageWriter(stdout).ErrorWriter(stderr).UsageTemplate(usageTemplate)
	app.Version(fmt.Sprintf("promtsd %s (%s, %s/%s)", buildVersion(), runtime.Version(), runtime.GOOS, runtime.GOARCH))
	app.HelpFlag.Short('h').Help("Show help.")
	app.VersionFlag.Help("Show the version.")
	c := &cli{app: app, stdin: stdin, stdout: stdout, stderr: stderr, actions: map[string]func(context.Context) error{}}
	c.addCommands()
	return c
}

// command adds a subcommand, such as "export" or "uid grep". Each example is a
// line of its help.
func (c *cli) command(name, help string, examples ...string) *kingpin.CmdClause {
	add := c.app.Command
	if sub, ok := strings.CutPrefix(name, "uid "); ok {
		group := c.app.GetCommand("uid")
		if group == nil {
			group = c.app.Command("uid", "Work with the numbers that stand for names in OpenTSDB's row keys.")
		}
		name = sub
		add = group.Command
	}
	return add(name, help).HelpLong("  " + strings.Join(examples, "\n  "))
}

// on sets what a subcommand does once its flags are parsed.
func (c *cli) on(command *kingpin.CmdClause, action func(context.Context) error) {
	c.actions[command.FullCommand()] = action
}

func (c *cli) run(ctx context.Context, args []string) error {
	help := "promtsd"
	var selected string
	var err error
	if parsed, _ := c.app.ParseContext(args); parsed != nil && parsed.SelectedCommand != nil {
		help += " " + parsed.SelectedCommand.FullCommand()
		if !slices.Contains(args, "--completion-bash") { // A shell asks before the value is typed.
			err = checkFlags(parsed, args)
		}
	} else if len(args) > 0 && c.app.GetCommand("serve").GetFlag(flagName(args[0])) != nil {
		return fmt.Errorf("--%s comes after a command: promtsd serve --%[1]s", flagName(args[0]))
	}
	if err == nil {
		selected, err = c.app.Parse(args)
	}
	if err != nil {
		return fmt.Errorf("%w (see %s --help)", err, help)
	}
	return c.actions[selected](ctx)
}

// flagName returns "" for an argument that is no long flag.
func flagName(arg string) string {
	flag, _, _ := strings.Cut(arg, "=")
	if name, ok := strings.CutPrefix(flag, "--"); ok {
		return name
	}
	return ""
}

// checkFlags refuses two mistakes that the parser would take for something else.
// An empty value is mostly a shell variable that is not set, and would mean no
// HBase, no passwords or every address. The value of a switch would become an argument.
func checkFlags(parsed *kingpin.ParseContext, args []string) error {
	for _, element := range parsed.Elements {
		clause, ok := element.Clause.(*kingpin.FlagClause)
		if !ok {
			continue
		}
		flag := clause.Model()
		hasValue := func(arg string) bool { return strings.HasPrefix(arg, "--"+flag.Name+"=") }
		switch {
		case flag.IsBoolFlag() && slices.ContainsFunc(args, hasValue):
			return fmt.Errorf("--%s takes no value: write --%[1]s or --no-%[1]s", flag.Name)
		case strings.TrimSpace(*element.Value) == "":
			return fmt.Errorf("--%s is empty: give it a value, or leave it out", flag.Name)
		}
	}
	return nil
}

// buildVersion is the release's version, or else the one that Go recorded.
func buildVersion() string {
	if version != "" {
		return version
	}
	if info, ok := debug.ReadBuildInfo(); ok && strings.HasPrefix(info.Main.Version, "v") {
		return info.Main.Version
	}
	return "devel"
}
