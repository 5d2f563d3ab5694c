package hbase

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tsuna/gohbase/zk"
)

const (
	zooKeeperTimeout = 3 * time.Second
	// zooKeeperHeadStart is how long a member has before the next is asked too.
	zooKeeperHeadStart = 200 * time.Millisecond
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
func (z zooKeeper) locate(ctx context.Context, resource zk.ResourceName) (string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, zooKeeperTimeout, fmt.Errorf("ZooKeeper did not answer within %s", zooKeeperTimeout))
	defer cancel()
	type answer struct {
		addr string
		err  error
	}
	answers := make(chan answer, len(z.members))
	next := time.NewTimer(0)
	defer next.Stop()
	for asked, failed := 0, 0; ; {
		select {
		case <-next.C:
			if asked < len(z.members) {
				member := z.members[asked]
				asked++
				next.Reset(zooKeeperHeadStart)
				go func() {
					addr, err := askMember(member, resource.Prepend(z.znode))
					answers <- answer{addr, err}
				}()
			}
		case a := <-answers:
			if failed++; a.err == nil || errors.Is(a.err, errNoZnode) || failed == len(z.members) {
				return a.addr, a.err
			}
			next.Reset(0)
		case <-ctx.Done():
			return "", context.Cause(ctx)
		}
	}
}

func askMember(member string, path zk.ResourceName) (addr string, err error) {
	defer func() {
		// gohbase trusts the znode's content.
		if problem := recover(); problem != nil {
			err = fmt.Errorf("the znode %s was not written by HBase: %v", path, problem)
		}
	}()
	addr, err = zk.NewClient(member, zooKeeperTimeout).LocateResource(path)
	switch {
	case err == nil:
		return addr, nil
	case strings.Contains(err.Error(), "node does not exist"): // gohbase does not wrap errors.
		return "", fmt.Errorf("ZooKeeper has no %s: %w", path, errNoZnode)
	default:
		return "", fmt.Errorf("cannot ask ZooKeeper at %s: %w", member, err)
	}
}
