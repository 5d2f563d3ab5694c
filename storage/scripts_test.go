package storage_test

import (
	"testing"

	"github.com/promtsd/promtsd/storage/format"
	"github.com/promtsd/promtsd/storage/read"
	"github.com/promtsd/promtsd/storage/storagetest/script"
)

// Each command takes a selector as its input, and the arguments from and to.
func TestScripts(t *testing.T) {
	script.Run(t, "testdata/select", map[string]script.Command{
		"select":       selectSamples,
		"series":       selectSeries,
		"label-names":  labelNames,
		"label-values": labelValues,
		"delete":       deleteSamples,
	})
}

func selectorOf(step script.Step) read.Selector {
	start, end := step.Range()
	return read.Selector{Start: start, End: end, Matchers: step.Matchers()}
}

func selectSamples(step script.Step) ([]string, error) {
	selection, err := step.DB.Select(step.T.Context(), selectorOf(step))
	if err != nil {
		return nil, err
	}
	stored, err := selection.Load(step.T.Context())
	if err != nil {
		return nil, err
	}
	var lines []string
	var run format.Run
	for i, match := range selection.Series {
		if err := stored[i].Decode(&run); err != nil {
			return nil, err
		}
		if len(run.Points) > 0 {
			lines = append(lines, script.Line(match.Labels, run.Points))
		}
	}
	return lines, nil
}

func selectSeries(step script.Step) ([]string, error) {
	selector := selectorOf(step)
	selector.LabelsOnly = true
	selection, err := step.DB.Select(step.T.Context(), selector)
	if err != nil {
		return nil, err
	}
	var lines []string
	for _, match := range selection.Series {
		lines = append(lines, script.Line(match.Labels, nil))
	}
	return lines, nil
}

func labelNames(step script.Step) ([]string, error) {
	return step.DB.LabelNames(step.T.Context(), selectorOf(step))
}

func labelValues(step script.Step) ([]string, error) {
	var name string
	step.ScanArgs(step.T, "name", &name)
	return step.DB.LabelValues(step.T.Context(), name, selectorOf(step))
}

func deleteSamples(step script.Step) ([]string, error) {
	_, err := step.DB.Delete(step.T.Context(), selectorOf(step), false)
	return nil, err
}
