package opentsdb_test

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/promtsd/promtsd/adapter/adaptertest"
	"github.com/promtsd/promtsd/adapter/opentsdb/tsdtext"
)

func dial(t *testing.T, s *adaptertest.Server, text string) *net.TCPConn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", s.Address, time.Minute)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	require.NoError(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = io.WriteString(conn, text)
	require.NoError(t, err)
	return conn.(*net.TCPConn)
}

// converse sends text, and returns all that the server says before it closes.
func converse(t *testing.T, s *adaptertest.Server, text string) string {
	t.Helper()
	conn := dial(t, s, text)
	require.NoError(t, conn.CloseWrite())
	said, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(said)
}

func awaitPoints(t *testing.T, s *adaptertest.Server, m, want string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) { assert.Equal(c, want, dps(c, s, m)) }, time.Minute, 10*time.Millisecond)
}

func TestTelnetGoesOnAfterBadLines(t *testing.T) {
	s := adaptertest.Start(t)
	said := converse(t, s, "\ufeffput m 1700000000 1 a=b\r\n\n  put  m\t1700000001.5   2.5  a=b a=b \n"+
		"put m 1\nput m x 1 a=b\nput m 1 inf a=b\nput m 1 1 a\nput m 1 1 =a\nput m 1 1 a=b a=c\nnonsense here\ndiediedie\n"+
		"put m 1 1 a="+strings.Repeat("x", 3*tsdtext.MaxLineBytes)+"\nput m 1700000002 3 a=b\nput m 1700000003 4 a")
	requireLike(t, `put: illegal argument: not enough arguments...
put: invalid value: the timestamp "x"...
put: invalid value: "inf"...
put: illegal argument: ...invalid tag: "a"...
put: illegal argument: ...empty key...
put: illegal argument: ...duplicate tag...
unknown command: nonsense.  Try `+"`help'."+`
diediedie: not supported by promtsd
put: illegal argument: the line is over the limit of 1 MiB
put: illegal argument: the last line has no line end
`, said)
	require.Equal(t, 10, strings.Count(said, "\n"))
	require.Equal(t, `{"1700000000000":1.0,"1700000001500":2.5,"1700000002000":3}`, dps(t, s, "sum:m&ms"))
}

func TestTelnetCommands(t *testing.T) {
	s := adaptertest.Start(t)
	requireLike(t, "net.opentsdb.tools 2.4.1 built at revision promtsd-test...\navailable commands: ...\nCaches dropped.\n"+
		"...tsd.datapoints.added ... 1 host=...tsd.uid.ids-used ...\n",
		converse(t, s, "put m 1700000000 1 a=b\nversion\nhelp\ndropcaches\nstats\nexit\n"))
	said, err := io.ReadAll(dial(t, s, "exit\n"))
	require.NoError(t, err)
	require.Empty(t, said)
}

func TestTelnetReportsAnErrorWhileTheSenderWaits(t *testing.T) {
	line, err := bufio.NewReader(dial(t, adaptertest.Start(t), "put m 0 1 a=b\n")).ReadString('\n')
	require.NoError(t, err)
	require.Contains(t, line, "timestamp")
}

func TestTelnetSenderThatNeverReadsLosesNothing(t *testing.T) {
	s := adaptertest.Start(t)
	const count = 50_000
	var lines strings.Builder
	for i := range count {
		fmt.Fprintf(&lines, "put m %d 1 a=b\nput m %[1]d nan a=b\n", 1700000000+i)
	}
	require.NoError(t, dial(t, s, lines.String()).Close())
	awaitPoints(t, s, "sum:0all-count:m", fmt.Sprintf(`{"1":%d.0}`, count))
}
