package tsdquery_test

import (
	"context"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"testing"

	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/storagetest/script"
)

func TestScripts(t *testing.T) {
	script.Run(t, "testdata/queries", map[string]script.Command{"query": runQuery})
}

// runQuery takes its input as the parameter m, with the arguments from and to.
// It returns the lines of /q?ascii, with times in seconds since the script's origin.
func runQuery(step script.Step) ([]string, error) {
	start, end := step.Range()
	params := url.Values{"start": {fmt.Sprint(start)}, "end": {fmt.Sprint(end)}, "m": {step.Input}}
	request, err := tsdquery.ParseParams(params, func(string) bool { return false })
	if err != nil {
		return nil, err
	}
	limits := query.DefaultLimits()
	var text strings.Builder
	err = query.NewBudgets(limits).Run(step.T.Context(), func(ctx context.Context, budget *query.Budget) error {
		reply, err := tsdquery.NewEngine(step.DB, limits, tsdquery.Site{}).Run(ctx, budget, request)
		if err != nil {
			return err
		}
		return reply.WriteText(ctx, &text, func(name string) string { return name })
	})
	if err != nil {
		return nil, err
	}
	var lines []string
	for line := range strings.Lines(text.String()) {
		words := strings.Fields(line)
		seconds, err := strconv.ParseInt(words[1], 10, 64)
		if err != nil {
			return nil, err
		}
		words[1] = fmt.Sprint(seconds-script.Origin/1000, "s")
		lines = append(lines, strings.Join(words, " "))
	}
	return lines, nil
}
