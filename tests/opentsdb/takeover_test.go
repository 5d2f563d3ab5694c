//go:build integration

package opentsdb

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/tests/cluster"
)

func TestTakeOverAndFiles(t *testing.T) {
	s := newSite(t, nil)
	stock := s.RunTSD(t)
	var lines []string
	for hour := range 60 {
		for host := range 50 {
			lines = append(lines, fmt.Sprintf("fleet %d %d host=h%d", epoch+3600*hour, hour, host))
		}
	}
	put(t, stock, lines...)
	put(t, stock, sampleLines("theirs")...)
	ours, want := s.attach(t), raw(t, stock, "fleet")

	t.Run("queries are right throughout", func(t *testing.T) {
		// A first run is cut off, as by Ctrl-C.
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		request, err := http.NewRequestWithContext(ctx, http.MethodPost, ours.URL+"/api/promtsd/take-over?rate=500", nil)
		require.NoError(t, err)
		if response, err := http.DefaultClient.Do(request); err == nil {
			<-ctx.Done()
			require.NoError(t, response.Body.Close())
		}
		done := make(chan error, 1)
		go func() {
			_, err := command(ours, "take-over", "--rows-per-second=1000")
			done <- err
		}()
		written := 0
		for running := true; running; written++ {
			select {
			case err := <-done:
				require.NoError(t, err)
				running = false
			case <-time.After(50 * time.Millisecond):
			}
			put(t, ours, fmt.Sprintf("meanwhile %d 1 n=%d", epoch, written))
			require.Equal(t, want, raw(t, ours, "fleet"))
		}
		require.Greater(t, written, 1)
		require.NoError(t, ours.Terminate())
		require.NoError(t, ours.Restart())
		require.Equal(t, want, raw(t, ours, "fleet"))
		require.Len(t, raw(t, ours, "meanwhile"), written)
	})

	t.Run("undo", func(t *testing.T) {
		mustRun(t, ours, "take-over", "--undo")
		put(t, stock, fmt.Sprint("fleet ", epoch, " 1 host=late"))
		requireSame(t, stock, ours, "fleet", len(lines)+1)
	})

	other := cluster.RunPromtsd(t)
	t.Run("from stock's scan to our import", func(t *testing.T) {
		dump, err := s.Tool("DumpSeries", "--import", fmt.Sprint(epoch-1), "sum", "theirs")
		require.NoError(t, err)
		scanned := strings.Join(regexp.MustCompile(`(?m)^theirs .*\n`).FindAllString(dump, -1), "")
		mustRun(t, other, "import", writeFile(t, "scan.txt", scanned))
		require.Equal(t, byTags(raw(t, stock, "theirs")), byTags(raw(t, other, "theirs")))
	})

	t.Run("from our export to stock's import", func(t *testing.T) {
		// Stock's import rounds floats to four bytes.
		put(t, other, fmt.Sprint("job:up ", epoch, " 1.5 at=host:9090"),
			fmt.Sprint("job:up ", epoch, "250 -9007199254740993 at=host:9090"),
			fmt.Sprint("job:up ", epoch+1, " 1e10 at=日本"),
			fmt.Sprint("job:up ", epoch+2, " 4 at=café"),
			fmt.Sprint("job:up ", epoch+3, " 5"))
		printed, err := s.Tool("TextImporter", writeFile(t, "export.txt", mustRun(t, other, "export", "job:up")))
		require.NoError(t, err)
		require.Contains(t, printed, "imported 5 data points")
		require.Equal(t, byTags(raw(t, other, "job:up")), byTags(raw(t, ours, "job:up")))
	})
}

// byTags compares answers from stores whose UIDs differ.
func byTags(elements []element) map[string]points {
	series := map[string]points{}
	for _, e := range elements {
		series[fmt.Sprint(e.Tags)] = e.Points
	}
	return series
}
