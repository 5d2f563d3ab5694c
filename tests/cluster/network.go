package cluster

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
)

// behindProxy is where proxied region servers listen. They advertise
// localhost, where the proxy has taken the same port.
const behindProxy = "127.0.0.2"

// Network is a proxy in front of every region server. Its faults strike only
// promtsd's connections, so HBase itself stays healthy. It is safe for
// concurrent use.
type Network struct {
	listeners []net.Listener

	mu    sync.Mutex
	links map[*link]struct{}
}

type link struct {
	client, server            net.Conn
	holdRequests, loseReplies atomic.Bool
	released                  chan struct{}
	release                   func()
}

func newNetwork(ports []int) (*Network, error) {
	n := &Network{links: map[*link]struct{}{}}
	for _, port := range ports {
		listener, err := net.Listen("tcp", loopback(port))
		if err != nil {
			n.close()
			return nil, err
		}
		n.listeners = append(n.listeners, listener)
		go func() {
			for {
				client, err := listener.Accept()
				if err != nil {
					return
				}
				go n.serve(client, net.JoinHostPort(behindProxy, strconv.Itoa(port)))
			}
		}()
	}
	return n, nil
}

func (n *Network) serve(client net.Conn, target string) {
	defer client.Close()
	server, err := net.Dial("tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	l := &link{client: client, server: server, released: make(chan struct{})}
	l.release = sync.OnceFunc(func() { close(l.released) })
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.links, l)
	}()
	go func() {
		pump(server, func(reply []byte) error {
			if l.loseReplies.Load() {
				return nil
			}
			_, err := client.Write(reply)
			return err
		})
		client.Close()
	}()
	first := true
	pump(client, func(request []byte) error {
		// A connection opens with the name of its user.
		if first && bytes.Contains(request, []byte("promtsd")) {
			n.mu.Lock()
			n.links[l] = struct{}{}
			n.mu.Unlock()
		}
		first = false
		if l.holdRequests.Load() {
			<-l.released
		}
		_, err := server.Write(request)
		return err
	})
}

func pump(from io.Reader, deliver func([]byte) error) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || deliver(buffer[:n]) != nil {
			return
		}
	}
}

// each strikes the open connections and returns their number.
func (n *Network) each(strike func(*link)) int {
	n.mu.Lock()
	defer n.mu.Unlock()
	for l := range n.links {
		strike(l)
	}
	return len(n.links)
}

// Cut closes the open connections, and returns their number.
func (n *Network) Cut() int {
	return n.each(func(l *link) {
		l.client.Close()
		l.server.Close()
		l.release()
	})
}

// LoseReplies makes the open connections deliver requests and never again a
// reply, and returns their number. New connections work.
func (n *Network) LoseReplies() int {
	return n.each(func(l *link) { l.loseReplies.Store(true) })
}

// Hang makes the open connections stop reading requests, and returns their
// number. New connections work.
func (n *Network) Hang() int {
	return n.each(func(l *link) { l.holdRequests.Store(true) })
}

// Release delivers the requests that Hang held back, however late.
func (n *Network) Release() {
	n.each(func(l *link) {
		if l.holdRequests.Load() {
			l.release()
			delete(n.links, l) // It can be held only once.
		}
	})
}

func (n *Network) close() {
	for _, listener := range n.listeners {
		listener.Close()
	}
	n.Cut()
}
