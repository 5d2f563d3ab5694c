package main

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"net/url"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/manage"
)

func (c *cli) addUIDGrep() {
	command := c.command("uid grep",
		"List the names that match a regular expression, with their UIDs in hex. Finding none is an error.",
		"promtsd uid grep metrics '^sys\\.'",
		"promtsd uid grep -i web01")
	ignoreCase := command.Flag("ignore-case", "Match in any case.").Short('i').Bool()
	args := command.Arg("[KIND] REGEXP", "KIND is metrics, tagk or tagv; without it, all three are searched.").
		Required().Strings()
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		if len(*args) > 2 {
			return errors.New("want [KIND] REGEXP: quote a pattern that the shell would expand")
		}
		pattern := (*args)[len(*args)-1]
		if *ignoreCase {
			pattern = "(?i)" + pattern
		}
		out := bufio.NewWriter(c.stdout)
		found := false
		query := url.Values{"kind": (*args)[:len(*args)-1], "match": {pattern}}
		err := server.Stream(ctx, http.MethodGet, manage.UIDsPath, query, client.EachJSON(func(uid manage.UID) {
			printUID(out, uid)
			found = true
		}))
		flushErr := out.Flush()
		switch {
		case err != nil:
			return err
		case !found:
			return errors.New("no name matches")
		}
		return flushErr
	})
}
