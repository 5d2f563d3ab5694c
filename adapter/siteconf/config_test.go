package siteconf

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/query/tsdquery"
)

const siteConfig = `tsd.storage.hbase.zk_quorum = zk1:2181, \
    zk2:2181
# --------- NETWORK ---------- \
tsd.storage.hbase.zk_basedir=/hbase-unsecure
tsd.network.port =
! tsd.storage.salt.width = 7
tsd.storage.hbase.data_table : ops\:tsdb
  tsd.storage.hbase.uid_table	ops:tsdb-uid
tsd.storage.uid.width.metric = many
tsd.storage.uid.width.metric = 4
tsd.storage.uid.width.tagk = 2
tsd.storage.uid.width.tagv = 5

tsd.storage.salt.width = 1
tsd.storage.salt.buckets = 20
tsd.storage.max_tags = 12
tsd.storage.use_otsdb_timestamp = False
tsd.core.uid.random_metrics = YES
tsd.core.auto_create_metrics = true
tsd.core.auto_create_tagks = 0
tsd.core.auto_create_tagvs = 1
tsd.core.tag.allow_specialchars = :#\u00a7\\
tsd.mode = RO
tsd.http.request.cors_domains = https://a.example, http://b.example:3000
tsd.query.skip_unresolved_tagvs = true
`

func TestParse(t *testing.T) {
	want := Config{
		Quorum: new("zk1:2181,zk2:2181"), Znode: new("/hbase-unsecure"),
		DataTable: new("ops:tsdb"), UIDTable: new("ops:tsdb-uid"),
		MetricWidth: new(4), TagKeyWidth: new(2), TagValueWidth: new(5), SaltWidth: new(1), SaltBuckets: new(20),
		RandomMetrics: new(true), SpecialChars: new(`:#§\`), MaxTags: new(12),
		CreateMetrics: new(true), CreateTagKeys: new(false), CreateTagValues: new(true),
		ReadOnly: new(true), PointTimestamps: new(false),
		CORSDomains: []string{"https://a.example", "http://b.example:3000"}, Queries: tsdquery.Site{SkipUnknownValues: true},
	}
	for name, text := range map[string]string{
		"plain":           siteConfig,
		"CRLF":            strings.ReplaceAll(siteConfig, "\n", "\r\n"),
		"CR":              strings.ReplaceAll(siteConfig, "\n", "\r"),
		"byte order mark": "\ufeff" + siteConfig,
		"Latin-1":         strings.ReplaceAll(siteConfig, `\u00a7`, "\xa7"),
		"trailing spaces": strings.NewReplacer("20\n", "20 \t\n", "true\n", "true  \n", "-uid\n", "-uid \n").Replace(siteConfig),
	} {
		got, err := Parse(strings.NewReader(text))
		require.NoError(t, err, name)
		require.Equal(t, want, got, name)
		require.NoError(t, got.CheckWritable())
	}
}

func TestParseConfigLeavesAbsentKeysNil(t *testing.T) {
	got, err := Parse(strings.NewReader("tsd.storage.use_otsdb_timestamp = true"))
	require.NoError(t, err)
	require.Equal(t, Config{PointTimestamps: new(true), unapplied: got.unapplied}, got)
	require.ErrorContains(t, got.CheckWritable(), "--read-only")
}

func TestParseConfigNamesTheFault(t *testing.T) {
	for text, want := range map[string]string{
		"\ntsd.storage.salt.width = 1 # on": "line 2: tsd.storage.salt.width: got \"1 # on\", " +
			"want a whole number from 0 to 8 (a comment",
		"tsd.storage.uid.width.tagv = 9":         "from 1 to 8",
		"tsd.core.auto_create_metrics = on":      "want true or false",
		`tsd.storage.hbase.data_table = "tsdb"`:  "without quotes",
		`tsd.core.tag.allow_specialchars = \u12`: "four hex digits",
		"tsd.core.timezone = PST":                "tsd.core.timezone: got \"PST\", want an IANA",
		"tsd.core.config.include = more.conf":    "reads no further file",
		"tsd.core.authentication.enable = on":    "want true or false",
		"tsd.mode = read":                        "rw, ro or wo",
		"global:\n  scrape_interval: 15s":        "not an opentsdb.conf",
		strings.Repeat("#", 2<<20):               "larger than",
	} {
		_, err := Parse(strings.NewReader(text))
		require.ErrorContains(t, err, want)
	}
}

func TestWarnings(t *testing.T) {
	warned := func(text string, adminAPI bool) (keys []string) {
		config, err := Parse(strings.NewReader(text))
		require.NoError(t, err, text)
		for _, warning := range config.Warnings(adminAPI) {
			keys = append(keys, warning.Key)
		}
		return keys
	}
	for _, line := range []string{
		"tsd.uidfilter.enable=true", "tsd.timeseriesfilter.enable=YES", "tsd.http.header_tag=X-Tag", "tsd.mode=wo",
		"tsd.query.timeout=5000", "tsd.query.limits.data_points.default=1000", "tsd.core.enable_api=false",
		"tsd.core.histograms.config={}", "tsd.search.enable=1", "tsd.http.query.allow_delete=true",
		"tsd.storage.salt.with=1", "tsd.core.authentication.enabled=true",
	} {
		key, _, _ := strings.Cut(line, "=")
		require.Equal(t, []string{key}, warned(line, false))
	}
	for _, line := range []string{
		"tsd.uidfilter.enable=False ", "tsd.http.header_tag=", "tsd.query.timeout=0", "tsd.network.port=4242",
		"tsd.uid.lru.enable=true", "tsd.http.query.allow_delete=false", "tsd.search.enable=true\ntsd.search.enable=false",
	} {
		require.Empty(t, warned(line, false), line)
	}
	require.Equal(t, []string{"tsd.http.query.allow_delete"}, warned("tsd.http.query.allow_delete=false", true))
	require.Equal(t, []string{"tsd.rollups.enable", "tsd.rollups.config"}, warned("tsd.rollups.enable=true", false))
}

func FuzzParse(f *testing.F) {
	f.Add(siteConfig)
	f.Fuzz(func(t *testing.T, text string) {
		if got, err := Parse(strings.NewReader(text)); err != nil {
			require.Equal(t, Config{}, got)
		}
	})
}
