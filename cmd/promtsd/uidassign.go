package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"slices"
	"unicode/utf8"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/manage"
)

func (c *cli) addUIDAssign() {
	command := c.command("uid assign", "Give names their UIDs ahead of any data. A name that has one already is no error.",
		"promtsd uid assign metrics sys.cpu.user sys.cpu.nice",
		"xargs promtsd uid assign tagv < hosts.txt")
	kind := command.Arg("KIND", "metrics, tagk or tagv.").Required().Enum("metrics", "tagk", "tagv")
	names := command.Arg("NAME", "A real name, not escaped.").Required().Strings()
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		if i := slices.IndexFunc(*names, func(name string) bool { return !utf8.ValidString(name) }); i >= 0 {
			return fmt.Errorf("the name %q is not UTF-8", (*names)[i])
		}
		body, _ := json.Marshal(*names)
		uids, err := client.Post[[]manage.UID](ctx, server.Client, manage.UIDsPath, url.Values{"kind": {*kind}}, body)
		if err != nil {
			return err
		}
		refused := 0
		for _, uid := range uids {
			if uid.Error == "" {
				printUID(c.stdout, uid)
				continue
			}
			fmt.Fprintf(c.stderr, "%s %s: %s\n", uid.Kind, terminal.Printable(uid.Name), terminal.Printable(uid.Error))
			refused++
		}
		if refused > 0 {
			return fmt.Errorf("names refused: %d of %d", refused, len(uids))
		}
		return nil
	})
}

func printUID(out io.Writer, uid manage.UID) {
	fmt.Fprintf(out, "%s %s: %s\n", uid.Kind, terminal.Printable(uid.Name), uid.ID)
}
