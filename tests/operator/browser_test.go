//go:build integration

package operator

import (
	"context"
	"flag"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter"
	"github.com/promtsd/promtsd/adapter/adaptertest"
)

var screenshots = flag.String("screenshots", "", "a folder for pictures of the admin page")

type browser struct {
	t   *testing.T
	ctx context.Context
}

// openBrowser starts a Chromium that resolves no name but rebound.test, so it
// also shows that the page needs no internet.
func openBrowser(t *testing.T) browser {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath("chromium"), chromedp.NoSandbox, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("host-resolver-rules", "MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b := browser{t, ctx}
	b.do(chromedp.EmulateViewport(1280, 800))
	return b
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	require.NoError(b.t, chromedp.Do(b.ctx, steps...))
}

func (b browser) eval(expression string) string {
	b.t.Helper()
	result, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()",
		chromedp.EvalAwaitPromise))
	require.NoError(b.t, err)
	return result
}

func (b browser) await(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline) && !strings.Contains(b.eval(expression), want); {
		time.Sleep(100 * time.Millisecond)
	}
	require.Contains(b.t, b.eval(expression), want, expression)
}

// awaitText waits until an element is visible and shows the text.
func (b browser) awaitText(selector, want string) {
	b.t.Helper()
	b.await(fmt.Sprintf("(e => e?.checkVisibility() && e.innerText)(document.querySelector(%q))", selector), want)
}

func (b browser) awaitChart(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("document.querySelector(%q)?.naturalWidth > 0", selector+" img"), "true")
}

func (b browser) click(selector string) {
	b.t.Helper()
	b.eval(fmt.Sprintf("document.querySelector(%q).click()", selector))
}

// review checks that the page fits a phone and a desktop, and takes their pictures.
func (b browser) review(name string) {
	b.t.Helper()
	for _, width := range []int64{390, 1280} {
		b.do(chromedp.EmulateViewport(width, 800))
		require.Equal(b.t, "true", b.eval("document.documentElement.scrollWidth <= innerWidth"), "%s at %d pixels", name, width)
		if *screenshots != "" {
			time.Sleep(6 * time.Second) // The next refresh draws the charts to size.
			picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
			require.NoError(b.t, err)
			require.NoError(b.t, os.WriteFile(filepath.Join(*screenshots, fmt.Sprintf("%s-%d.png", name, width)), picture, 0o600))
		}
	}
}

// fleet returns the samples of a few hosts at one moment.
func fleet(at time.Time) (points []adaptertest.Point) {
	for i, metric := range []string{
		"node_load1", "sys.cpu.user", "node_filesystem_free_bytes",
		"node_network_receive_bytes_total", "node_cpu_seconds_total",
	} {
		for n := range 3 << (2 * i) {
			tags := map[string]string{"instance": fmt.Sprintf("web-%d:9100", n%3)}
			if i > 0 {
				tags["device"] = fmt.Sprint(n / 3)
			}
			value := float64(n+2) + math.Sin(float64(at.Unix())/float64(200+70*n))
			points = append(points, adaptertest.Point{Metric: metric, Timestamp: at.Unix(), Value: value, Tags: tags})
		}
	}
	return points
}

