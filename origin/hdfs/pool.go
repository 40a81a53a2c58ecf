package hdfs

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/lakecache/lakecache/lake"
	"github.com/lakecache/lakecache/origin/internal/kerberos"
)

// idleTime is how long an unused session stays open. It is short because the library renews its
// lease every second, needed or not, and hundreds of nodes share the namenode.
const idleTime = 5 * time.Second

var errClosed = fmt.Errorf("%w: the origin is closed", lake.ErrOrigin)

// A lane bounds the calls of one sort that run at once, so that slow ones can't hold up the others.
type lane chan struct{}

// A pool runs calls on sessions with whichever namenode is active.
//
// It does the failover itself. The library shuns a namenode for 5 s after any failure, and may
// send a request again to the next one; so each session knows one address, and ends at its first fault.
type pool struct {
	cfg       Config
	addresses []string
	options   hdfs.ClientOptions
	kerberos  *kerberos.Keeper // nil without Kerberos
	suspects  suspects

	lookups, reads, changes, uploads lane

	closed    context.Context
	setClosed context.CancelFunc

	mu struct {
		sync.Mutex // leaf lock
		active     int
		idle       []idleSession // all with the active namenode; the latest is last
	}
}

type idleSession struct {
	*session
	expiry *time.Timer
}

func newPool(host string, cfg Config) (*pool, error) {
	settings, err := loadSettings(cfg.ConfDir)
	if err != nil {
		return nil, err
	}
	addresses, err := namenodes(host, settings)
	if err != nil {
		return nil, err
	}
	if err := cfg.setDefaults(len(addresses)); err != nil {
		return nil, err
	}
	p := &pool{
		cfg: cfg, addresses: addresses, options: hdfs.ClientOptionsFromConf(settings),
		suspects: suspects{since: map[string]time.Time{}},
		lookups:  make(lane, 8),
		reads:    make(lane, 32),
		changes:  make(lane, 8),
		uploads:  make(lane, maxUploads),
	}
	switch secure := p.options.KerberosClient != nil; {
	case secure && p.options.KerberosServicePrincipleName == "":
		err = errors.New("the Hadoop settings ask for Kerberos, but lack dfs.namenode.kerberos.principal")
	case secure:
		login := kerberos.Config{Keytab: cfg.Keytab, Principal: cfg.Principal, Service: settings["dfs.namenode.kerberos.principal"], Log: cfg.Log}
		for _, address := range addresses {
			login.Hosts = append(login.Hosts, hostOf(address))
		}
		p.kerberos, err = kerberos.New(login)
	case cfg.Keytab != "" || cfg.Principal != "":
		err = errors.New("a keytab or principal is given, but hadoop.security.authentication isn't kerberos: set HADOOP_CONF_DIR")
	default:
		p.options.User, err = cfg.simpleUser()
	}
	if err != nil {
		return nil, err
	}
	p.closed, p.setClosed = context.WithCancel(context.Background())
	return p, nil
}

func hostOf(address string) string {
	host, _, _ := net.SplitHostPort(address) // namenodes has checked it
	return host
}

// run repeats a call until it gets an answer: nil, or an error with a kind from package lake.
func (p *pool) run(ctx context.Context, l lane, call func(*session) error) error {
	select {
	case l <- struct{}{}:
		defer func() { <-l }()
	case <-ctx.Done():
		return ctx.Err()
	}
	start, pause := time.Now(), 20*time.Millisecond
	for tries := 1; ; tries++ {
		if err := p.ended(ctx); err != nil {
			return err
		}
		err := p.try(ctx, call)
		switch {
		case isAnswer(err):
			return err
		case p.ended(ctx) != nil:
			return p.ended(ctx)
		case tries <= len(p.addresses):
			continue // at once: the fault may have been a stale connection, or the standby
		case time.Since(start) >= p.cfg.RetryFor:
			return unavailable(err)
		}
		select {
		case <-time.After(pause/2 + rand.N(pause/2)):
		case <-ctx.Done():
		}
		pause = min(2*pause, time.Second)
	}
}

