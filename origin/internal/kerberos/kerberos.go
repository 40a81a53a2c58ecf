// Package kerberos logs an origin in, and names its servers as Hadoop does.
package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"

	krb "github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/keytab"
)

// Config says who to be, and whom to talk to.
type Config struct {
	// Keytab is the file to log in with; without one, the ticket cache at $KRB5CCNAME is used.
	Keytab string
	// Principal picks a name in the keytab, by default the first. _HOST stands for this machine.
	Principal string
	// Service is the principal of the servers on Hosts, such as "nn/_HOST@EXAMPLE.COM".
	Service string
	Hosts   []string
	Log     *slog.Logger
}

// A Keeper keeps one login for all connections, so that a new one seldom troubles the KDC.
// When a handshake fails the login is retired, and the next one reads the keytab or the ticket
// cache again. That covers tickets past renewal, rotated keys and a fresh kinit alike.
type Keeper struct {
	cfg         Config
	realms      *config.Config
	ticketCache string // used if there is no keytab

	loggingIn sync.Mutex // held while talking to the KDC; taken before mu
	mu        sync.Mutex
	current   *Login
}

// A Login is destroyed, which ends its renewals, once it is retired and no connection uses it.
type Login struct {
	Client  *krb.Client
	servers map[string][]string // the principals that each host may have
	users   int                 // connections, and one for being current; guarded by Keeper.mu
}

// New checks the files that a login needs, without asking the KDC. The realms come from $KRB5_CONFIG
// or /etc/krb5.conf.
func New(cfg Config) (*Keeper, error) {
	realms, err := config.Load(cmp.Or(os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf"))
	if _, harmless := errors.AsType[config.UnsupportedDirective](err); err != nil && !harmless {
		return nil, fmt.Errorf("reading the Kerberos realms (KRB5_CONFIG): %w", err)
	}
	k := &Keeper{cfg: cfg, realms: realms}
	if k.cfg.Keytab != "" {
		_, err := k.fromKeytab(realms)
		return k, err
	}
	if k.cfg.Principal != "" {
		return nil, errors.New("a Kerberos principal needs a keytab")
	}
	name := cmp.Or(os.Getenv("KRB5CCNAME"), fmt.Sprintf("/tmp/krb5cc_%d", os.Getuid()))
	k.ticketCache = strings.TrimPrefix(name, "FILE:")
	if _, err := os.Stat(k.ticketCache); err != nil {
		return nil, fmt.Errorf("HDFS wants Kerberos: give a keytab, or run kinit with KRB5CCNAME=FILE:PATH (%w)", err)
	}
	return k, nil
}

func (k *Keeper) fromKeytab(realms *config.Config) (*krb.Client, error) {
	data, err := os.ReadFile(k.cfg.Keytab)
	if err != nil {
		return nil, fmt.Errorf("reading the keytab: %w", err)
	}
	table := keytab.New()
	if !parses(table, data) {
		return nil, fmt.Errorf("%s is not a keytab, or is empty", k.cfg.Keytab)
	}
	var names []string
	for _, e := range table.Entries {
		names = append(names, e.Principal.String())
	}
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	wanted := spellings(cmp.Or(k.cfg.Principal, names[0]), host, canonicalNames)
	for _, want := range wanted {
		if i := slices.IndexFunc(names, func(name string) bool { return name == want || strings.HasPrefix(name, want+"@") }); i >= 0 {
			name, realm, _ := strings.Cut(names[i], "@")
			// Active Directory doesn't answer the library's offer of FAST.
			return krb.NewWithKeytab(name, realm, table, realms, krb.DisablePAFXFAST(true)), nil
		}
	}
	return nil, fmt.Errorf("keytab %s has no key for %s, only for %s", k.cfg.Keytab, strings.Join(wanted, " or "), strings.Join(slices.Compact(names), ", "))
}

// parses drops the parser's panics and errors, which quote the file's bytes, which are keys.
func parses(table *keytab.Keytab, data []byte) (ok bool) {
	defer func() { _ = recover() }()
	return table.Unmarshal(data) == nil && len(table.Entries) > 0
}

func (k *Keeper) fromTicketCache(realms *config.Config) (*krb.Client, error) {
	cache, err := credentials.LoadCCache(k.ticketCache)
	if err != nil {
		return nil, err
	}
	return krb.NewFromCCache(cache, realms, krb.DisablePAFXFAST(true))
}

// Acquire returns the current login, making one if need be. The caller releases it.
func (k *Keeper) Acquire() (*Login, error) {
	k.loggingIn.Lock()
	defer k.loggingIn.Unlock()
	if l := k.share(); l != nil {
		return l, nil
	}
	load := k.fromKeytab
	if k.cfg.Keytab == "" {
		load = k.fromTicketCache
	}
	servers, realms := k.locateServers()
	client, err := load(realms)
	if err == nil {
		err = client.Login()
	}
	if err != nil {
		// Only the text: a missing keytab must not look like a missing file of the lake.
		return nil, fmt.Errorf("logging in to Kerberos with %s: %s", cmp.Or(k.cfg.Keytab, k.ticketCache), err.Error())
	}
	k.cfg.Log.Info("logged in to Kerberos", "principal", client.Credentials.UserName()+"@"+client.Credentials.Realm())
	k.mu.Lock()
	defer k.mu.Unlock()
	k.current = &Login{Client: client, servers: servers, users: 2}
	return k.current, nil
}

func (k *Keeper) share() *Login {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.current != nil {
		k.current.users++
	}
	return k.current
}

// Release ends a use of l.
func (k *Keeper) Release(l *Login) {
	k.mu.Lock()
	l.users--
	last := l.users == 0
	k.mu.Unlock()
	if last {
		l.Client.Destroy()
	}
}

// Retire keeps new connections from using l.
func (k *Keeper) Retire(l *Login) {
	k.mu.Lock()
	wasCurrent := k.current == l
	if wasCurrent {
		k.current = nil
	}
	k.mu.Unlock()
	if wasCurrent {
		k.Release(l)
	}
}

// Close retires the current login.
func (k *Keeper) Close() {
	k.loggingIn.Lock()
	defer k.loggingIn.Unlock()
	if l := k.share(); l != nil {
		k.Retire(l)
		k.Release(l)
	}
}
