package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/tsuna/gohbase"
	"github.com/tsuna/gohbase/hrpc"

	"github.com/promtsd/promtsd/benchmarks/workload"
	"github.com/promtsd/promtsd/internal/retry"
)

// scannerLease is how long HBase keeps a scanner that its client has left open.
const scannerLease = 15 * time.Second

// fillCompacted loads a TSD and restarts it with compaction on. Reading then makes
// it rewrite each row as one cell, which is how a site's history is stored.
func (s *server) fillCompacted(w workload.Workload) *server {
	s.try(func() error { return newLoad(w, workload.Put, stockSenders, batchSamples).deliver(s) })
	s.try(func() (err error) {
		site := s.installation()
		site.Config["tsd.storage.enable_compaction"] = "true"
		s.Close()
		s.Server, err = site.StartTSD()
		return err
	})
	s.verify(w)
	s.rest()
	s.try(func() error {
		// While the scanners above are open, the dead cells survive a major
		// compaction, and would slow every scan of the table.
		defer time.Sleep(scannerLease + 2*time.Second)
		return eventually(s.oneCellARow)
	})
	s.compactFiles()
	return s
}

func (s *server) oneCellARow() error {
	client := gohbase.NewClient(s.hbase.Quorum)
	defer client.Close()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	scan, err := hrpc.NewScanStr(ctx, s.table)
	if err != nil {
		return err
	}
	for scanner := client.Scan(scan); ; {
		row, err := scanner.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if len(row.Cells) > 1 {
			return fmt.Errorf("row %x is not compacted: it has %d cells", row.Cells[0].Row, len(row.Cells))
		}
	}
}

// compactFiles leaves the data table in one file a region, with no delete markers.
func (s *server) compactFiles() {
	s.try(func() error {
		if err := s.hbase.Flush(s.table); err != nil {
			return err
		}
		old, _ := filepath.Glob(filepath.Join(s.hbase.Dir, "root/data/default", s.table, "*/t/*")) // The pattern is sound.
		regions, err := s.hbase.Regions(s.table)
		if err != nil || len(old) == 0 {
			return errors.Join(errors.New("the table's files were not found"), err)
		}
		for _, region := range regions {
			if err := s.hbase.Compact(region); err != nil {
				return err
			}
		}
		return eventually(func() error {
			for _, file := range old {
				if _, err := os.Stat(file); err == nil {
					return fmt.Errorf("the major compaction has not replaced %s", file)
				}
			}
			return nil
		})
	})
	s.rest()
}

// eventually repeats a check for up to a minute, until it passes.
func eventually(check func() error) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	return retry.Backoff{First: 250 * time.Millisecond, Longest: 500 * time.Millisecond}.Do(ctx, check)
}