func (p *pool) ended(ctx context.Context) error {
	if p.closed.Err() != nil {
		return errClosed
	}
	return ctx.Err()
}

func (p *pool) try(ctx context.Context, call func(*session) error) error {
	s := p.take()
	s.timeout.Store(int64(p.cfg.Timeout))
	unwatch := context.AfterFunc(ctx, s.abort)
	err := p.connect(s)
	if err == nil {
		err = translate(guard(func() error { return call(s) }))
	}
	interrupted := !unwatch()
	s.closeDatanodes()

	if isAnswer(err) && !interrupted && s.aborted.Err() == nil {
		p.keep(s)
		return err
	}
	p.discard(s)
	if isAnswer(err) || interrupted || errors.Is(err, errDatanodes) {
		return err
	}
	p.moveOn(s.namenode, err)
	if p.kerberos == nil && turnedAway(err) {
		err = fmt.Errorf("%w (as when the namenode wants Kerberos: check HADOOP_CONF_DIR)", err)
	}
	return fmt.Errorf("namenode %s: %w", p.addresses[s.namenode], err)
}

func (p *pool) connect(s *session) error {
	if s.client != nil {
		return nil
	}
	return s.await(func() (err error) {
		options := p.options
		options.Addresses = []string{p.addresses[s.namenode]}
		options.NamenodeDialFunc, options.DatanodeDialFunc = s.dialNamenode, s.dialDatanode
		if p.kerberos != nil {
			if s.login, err = p.kerberos.Acquire(); err != nil {
				return err
			}
			options.KerberosClient = s.login.Client
			if options.KerberosServicePrincipleName, err = s.login.ServiceName(hostOf(options.Addresses[0])); err != nil {
				p.kerberos.Retire(s.login)
				return err
			}
		}
		s.client, err = hdfs.NewClient(options)
		if err != nil && s.login != nil && s.dialled.Load() && s.aborted.Err() == nil {
			p.kerberos.Retire(s.login)
		}
		return err
	})
}

// take returns an idle session, or else one that is yet to connect.
func (p *pool) take() *session {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.mu.idle) > 0 {
		last := len(p.mu.idle) - 1
		s := p.mu.idle[last]
		p.mu.idle = slices.Delete(p.mu.idle, last, last+1)
		s.expiry.Stop()
		if time.Since(s.born) < p.cfg.RecycleAfter {
			return s.session
		}
		p.discard(s.session)
	}
	return p.newSession(p.mu.active)
}

func (p *pool) keep(s *session) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if s.namenode != p.mu.active || p.closed.Err() != nil {
		p.discard(s)
		return
	}
	p.mu.idle = append(p.mu.idle, idleSession{s, time.AfterFunc(idleTime, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if i := slices.IndexFunc(p.mu.idle, func(idle idleSession) bool { return idle.session == s }); i >= 0 {
			p.mu.idle = slices.Delete(p.mu.idle, i, i+1)
			p.discard(s)
		}
	})})
}

// discard doesn't block.
func (p *pool) discard(s *session) {
	s.abort()
	go func() {
		s.strays.Wait()
		if s.client != nil {
			s.client.Close()
		}
		if s.login != nil {
			p.kerberos.Release(s.login)
		}
	}()
}

// moveOn gives up on a namenode and the idle sessions with it, unless another call already has.
func (p *pool) moveOn(failed int, cause error) {
	next := (failed + 1) % len(p.addresses)
	p.mu.Lock()
	first := p.mu.active == failed
	if first {
		p.mu.active = next
		p.discardIdleLocked()
	}
	p.mu.Unlock()
	if first {
		p.cfg.Log.Debug("namenode failed", "address", p.addresses[failed], "next", p.addresses[next], "error", cause)
	}
}

func (p *pool) discardIdleLocked() {
	for _, s := range p.mu.idle {
		s.expiry.Stop()
		p.discard(s.session)
	}
	p.mu.idle = nil
}

// close also ends the calls in flight.
func (p *pool) close() {
	p.setClosed()
	p.mu.Lock()
	p.discardIdleLocked()
	p.mu.Unlock()
	if p.kerberos != nil {
		p.kerberos.Close()
	}
}