func TestAdminPage(t *testing.T) {
	s := adaptertest.Start(t, func(o *adapter.Options) { o.Limits.MaxSeriesPerMetric = 2000 })
	// A reverse proxy serves it under a prefix.
	target, err := url.Parse(s.URL)
	require.NoError(t, err)
	proxy := httptest.NewServer(http.StripPrefix("/tsdb", httputil.NewSingleHostReverseProxy(target)))
	defer proxy.Close()

	b := openBrowser(t)
	b.do(chromedp.Navigate(proxy.URL + "/tsdb/"))
	b.awaitText("#welcome", "url: "+proxy.URL+"/tsdb/api/v1/write")
	b.awaitText("#health", "healthy")
	b.review("empty")

	for ago := time.Hour; ago >= 0; ago -= time.Minute {
		s.MustPut(t, fleet(time.Now().Add(-ago))...)
	}
	s.Put(t, adaptertest.Explosion("http_requests_total", "request_id", 0, 2500)...)
	b.awaitText("#by-uids a", "http_requests_total {request_id}")
	b.awaitText("#by-values a", "http_requests_total {request_id}")
	b.awaitText("#refusals", "max_series_per_metric")
	b.awaitText("#uids", "a day")
	b.awaitText("#limits", "max_series_per_metric: 2000")
	b.await("document.getElementById('welcome').hidden", "true")
	for _, chart := range []string{"#ingest", "#flush_lag", "#storage"} {
		b.awaitChart(chart)
	}
	b.do(chromedp.SendKeys(chromedp.CSS("#query"), "node_load1\r"))
	b.awaitChart("#graph")
	b.awaitText("#graph", `node_load1{instance="web-2:9100"}`)
	b.review("busy")

	const markup = `<script>window.ran=1</script><img src=x onerror="window.ran=1">`
	s.MustPut(t, adaptertest.Point{
		Metric: "m" + markup, Timestamp: time.Now().Unix(), Tags: map[string]string{"k" + markup: "v" + markup},
	})
	s.Put(t, adaptertest.Point{
		Metric: "m" + markup, Timestamp: time.Now().Unix(), Tags: map[string]string{"k": strings.Repeat(markup, 100)},
	})
	b.do(chromedp.SendKeys(chromedp.CSS("#search"), "<script"))
	b.awaitText("#by-series a", "m"+markup)
	b.awaitText("#refusals", "m"+markup)
	b.click("#by-series a")
	b.awaitText("#tags a", "k"+markup)
	b.click("#tags a")
	b.awaitText("#values", "v"+markup)
	b.awaitText("#snippets", "max_series_per_metric: 10")
	b.eval(`document.getElementById("query").value = '{__name__=~"m<.*"}'`)
	b.click("#promql button")
	b.awaitText("#graph", "v<script>")
	require.Equal(t, "undefined,1,0",
		b.eval(`[typeof ran, document.scripts.length, document.querySelectorAll("img[onerror]").length]`))
	b.review("explorer")
}

func TestOtherSitesCannotUseTheBrowser(t *testing.T) {
	s := adaptertest.Start(t)
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html>")
	}))
	defer other.Close()
	rebound := strings.Replace(s.URL, "127.0.0.1", "rebound.test", 1)

	b := openBrowser(t)
	b.do(chromedp.Navigate(other.URL))
	for _, base := range []string{s.URL, rebound} {
		b.eval(`fetch("` + base + `/api/put", ` +
			`{method: "POST", mode: "no-cors", body: '{"metric":"m","timestamp":1700000000,"value":1}'})`)
		b.eval(`fetch("` + base + `/api/uid/assign?metric=m", {mode: "no-cors"})`)
	}
	require.Contains(t, s.Get(t, "/metrics"), `promtsd_requests_rejected_total{reason="cross_site"} 4`)

	// After rebinding, a page is of the same origin as promtsd.
	b.do(chromedp.Navigate(rebound + "/-/healthy"))
	require.Equal(t, "403", b.eval(`fetch("/api/v1/labels").then(r => r.status)`))
	require.Equal(t, "403", b.eval(`fetch("/", {method: "version", body: "\nput m 1700000000 1 a=b\n"}).then(r => r.status)`))
	require.Equal(t, "[]", strings.TrimSpace(s.Get(t, "/api/suggest?type=metrics")))
}

func TestAllowedOriginsCanUseTheBrowser(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<html>")
	}))
	defer other.Close()
	b := openBrowser(t)
	b.do(chromedp.Navigate(other.URL))
	// JSON makes the browser send a preflight.
	post := func(url, body string) string {
		return b.eval(`fetch("` + url + `", {method: "POST", headers: {"Content-Type": "application/json"}, body: '` + body + `'})
			.then(r => r.status, () => "blocked")`)
	}
	for domain, wantPut := range map[string]string{other.URL: "204", "*": "blocked"} {
		s := adaptertest.Start(t, func(o *adapter.Options) { o.Site.CORSDomains = []string{domain} })
		require.Equal(t, "200", post(s.URL+"/api/suggest", `{"type":"metrics"}`), domain)
		require.Equal(t, "200", post(s.URL+"/api/v1/query?query=1", ""), domain)
		require.Equal(t, wantPut, post(s.URL+"/api/put", `{"metric":"m","timestamp":1700000000,"value":1}`), domain)
	}
}
