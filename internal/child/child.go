// Package child runs a cachenode or an affinity-router as a child process, for the demo and tests.
package child

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
)

// logBytes is how much of a daemon's latest log is kept.
const logBytes = 1 << 20

// Addresses are where a daemon listens, as its log gives them.
type Addresses struct {
	ID                                 string
	HTTP, GRPC, Gossip, Admin, WebHDFS string
}

// A Daemon is a running child.
type Daemon struct {
	Addresses
	cmd *exec.Cmd

	exited  chan struct{} // closed once exitErr is set
	exitErr error

	mu  sync.Mutex
	log []byte
}

// Loopback returns the flags that put a node, or else a router, on free ports of a host.
func Loopback(host string, node bool) []string {
	flags := []string{"--http", host + ":0", "--grpc", host + ":0", "--gossip", host + ":0"}
	if node {
		flags = append(flags, "--admin", host+":0")
	}
	return flags
}

// Start runs cmd and waits until the daemon is ready. On Linux it dies with this process.
func Start(ctx context.Context, cmd *exec.Cmd) (*Daemon, error) {
	cmd.Args = append(cmd.Args, "--log-format=json")
	cmd.SysProcAttr = attributes()
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	d := &Daemon{cmd: cmd, exited: make(chan struct{})}
	ready := make(chan struct{})
	go d.follow(stderr, ready)
	select {
	case <-ready:
		return d, nil
	case <-d.exited:
		return nil, fmt.Errorf("%w: %s", errors.Join(errors.New("it didn't start"), d.exitErr), strings.TrimSpace(d.Log()))
	case <-ctx.Done():
		d.Kill()
		return nil, fmt.Errorf("%w: %s", ctx.Err(), strings.TrimSpace(d.Log()))
	}
}

func (d *Daemon) follow(stderr io.Reader, ready chan<- struct{}) {
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadBytes('\n')
		d.mu.Lock()
		d.log = append(d.log[max(len(d.log)-logBytes, 0):], line...)
		d.mu.Unlock()
		if err != nil {
			break
		}
		var record struct {
			Msg string
			Addresses
		}
		if ready == nil || json.Unmarshal(line, &record) != nil {
			continue
		}
		switch record.Msg {
		case "listening":
			d.Addresses = record.Addresses
		case "ready":
			close(ready)
			ready = nil
		}
	}
	d.exitErr = d.cmd.Wait()
	close(d.exited)
}

// Log returns the latest part of what the daemon has logged.
func (d *Daemon) Log() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	return string(d.log)
}

// PID returns the daemon's process ID.
func (d *Daemon) PID() int { return d.cmd.Process.Pid }

// Signal sends the daemon a signal, such as SIGSTOP.
func (d *Daemon) Signal(signal os.Signal) error { return d.cmd.Process.Signal(signal) }

// Alive reports whether the daemon hasn't exited.
func (d *Daemon) Alive() bool {
	select {
	case <-d.exited:
		return false
	default:
		return true
	}
}

// Kill is kill -9. It returns once the daemon is gone.
func (d *Daemon) Kill() {
	_ = d.Signal(os.Kill) // it may be gone already
	<-d.exited
}

// Stop asks the daemon to stop, and returns how it exited.
func (d *Daemon) Stop() error {
	_ = d.Signal(syscall.SIGTERM) // it may be gone already
	<-d.exited
	return d.exitErr
}
