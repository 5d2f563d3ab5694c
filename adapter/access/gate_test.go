package access

import (
	"context"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/crypto/bcrypt"
)

// verdict returns the reason for refusing "METHOD URL", or "".
func verdict(g *Gate, request string, headers ...string) string {
	denial, _ := check(g, request, headers...)
	if denial != nil {
		return denial.Reason
	}
	return ""
}

// check returns the gate's answer to "METHOD URL", and the reply headers that it set.
func check(g *Gate, request string, headers ...string) (*Denial, http.Header) {
	method, target, _ := strings.Cut(request, " ")
	ctx := context.WithValue(context.Background(), http.LocalAddrContextKey, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	r := httptest.NewRequestWithContext(ctx, method, target, nil)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		r.Header.Set(name, value)
	}
	if password, ok := r.URL.User.Password(); ok {
		r.SetBasicAuth(r.URL.User.Username(), password)
	}
	w := httptest.NewRecorder()
	denial := g.Check(w, r)
	return denial, w.Header()
}

func TestBrowsersAndOtherClients(t *testing.T) {
	const browser, direct = "User-Agent: Mozilla/5.0", "Connection: keep-alive"
	const java, packs = "User-Agent: Java/17.0.2", "Accept-Encoding: gzip, deflate"
	g := New(Options{Hosts: []string{"metrics.example:80"}})
	for _, c := range []struct {
		name, want, request string
		headers             []string
	}{
		{"Prometheus, by any name", "", "POST http://tsdb.example/api/v1/write", nil},
		{"Grafana's proxy", "", "POST http://tsdb.example/api/query", []string{"Sec-Fetch-Site: same-origin"}},
		{"a browser behind nginx", "", "GET http://tsdb.example/", []string{browser, "Connection: close"}},
		{"a script that assigns by GET", "", "GET http://localhost/api/uid/assign?metric=m", []string{direct}},
		{"the admin page", "", "GET http://[::1]:4242/", []string{browser, direct, "Sec-Fetch-Site: none"}},
		{"an allowed name", "", "GET http://Metrics.example:4242/", []string{browser, direct}},
		{"a link to us", "", "GET http://localhost/", []string{
			browser, "Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate",
		}},
		{"a form", "cross_site", "POST http://localhost/api/put", []string{
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate",
		}},
		{"a page on another port", "cross_site", "POST http://localhost/api/put", []string{"Sec-Fetch-Site: same-site"}},
		{"a form, over plain HTTP", "cross_site", "POST http://tsdb.example/api/put", []string{"Origin: http://other.example"}},
		{"a script tag", "cross_site", "GET http://localhost/api/query", []string{
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: no-cors",
		}},
		{"a link that assigns", "cross_site", "GET http://localhost/API/UID/Assign?metric=m", []string{
			"Sec-Fetch-Site: cross-site", "Sec-Fetch-Mode: navigate",
		}},
		{"an image that deletes", "cross_site", "GET http://tsdb.example/api/query?method%5Foverride=delete", []string{browser}},
		{"a rebound name", "unknown_host", "GET http://other.example:4242/api/v1/labels", []string{
			direct, packs, "X-Forwarded-For: 127.0.0.1",
		}},
		{"a rebound script that poses as Java", "unknown_host", "GET http://other.example/api/v1/labels", []string{
			direct, java, packs,
		}},
		{"the same, posting", "unknown_host", "POST http://other.example/api/put", []string{
			direct, java, "Origin: http://other.example",
		}},
		{"a rebound form in an old browser", "unknown_host", "POST http://other.example/api/put", []string{direct, browser}},
		{"Java, posting under an alias", "", "POST http://tsdb.example/api/put", []string{direct, java}},
		{"Java, reading under an alias", "", "GET http://tsdb.example/api/version", []string{direct, java}},
		{"a library that accepts gzip, posting", "", "POST http://tsdb.example/api/put", []string{direct, packs}},
	} {
		require.Equal(t, c.want, verdict(g, c.request, c.headers...), c.name)
	}
}

func usersFile(t *testing.T, password string) []byte {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	require.NoError(t, err)
	return []byte("basic_auth_users:\r\n  writer: " + string(hash) + "\r\n")
}

func TestPasswords(t *testing.T) {
	g := New(Options{})
	require.NoError(t, g.Load(usersFile(t, "old"), ""))
	for range 2 { // The second round is answered from memory.
		require.Empty(t, verdict(g, "GET http://writer:old@localhost/"))
		require.Equal(t, "password", verdict(g, "GET http://writer:wrong@localhost/"))
		require.Equal(t, "password", verdict(g, "GET http://nobody:old@localhost/"))
		require.Equal(t, "password", verdict(g, "GET http://localhost/"))
	}

	require.NoError(t, g.Load(usersFile(t, "new"), ""))
	require.Equal(t, "password", verdict(g, "GET http://writer:old@localhost/"))
	require.Empty(t, verdict(g, "GET http://writer:new@localhost/"))

	g.settings.Load().passwords.hashing <- struct{}{}
	require.Empty(t, verdict(g, "GET http://writer:new@localhost/"), "a known password does not wait for bcrypt")

	require.ErrorContains(t, g.Load([]byte("basic_auth_users:\n"), ""), "takes a restart")
	require.Equal(t, "password", verdict(g, "GET http://localhost/"))
}

func TestBadConfigurations(t *testing.T) {
	for content, want := range map[string]string{
		"\nbasic_auth_user: {}":                          "line 2",
		"basic_auth_users: {a: plain}":                   "not a bcrypt hash",
		"tls_server_config: {cert_file: c, key_file: k}": "/etc/promtsd/c",
		"tls_server_config: {min_version: TLS99}":        "TLS99",
	} {
		require.ErrorContains(t, New(Options{}).Load([]byte(content), "/etc/promtsd"), want)
	}
}

func TestRateLimit(t *testing.T) {
	g := New(Options{})
	require.NoError(t, g.Load([]byte("rate_limit: {interval: 1h, burst: 1}"), ""))
	require.Empty(t, verdict(g, "GET http://localhost/"))
	require.Equal(t, "rate_limit", verdict(g, "GET http://localhost/"))
}
