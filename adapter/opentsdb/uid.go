package opentsdb

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/promtsd/promtsd/internal/sets"
	"github.com/promtsd/promtsd/query"
	"github.com/promtsd/promtsd/query/tsdquery"
	"github.com/promtsd/promtsd/storage/uid"
)

// UID is a name with its number, as /api/promtsd/uids gives it.
type UID struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
	// ID is in hex, and empty if the name was refused.
	ID      string `json:"uid,omitempty"`
	Existed bool   `json:"existed,omitempty"`
	Error   string `json:"error,omitempty"`
}

func (a *API) describeUID(kind uid.Kind, name string, id uint64) UID {
	return UID{Kind: kind.String(), Name: name, ID: fmt.Sprintf("%0*X", 2*a.options.DB.UIDs().Width(kind), id)}
}

func (a *API) assignNames(ctx context.Context, kind uid.Kind, names []string) ([]UID, error) {
	assigned, err := a.options.Guard.Assign(ctx, kind, names)
	if err != nil {
		return nil, err
	}
	uids := make([]UID, len(names))
	for i, outcome := range assigned {
		uids[i] = a.describeUID(kind, names[i], outcome.ID)
		if uids[i].Existed = outcome.Existed; outcome.Refusal != nil {
			uids[i].ID, uids[i].Error = "", outcome.Refusal.Message
		}
	}
	return uids, nil
}

// assign serves /api/uid/assign, where a name that exists counts as an error.
func (a *API) assign(w http.ResponseWriter, r *http.Request) error {
	kinds := map[string]uid.Kind{"metric": uid.Metric, "metrics": uid.Metric, "tagk": uid.TagKey, "tagv": uid.TagValue}
	asked := map[string][]string{}
	if r.Method == http.MethodPost {
		if err := readJSON(w, r, &asked); err != nil {
			return err
		}
	}
	for field := range kinds {
		if list := tsdquery.Last(r.Form, field); list != "" && r.Method == http.MethodGet {
			asked[field] = strings.Split(list, ",")
		}
	}
	if len(asked) == 0 {
		return badRequest("Missing values to assign UIDs")
	}
	for field := range asked {
		if _, known := kinds[field]; !known {
			return badRequest("Invalid type requested: %s: want metric, tagk or tagv", field)
		}
	}
	reply, status := map[string]map[string]string{}, http.StatusOK
	for field, names := range asked {
		uids, err := a.assignNames(r.Context(), kinds[field], sets.Sorted(names))
		if err != nil {
			return err
		}
		assigned, failed := map[string]string{}, map[string]string{}
		for _, u := range uids {
			switch {
			case u.Error != "":
				failed[u.Name] = u.Error
			case u.Existed:
				failed[u.Name] = "Name already exists with UID: " + u.ID
			default:
				assigned[u.Name] = u.ID
			}
		}
		if reply[field] = assigned; len(failed) > 0 {
			reply[field+"_errors"], status = failed, http.StatusBadRequest
		}
	}
	return writeJSON(w, status, reply)
}

// uids serves the uid commands. A POST assigns the names of a JSON list, and a
// GET streams those that match a regular expression.
func (a *API) uids(w http.ResponseWriter, r *http.Request) error {
	kinds := uid.Kinds[:]
	if text := tsdquery.Last(r.Form, "kind"); text != "" || r.Method == http.MethodPost {
		kind, known := uid.ParseKind(text)
		if !known {
			return badRequest("The kind %s is not metrics, tagk or tagv", excerpt(text))
		}
		kinds = []uid.Kind{kind}
	}
	if r.Method == http.MethodPost {
		var names []string
		if err := readJSON(w, r, &names); err != nil {
			return err
		}
		uids, err := a.assignNames(r.Context(), kinds[0], names)
		if err != nil {
			return err
		}
		return writeJSON(w, http.StatusOK, uids)
	}
	pattern, err := regexp.Compile(tsdquery.Last(r.Form, "match"))
	if err != nil {
		return badRequest("%v", err)
	}
	return a.stream(w, r, "application/x-ndjson", func(ctx context.Context, out *bufio.Writer, _ *query.Budget) (err error) {
		encoder := json.NewEncoder(out)
		for _, kind := range kinds {
			if err == nil {
				err = a.options.DB.UIDs().Search(ctx, kind, "", func(name string, id uint64) bool {
					return !pattern.MatchString(name) || encoder.Encode(a.describeUID(kind, name, id)) == nil
				})
			}
		}
		return err
	})
}
