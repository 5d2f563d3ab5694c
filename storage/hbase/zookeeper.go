package hbase

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"
)

const (
	zooKeeperTimeout = 3 * time.Second
	// zooKeeperHeadStart is how long a member has before the next is asked too.
	zooKeeperHeadStart = 200 * time.Millisecond
)

// The znodes that name a server.
const (
	metaZnode   = "meta-region-server"
	masterZnode = "master"
)

var errNoZnode = errors.New("either HBase is not running, or its znode (tsd.storage.hbase.zk_basedir) is another")

// zooKeeper finds the master and hbase:meta. It holds no session, so losing
// ZooKeeper matters only when one of those has to be found again.
type zooKeeper struct {
	members []string
	znode   string
}

func newZooKeeper(quorum, znode string) (zooKeeper, error) {
	members := strings.Fields(strings.ReplaceAll(quorum, ",", " "))
	if len(members) == 0 || strings.Contains(quorum, "/") {
		return zooKeeper{}, fmt.Errorf("the HBase quorum must be ZooKeeper's host:port,... with no path, not %q", quorum)
	}
	return zooKeeper{members: members, znode: znode}, nil
}

// locate returns a server's address. It asks each member on its own, because
// the client library gives up on a whole list if one name does not resolve.
func (z zooKeeper) locate(ctx context.Context, name string) (string, error) {
	timedOut := fmt.Errorf("ZooKeeper did not answer within %s", zooKeeperTimeout)
	ctx, cancel := context.WithTimeoutCause(ctx, zooKeeperTimeout, timedOut)
	defer cancel()
	type answer struct {
		addr string
		err  error
	}
	answers := make(chan answer, len(z.members))
	next := time.NewTimer(0)
	defer next.Stop()
	var asked, answered int
	for {
		select {
		case <-next.C:
			if asked < len(z.members) {
				member := z.members[asked]
				asked++
				next.Reset(zooKeeperHeadStart)
				go func() {
					addr, err := askMember(member, path.Join(z.znode, name))
					answers <- answer{addr, err}
				}()
			}
		case a := <-answers:
			answered++
			isFinal := a.err == nil || errors.Is(a.err, errNoZnode)
			if isFinal || answered == len(z.members) {
				return a.addr, a.err
			}
			next.Reset(0)
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

func askMember(member, znode string) (addr string, err error) {
	// Every failure is returned, so the library's log says nothing new.
	session, _, err := zk.Connect([]string{member}, zooKeeperTimeout, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return "", fmt.Errorf("cannot ask ZooKeeper at %s: %w", member, err)
	}
	defer session.Close()
	content, _, err := session.Get(znode)
	if errors.Is(err, zk.ErrNoNode) {
		return "", fmt.Errorf("ZooKeeper has no %s: %w", znode, errNoZnode)
	}
	if err != nil {
		return "", fmt.Errorf("cannot ask ZooKeeper at %s: %w", member, err)
	}
	addr, ok := parseZnode(content)
	if !ok {
		return "", fmt.Errorf("the znode %s was not written by HBase", znode)
	}
	return addr, nil
}

// parseZnode reads ff, a length and the writer's name, "PBUF", and a message
// whose first field is the server in both kinds of znode.
func parseZnode(content []byte) (addr string, ok bool) {
	const prefixBytes = 5
	if len(content) < prefixBytes || content[0] != 0xff {
		return "", false
	}
	skipped := min(prefixBytes+int(binary.BigEndian.Uint32(content[1:])), len(content))
	message, marked := bytes.CutPrefix(content[skipped:], []byte("PBUF"))
	var znode pb.Master
	if !marked || proto.Unmarshal(message, &znode) != nil {
		return "", false
	}
	return net.JoinHostPort(znode.Master.GetHostName(), strconv.Itoa(int(znode.Master.GetPort()))), true
}
