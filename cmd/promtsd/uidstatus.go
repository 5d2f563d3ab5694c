package main

import (
	"context"
	"fmt"
	"strconv"

	"github.com/promtsd/promtsd/adapter/admin"
)

func (c *cli) addUIDStatus() {
	command := c.command("uid status", "Show how full each UID space is, and the days left at the present rate.",
		"promtsd uid status")
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		spaces, err := askAdmin[[]admin.UIDSpace](ctx, server, "uids", nil)
		if err != nil {
			return err
		}
		out := newReport(c.stdout)
		out.row("KIND", "BYTES", "USED", "CAPACITY", "FULL", "PER DAY", "DAYS LEFT")
		for _, s := range spaces {
			used := strconv.FormatUint(s.Used, 10)
			full := fmt.Sprintf("%.2f%%", 100*float64(s.Used)/float64(s.Capacity))
			left := "-"
			if s.Random {
				used, full = "random", "-"
			}
			if s.DaysLeft != nil {
				left = fmt.Sprintf("%.0f", *s.DaysLeft)
			}
			out.row(s.Kind, count(s.Width), used, strconv.FormatUint(s.Capacity, 10), full, count(s.PerDay), left)
		}
		return out.Flush()
	})
}
