// Package siteconf reads a site's opentsdb.conf: the settings that promtsd takes
// from it, and warnings for those that it does not apply.
package siteconf

import (
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/encoding/charmap"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/promtsd/promtsd/query/tsdquery"
)

// Config is what promtsd takes from a site's opentsdb.conf. A field is nil
// when its key is absent.
type Config struct {
	Quorum, Znode       *string
	DataTable, UIDTable *string

	MetricWidth, TagKeyWidth, TagValueWidth *int
	SaltWidth, SaltBuckets                  *int
	RandomMetrics                           *bool
	SpecialChars                            *string

	MaxTags                                       *int
	CreateMetrics, CreateTagKeys, CreateTagValues *bool

	// ReadOnly is true for tsd.mode=ro. Mode wo counts as rw.
	ReadOnly *bool
	// PointTimestamps is tsd.storage.use_otsdb_timestamp.
	PointTimestamps *bool
	// Authentication is tsd.core.authentication.enable.
	Authentication *bool
	// AllowDelete is tsd.http.query.allow_delete.
	AllowDelete *bool
	// CORSDomains is tsd.http.request.cors_domains: origins as they are written, or "*".
	CORSDomains []string

	Queries    tsdquery.Site
	HBaseLogin HBaseLogin

	unapplied []Warning
}

// CheckLogin returns an error if the site's TSDs ask who a client is, and the server would not.
func (c Config) CheckLogin(httpIdentifies, telnetForced bool) error {
	const cause = "tsd.core.authentication.enable is on in --opentsdb.config"
	switch {
	case c.Authentication == nil || !*c.Authentication:
		return nil
	case !httpIdentifies:
		return errors.New(cause + ", and promtsd would let anyone in: " +
			"give a --web.config.file that asks for passwords or client certificates")
	case telnetForced:
		return errors.New(cause + ", and telnet would let anyone write: leave out --telnet=on")
	}
	return nil
}

// CheckWritable returns an error if the site's tables may only be attached read-only.
func (c Config) CheckWritable() error {
	if c.PointTimestamps != nil && *c.PointTimestamps {
		return errors.New("tsd.storage.use_otsdb_timestamp is on, so the site's TSDs would not see what promtsd writes: " +
			"attach with --read-only")
	}
	return nil
}

const maxConfigBytes = 1 << 20

// Parse reads an opentsdb.conf. Of a repeated key the last counts, and
// errors name the line. Warnings tells of the keys that are not applied.
func Parse(r io.Reader) (Config, error) {
	// Java reads properties as Latin-1.
	decoder := textunicode.BOMOverride(charmap.ISO8859_1.NewDecoder())
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, decoder), maxConfigBytes+1))
	if err != nil {
		return Config{}, err
	}
	if len(text) > maxConfigBytes {
		return Config{}, fmt.Errorf("larger than %d bytes, so not an opentsdb.conf", maxConfigBytes)
	}
	entries := splitProperties(string(text))
	last := map[string]int{}
	recognized := false
	for i, entry := range entries {
		last[entry.key] = i
		recognized = recognized || strings.HasPrefix(entry.key, "tsd.")
	}
	if len(entries) > 0 && !recognized {
		return Config{}, errors.New("no key starts with tsd., so this is not an opentsdb.conf")
	}
	var c Config
	var rollups rollupKeys
	setters := c.setters(&rollups)
	for i, entry := range entries {
		if last[entry.key] != i {
			continue
		}
		set := setters[entry.key]
		if effect := effectOf(entry, set != nil); effect != "" {
			c.unapplied = append(c.unapplied, Warning{Key: entry.key, Effect: effect})
		}
		if set == nil {
			continue
		}
		value, err := unescapeProperty(entry.value)
		if err == nil {
			err = set(value)
		}
		if err != nil {
			return Config{}, fmt.Errorf("line %d: %s: %w", entry.line, entry.key, err)
		}
	}
	c.Queries.Rollups, err = rollups.resolve()
	if err != nil {
		effect := fmt.Sprintf("Every downsampled query counts as one for rollups, since their intervals are unknown: %v.", err)
		c.unapplied = append(c.unapplied, Warning{Key: "tsd.rollups.config", Effect: effect})
	}
	return c, nil
}

