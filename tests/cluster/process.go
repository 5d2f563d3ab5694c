package cluster

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

// patience bounds every wait for a program. It allows for a very busy machine.
const patience = 3 * time.Minute

// Process is a child program that can be stopped and started again.
type Process struct {
	// Args is the command line. A change applies to the next start.
	Args []string

	name    string
	logPath string
	ready   func(context.Context) error
	cmd     *exec.Cmd
	exited  chan struct{}
}

func newProcess(name, dir string, args ...string) *Process {
	return &Process{Args: args, name: name, logPath: filepath.Join(dir, name+".log")}
}

// Launch starts the program without waiting for it to serve.
func (p *Process) Launch() error {
	if p.Running() {
		return fmt.Errorf("%s is running already", p.name)
	}
	log, err := os.OpenFile(p.logPath, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Args[0], p.Args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = filepath.Dir(p.logPath), log, log
	exited, err := spawn(cmd)
	if err != nil {
		return fmt.Errorf("start %s: %w", p.name, err)
	}
	p.cmd, p.exited = cmd, exited
	return nil
}

// spawn starts cmd and returns a channel that closes when it has exited.
func spawn(cmd *exec.Cmd) (chan struct{}, error) {
	cmd.SysProcAttr = dieWithParent()
	started, exited := make(chan error), make(chan struct{})
	go func() {
		// The kernel kills the child when the thread that forked it ends.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			_ = cmd.Wait() // The outcome stays in cmd.ProcessState.
		}
		close(exited)
	}()
	return exited, <-started
}

// output runs cmd to its end and returns all that it printed.
func output(cmd *exec.Cmd) (string, error) {
	var printed strings.Builder
	cmd.Stdout, cmd.Stderr = &printed, &printed
	exited, err := spawn(cmd)
	if err != nil {
		return "", err
	}
	<-exited
	if !cmd.ProcessState.Success() {
		err = fmt.Errorf("%s: %w\n%s", cmd.Args[0], &exec.ExitError{ProcessState: cmd.ProcessState}, tail(printed.String()))
	}
	return printed.String(), err
}

// WaitReady waits until the program serves, and fails at once if it exits.
func (p *Process) WaitReady() error {
	err := poll(func(ctx context.Context) error {
		if !p.Running() {
			return finalError{errors.New("it has exited")}
		}
		if p.ready == nil {
			return nil
		}
		return p.ready(ctx)
	})
	if err != nil {
		return fmt.Errorf("%s did not become ready: %w\n%s", p.name, err, tail(p.Logs()))
	}
	return nil
}

// Restart kills the program if it is running, starts it again on the same
// ports and files, and waits until it serves.
func (p *Process) Restart() error {
	p.Kill()
	if err := p.Launch(); err != nil {
		return err
	}
	return p.WaitReady()
}

// Running reports whether the program has been started and has not exited.
func (p *Process) Running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return p.cmd != nil
	}
}

// PID returns the process ID of the latest start.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Signal sends a signal to the program.
func (p *Process) Signal(signal os.Signal) error { return p.cmd.Process.Signal(signal) }

// Pause sends SIGSTOP.
func (p *Process) Pause() error { return p.Signal(syscall.SIGSTOP) }

// Resume sends SIGCONT.
func (p *Process) Resume() error { return p.Signal(syscall.SIGCONT) }

// Kill sends SIGKILL, if the program is running, and waits for its end.
func (p *Process) Kill() {
	if p.Running() {
		_ = p.Signal(syscall.SIGKILL) // It fails only if the program has just exited.
		<-p.exited
	}
}

// Terminate sends SIGTERM and waits. An exit status other than 0 is an error.
func (p *Process) Terminate() error {
	if err := p.Signal(syscall.SIGTERM); err != nil {
		return fmt.Errorf("terminate %s: %w", p.name, err)
	}
	select {
	case <-p.exited:
	case <-time.After(patience):
		p.Kill()
	}
	if !p.cmd.ProcessState.Success() {
		return fmt.Errorf("%s after SIGTERM: %s\n%s", p.name, p.cmd.ProcessState, tail(p.Logs()))
	}
	return nil
}

// PeakRSS returns the most resident memory, in bytes, that the running program
// has held. It needs Linux.
func (p *Process) PeakRSS() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	var kilobytes int64
	if _, err := fmt.Sscan(peak, &kilobytes); err != nil {
		return 0, fmt.Errorf("read the peak memory of %s: %w", p.name, err)
	}
	return kilobytes << 10, nil
}

// Logs returns all that the program has printed, over all its starts.
func (p *Process) Logs() string {
	text, err := os.ReadFile(p.logPath)
	if err != nil {
		return err.Error()
	}
	return string(text)
}

func tail(text string) string { return text[max(0, len(text)-6000):] }

// finalError ends a poll.
type finalError struct{ error }

// poll tries until it succeeds, fails with a finalError or runs out of patience.
func poll(try func(context.Context) error) error {
	deadline := time.Now().Add(patience)
	for pause := 5 * time.Millisecond; ; pause = min(pause*3/2, 200*time.Millisecond) {
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		err := try(ctx)
		cancel()
		if err == nil || errors.As(err, new(finalError)) || time.Now().After(deadline) {
			return err
		}
		time.Sleep(pause)
	}
}

func answersOK(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		request.Close = true
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %s: %s", url, response.Status, body)
		}
		return err
	}
}

// FreePort returns a loopback port on which nothing listens. It lies below the
// range for outgoing connections, so none takes it while a program restarts.
func FreePort() (port int, err error) {
	for range 100 {
		port = 10000 + rand.IntN(22000)
		// Its server may take seconds to listen. Holding the UDP port of the same
		// number keeps every test process from choosing it meanwhile.
		var claim net.PacketConn
		claim, err = net.ListenPacket("udp", loopback(port))
		if err != nil {
			continue
		}
		claimedPorts.Store(port, claim)
		var listener net.Listener
		listener, err = net.Listen("tcp", loopback(port))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a free port: %w", err)
}

// claimedPorts keeps the collector from closing them.
var claimedPorts sync.Map

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
