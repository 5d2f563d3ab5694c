package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"
)

// profiled does the work and, if -profile is set, saves promtsd's CPU profile of
// it and its heap profile afterwards. A later phase of the same name replaces them.
func (b *bench) profiled(s *server, phase string, work func() error) error {
	if b.profileDir == "" || s.name != promtsdName {
		return work()
	}
	if err := os.MkdirAll(b.profileDir, 0o755); err != nil {
		return err
	}
	conn, err := net.DialTimeout("tcp", s.Addr, patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := fmt.Fprintf(conn, "GET /debug/pprof/profile?seconds=3600 HTTP/1.1\r\nHost: %s\r\n\r\n", s.Addr); err != nil {
		return err
	}
	if err := work(); err != nil {
		return err
	}
	// The server ends the profile when our half of the connection closes.
	if err := errors.Join(conn.(*net.TCPConn).CloseWrite(), conn.SetDeadline(time.Now().Add(patience))); err != nil {
		return err
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		return err
	}
	words := regexp.MustCompile(`\w+`).FindAllString(strings.ToLower(b.suite+" "+phase), -1)
	stem := filepath.Join(b.profileDir, strings.Join(words, "-"))
	return errors.Join(
		save(stem+".cpu.pprof", func() ([]byte, error) { return readReply(response, new(bytes.Buffer)) }),
		save(stem+".heap.pprof", func() ([]byte, error) { return s.call(request{path: "/debug/pprof/heap"}, new(bytes.Buffer)) }))
}