func (c *Config) setters(rollups *rollupKeys) map[string]func(string) error {
	return map[string]func(string) error{
		"tsd.storage.hbase.zk_quorum": func(value string) error {
			hosts := strings.Split(value, ",")
			for i := range hosts {
				hosts[i] = strings.TrimSpace(hosts[i])
			}
			return wordSetter(&c.Quorum)(strings.Join(hosts, ","))
		},
		"tsd.storage.hbase.zk_basedir":    wordSetter(&c.Znode),
		"tsd.storage.hbase.data_table":    wordSetter(&c.DataTable),
		"tsd.storage.hbase.uid_table":     wordSetter(&c.UIDTable),
		"tsd.storage.uid.width.metric":    intSetter(&c.MetricWidth, 1, 8),
		"tsd.storage.uid.width.tagk":      intSetter(&c.TagKeyWidth, 1, 8),
		"tsd.storage.uid.width.tagv":      intSetter(&c.TagValueWidth, 1, 8),
		"tsd.storage.salt.width":          intSetter(&c.SaltWidth, 0, 8),
		"tsd.storage.salt.buckets":        intSetter(&c.SaltBuckets, 1, math.MaxInt32),
		"tsd.storage.max_tags":            intSetter(&c.MaxTags, 1, math.MaxInt16),
		"tsd.storage.use_otsdb_timestamp": boolSetter(&c.PointTimestamps),
		"tsd.core.authentication.enable":  boolSetter(&c.Authentication),
		"tsd.http.query.allow_delete":     boolSetter(&c.AllowDelete),
		"tsd.rollups.enable":              boolSetter(&rollups.enabled),
		"tsd.rollups.config":              textSetter(&rollups.config),
		"tsd.rollups.agg_tag_key":         textSetter(&rollups.aggregateKey),
		"tsd.rollups.raw_agg_tag_value":   textSetter(&rollups.rawValue),
		"tsd.core.config":                 refuseInclude,
		"tsd.core.config.include":         refuseInclude,
		"tsd.core.timezone":               c.setZone,
		"tsd.core.uid.random_metrics":     boolSetter(&c.RandomMetrics),
		"tsd.core.auto_create_metrics":    boolSetter(&c.CreateMetrics),
		"tsd.core.auto_create_tagks":      boolSetter(&c.CreateTagKeys),
		"tsd.core.auto_create_tagvs":      boolSetter(&c.CreateTagValues),
		"tsd.core.tag.allow_specialchars": func(value string) error {
			c.SpecialChars = &value // Not trimmed: to a TSD a trailing space is one of the characters.
			return nil
		},
		"tsd.query.skip_unresolved_tagvs": func(value string) error {
			var skip *bool
			err := boolSetter(&skip)(value)
			c.Queries.SkipUnknownValues = err == nil && *skip
			return err
		},
		"tsd.http.request.cors_domains": func(value string) error {
			c.CORSDomains = strings.FieldsFunc(value, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
			return nil
		},

		"hbase.security.auth.enable":            boolSetter(&c.HBaseLogin.enabled),
		"hbase.security.authentication":         textSetter(&c.HBaseLogin.method),
		"hbase.kerberos.regionserver.principal": textSetter(&c.HBaseLogin.ServerPrincipal),
		"hbase.rpc.protection":                  textSetter(&c.HBaseLogin.Protection),

		"tsd.mode": func(value string) error {
			switch mode := strings.ToLower(strings.TrimSpace(value)); mode {
			case "rw", "ro", "wo":
				c.ReadOnly = new(mode == "ro")
				return nil
			}
			return badValue(value, "rw, ro or wo")
		},
	}
}

func (c *Config) setZone(value string) error {
	name := strings.TrimSpace(value)
	if name == "" {
		return nil
	}
	zone, err := time.LoadLocation(name)
	if err != nil {
		return badValue(value, "an IANA time zone, such as America/Los_Angeles")
	}
	c.Queries.Zone = zone
	return nil
}

// refuseInclude stops the start, since the other file could turn authentication on.
func refuseInclude(value string) error {
	if strings.TrimSpace(value) == "" {
		return nil
	}
	return errors.New("promtsd reads no further file: put that file's keys in place of this line")
}

func textSetter(field *string) func(string) error {
	return func(value string) error {
		*field = strings.TrimSpace(value)
		return nil
	}
}

func wordSetter(field **string) func(string) error {
	return func(value string) error {
		word := strings.TrimSpace(value)
		if word == "" || strings.ContainsFunc(word, unicode.IsSpace) || strings.ContainsAny(word, `#"'`) {
			return badValue(value, "one word, without quotes")
		}
		*field = &word
		return nil
	}
}

func intSetter(field **int, minimum, maximum int) func(string) error {
	return func(value string) error {
		n, err := strconv.Atoi(strings.TrimSpace(value))
		if err != nil || n < minimum || n > maximum {
			return badValue(value, fmt.Sprintf("a whole number from %d to %d", minimum, maximum))
		}
		*field = &n
		return nil
	}
}

// boolSetter refuses what it does not know, where a TSD would silently read false.
func boolSetter(field **bool) func(string) error {
	return func(value string) error {
		switch strings.ToLower(strings.TrimSpace(value)) {
		case "true", "yes", "1":
			*field = new(true)
		case "false", "no", "0":
			*field = new(false)
		default:
			return badValue(value, "true or false")
		}
		return nil
	}
}

func badValue(value, want string) error {
	if strings.Contains(value, "#") {
		want += " (a comment must have a line of its own)"
	}
	return fmt.Errorf("got %q, want %s", value, want)
}
