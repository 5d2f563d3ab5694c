package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"

	"github.com/promtsd/promtsd/adapter/admin"
	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/storage/repair"
)

func (c *cli) addRepair() {
	command := c.command("repair",
		"List what is set aside as unreadable or unwritable, and retry or drop it. The server needs --web.enable-admin-api.",
		"promtsd repair",
		"promtsd repair --retry",
		"promtsd repair --drop 0000015E0BE100000001000001")
	retry := command.Flag("retry", "Try again to write or read the items, or all if none is named.").Bool()
	drop := command.Flag("drop", "Give up the named items and their samples. There is no undoing it.").Bool()
	clock := command.Flag("clock", "Vouch for the server's clock, so that retention catches up with it at once.").Bool()
	server := clientFlags(command)
	ids := command.Arg("id", "An item, as it is listed.").Strings()
	c.on(command, func(ctx context.Context) error {
		actsOnItems := *retry || *drop
		switch {
		case *retry && *drop, *clock && actsOnItems:
			return errors.New("give only one of --retry, --drop and --clock")
		case *drop && len(*ids) == 0:
			return errors.New("--drop needs the ID of each item to give up; promtsd repair lists them")
		case len(*ids) > 0 && !actsOnItems:
			return errors.New("say what to do with the items: --retry or --drop")
		case *clock:
			return c.trustClock(ctx, server)
		case *drop:
			return c.repair(ctx, server, "drop", "Dropped", *ids)
		case *retry && len(*ids) > 0:
			return c.repair(ctx, server, "retry", "Recovered", *ids)
		case *retry:
			return c.retryAll(ctx, server)
		}
		return c.listSetAside(ctx, server)
	})
}

func fetchSetAside(ctx context.Context, server *connection) ([]repair.Item, error) {
	reply, err := client.Fetch[admin.Reply[[]repair.Item]](ctx, server.Client, http.MethodGet, admin.RepairPath, nil)
	return reply.Data, err
}

func (c *cli) listSetAside(ctx context.Context, server *connection) error {
	items, err := fetchSetAside(ctx, server)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		fmt.Fprintln(c.stdout, "Nothing is set aside.")
	}
	for _, item := range items {
		fmt.Fprintf(c.stdout, "%s\n  %s: %s\n", terminal.Printable(item.ID), terminal.Printable(item.What),
			terminal.Printable(item.Why))
	}
	return nil
}

func (c *cli) retryAll(ctx context.Context, server *connection) error {
	items, err := fetchSetAside(ctx, server)
	if err != nil {
		return err
	}
	if len(items) == 0 {
		fmt.Fprintln(c.stdout, "Nothing is set aside.")
	}
	var ids []string
	for _, item := range items {
		ids = append(ids, item.ID)
	}
	return c.repair(ctx, server, "retry", "Recovered", ids)
}

// repair acts on every item, even after one has failed.
func (c *cli) repair(ctx context.Context, server *connection, action, done string, ids []string) error {
	var failures []error
	for _, id := range ids {
		if err := server.Call(ctx, http.MethodPost, admin.RepairPath+"/"+action, url.Values{"id": {id}}); err != nil {
			failures = append(failures, fmt.Errorf("%s: %w", terminal.Printable(id), err))
			continue
		}
		fmt.Fprintf(c.stdout, "%s %s.\n", done, terminal.Printable(id))
	}
	return errors.Join(failures...)
}

func (c *cli) trustClock(ctx context.Context, server *connection) error {
	if err := server.Call(ctx, http.MethodPost, admin.RepairPath+"/clock", nil); err != nil {
		return err
	}
	fmt.Fprintln(c.stdout, "Retention now goes by the server's clock.")
	return nil
}
