package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/promtsd/promtsd/adapter/client"
	"github.com/promtsd/promtsd/adapter/client/terminal"
	"github.com/promtsd/promtsd/adapter/manage"
	"github.com/promtsd/promtsd/storage/stock"
)

func (c *cli) addTakeOver() {
	command := c.command("take-over", "Index existing tables, once no stock TSD writes to them any more. "+
		"Queries go on meanwhile, and a run that is stopped can be resumed. The server needs --web.enable-admin-api.",
		"promtsd take-over",
		"promtsd take-over --undo")
	undo := command.Flag("undo", "Make the tables shared again, so that stock TSDs may write to them.").Bool()
	expire := command.Flag("expire", "Go ahead although --retention will then delete some of the tables' data.").Bool()
	rate := command.Flag("rows-per-second", "The most row keys to read in a second; 0 is no limit.").Default("100000").Uint32()
	server := clientFlags(command)
	c.on(command, func(ctx context.Context) error {
		if *undo {
			if err := server.Call(ctx, http.MethodDelete, manage.TakeOverPath, nil); err != nil {
				return err
			}
			fmt.Fprintln(c.stdout, "The tables are shared: stock TSDs may write to them.")
			return nil
		}
		var last manage.TakeOverProgress
		progress := terminal.NewProgress(c.stderr)
		query := url.Values{"rate": {strconv.FormatUint(uint64(*rate), 10)}}
		query.Set("expire", strconv.FormatBool(*expire))
		err := server.Stream(ctx, http.MethodPost, manage.TakeOverPath, query, client.EachJSON(func(p manage.TakeOverProgress) {
			last = p
			progress.Update("Indexing: about %.0f%%, %d rows read", 100*p.Fraction, p.Rows)
		}))
		progress.Done()
		if client.StatusOf(err) != 0 {
			return err
		}
		if err != nil && strings.Contains(err.Error(), stock.ErrWouldExpire.Error()) {
			return err
		}
		if !last.Done {
			return fmt.Errorf("%w; run take-over again to go on from where it stopped", cmp.Or(err, io.ErrUnexpectedEOF))
		}
		fmt.Fprintf(c.stdout, "The tables are taken over and indexed: %d rows read.\n", last.Rows)
		return nil
	})
}
