package manage

import (
	"bufio"
	"context"
	"encoding/json"
	"net/http"
	"regexp"

	"github.com/promtsd/promtsd/adapter/opentsdb/tsdhttp"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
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

// uids serves the uid commands. A POST assigns the names of a JSON list, and a
// GET streams those that match a regular expression.
func (a *API) uids(w http.ResponseWriter, r *http.Request) error {
	kindName := tsdquery.Last(r.Form, "kind")
	if kindName == "" && r.Method == http.MethodGet {
		return a.grepUIDs(w, r, uid.Kinds[:])
	}
	kind, known := uid.ParseKind(kindName)
	if !known {
		return tsdhttp.BadRequest("The kind %s is not metrics, tagk or tagv", tsdtext.Excerpt(kindName))
	}
	if r.Method == http.MethodPost {
		return a.assignUIDs(w, r, kind)
	}
	return a.grepUIDs(w, r, []uid.Kind{kind})
}

func (a *API) assignUIDs(w http.ResponseWriter, r *http.Request, kind uid.Kind) error {
	var names []string
	if err := tsdhttp.ReadJSON(w, r, &names); err != nil {
		return err
	}
	outcomes, err := a.options.Guard.Assign(r.Context(), kind, names)
	if err != nil {
		return err
	}
	uids := make([]UID, len(names))
	for i, outcome := range outcomes {
		uids[i] = a.describeUID(kind, names[i], outcome.ID)
		uids[i].Existed = outcome.Existed
		if outcome.Refusal != nil {
			uids[i].ID = ""
			uids[i].Error = outcome.Refusal.Message
		}
	}
	return tsdhttp.WriteJSON(w, http.StatusOK, uids)
}

func (a *API) grepUIDs(w http.ResponseWriter, r *http.Request, kinds []uid.Kind) error {
	pattern, err := regexp.Compile(tsdquery.Last(r.Form, "match"))
	if err != nil {
		return tsdhttp.BadRequest("%v", err)
	}
	return a.stream(w, r, "application/x-ndjson", func(ctx context.Context, out *bufio.Writer, _ *query.Budget) error {
		encoder := json.NewEncoder(out)
		for _, kind := range kinds {
			err := a.options.DB.UIDs().Search(ctx, kind, "", func(name string, id uint64) (more bool) {
				if !pattern.MatchString(name) {
					return true
				}
				return encoder.Encode(a.describeUID(kind, name, id)) == nil
			})
			if err != nil {
				return err
			}
		}
		return nil
	})
}

func (a *API) describeUID(kind uid.Kind, name string, id uint64) UID {
	return UID{Kind: kind.String(), Name: name, ID: tsdtext.FormatUID(id, a.options.DB.UIDs().Width(kind))}
}
