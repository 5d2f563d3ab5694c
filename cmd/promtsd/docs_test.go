package main

import (
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

var update = flag.Bool("update", false, "rewrite docs/flags.md")

func flagReference() string {
	var page strings.Builder
	page.WriteString("# Commands and flags\n\nThis page is made from the binary, " +
		"by `go test ./cmd/promtsd -run FlagReference -update`.\n" +
		"`promtsd COMMAND --help` shows the same.\n")
	cell := strings.NewReplacer("|", `\|`, "<", `\<`, "*", `\*`).Replace
	for _, command := range newCLI(nil, io.Discard, io.Discard).app.Model().FlattenedCommands() {
		fmt.Fprintf(&page, "\n## promtsd %s\n\n%s\n\n| Flag or argument | Default | Meaning |\n|---|---|---|\n",
			command.FullCommand, command.Help)
		for _, arg := range command.Args {
			fmt.Fprintf(&page, "| `%s` | %s | %s |\n", strings.ToUpper(arg.Name),
				map[bool]string{true: "required"}[arg.Required], cell(arg.Help))
		}
		for _, f := range command.Flags {
			if f.Hidden {
				continue
			}
			name, preset, help := strings.TrimSpace(f.Name+" "+f.PlaceHolder), "", cell(f.Help)
			if f.Required {
				preset = "required"
			} else if len(f.Default) > 0 {
				preset = "`" + f.Default[0] + "`"
			}
			if f.Envar != "" {
				help += " Also `$" + f.Envar + "`."
			}
			fmt.Fprintf(&page, "| `--%s` | %s | %s |\n", name, preset, help)
		}
		fmt.Fprintf(&page, "\n```text\n%s\n```\n", strings.ReplaceAll(command.HelpLong[2:], "\n  ", "\n"))
	}
	return page.String()
}

func TestFlagReference(t *testing.T) {
	const path = "../../docs/flags.md"
	if *update {
		require.NoError(t, os.WriteFile(path, []byte(flagReference()), 0o600))
	}
	page, err := os.ReadFile(path)
	require.NoError(t, err)
	require.Equal(t, flagReference(), string(page), "run: go test ./cmd/promtsd -run FlagReference -update")
}

// The flag reference holds the examples of --help, so those are checked too.
func TestDocumentedCommandLinesParse(t *testing.T) {
	pages, err := filepath.Glob("../../docs/*.md")
	require.NoError(t, err)
	topPages, err := filepath.Glob("../../*.md")
	require.NoError(t, err)
	var (
		block      = regexp.MustCompile("(?s)```(?:sh|bash|text|console)?\n(.*?)```|```\\w+\n.*?```")
		invocation = regexp.MustCompile(`(?m)(?:^|\| |\$ )(?:bin/)?promtsd ((?:'[^'\n]*'|"[^"\n]*"|[^|><&#;'"\n])*)`)
		word       = regexp.MustCompile(`(?:'[^']*'|"[^"]*"|[^\s'"])+`)
		checked    int
	)
	for _, path := range append(pages, topPages...) {
		page, err := os.ReadFile(path)
		require.NoError(t, err)
		for _, code := range block.FindAllStringSubmatch(string(page), -1) {
			for _, line := range invocation.FindAllStringSubmatch(strings.ReplaceAll(code[1], "\\\n", " "), -1) {
				args := word.FindAllString(line[1], -1)
				for i := range args {
					args[i] = strings.Trim(args[i], `'"`)
				}
				app := newCLI(nil, io.Discard, io.Discard).app.Terminate(nil)
				_, err := app.ParseContext(args)
				require.NoError(t, err, "%s: %s", path, line[0])
				checked++
			}
		}
	}
	require.Greater(t, checked, 20)
}
