package kerberos

import (
	"context"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
)

const lookupTimeout = 3 * time.Second

// spellings returns what a principal may mean on a host. Hadoop puts the host's canonical name for _HOST,
// in lower case. The name as it was given comes first, since a site's reverse DNS may be wrong.
func spellings(principal, host string, canonical func(host string) []string) (names []string) {
	service, rest, _ := strings.Cut(principal, "/")
	instance, _, _ := strings.Cut(rest, "@")
	if instance != "_HOST" {
		return []string{principal}
	}
	for _, h := range append([]string{host}, canonical(host)...) {
		name := service + "/" + strings.ToLower(strings.TrimSuffix(h, ".")) + rest[len(instance):]
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// canonicalNames does as Java's getCanonicalHostName: it takes a name for the host's address only if
// that name leads back to the address.
func canonicalNames(host string) (names []string) {
	ctx, cancel := context.WithTimeout(context.Background(), lookupTimeout)
	defer cancel()
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host) // after any failure, the given name must do
	for _, address := range addresses {
		reverse, _ := net.DefaultResolver.LookupAddr(ctx, address)
		for _, name := range reverse {
			if forward, _ := net.DefaultResolver.LookupHost(ctx, strings.TrimSuffix(name, ".")); slices.Contains(forward, address) {
				names = append(names, name)
			}
		}
	}
	return names
}

// locateServers returns the names that each server may have, without their realm, and realms that say
// where to ask for those. The library can be told a service's realm in no other way.
func (k *Keeper) locateServers() (map[string][]string, *config.Config) {
	realms := *k.realms
	realms.DomainRealm = maps.Clone(realms.DomainRealm)
	servers := map[string][]string{}
	for _, host := range k.cfg.Hosts {
		servers[host] = nil
		for _, principal := range spellings(k.cfg.Service, host, canonicalNames) {
			name, realm, _ := strings.Cut(principal, "@")
			if servers[host] = append(servers[host], name); realm != "" {
				realms.DomainRealm[name[strings.LastIndexByte(name, '/')+1:]] = realm
			}
		}
	}
	return servers, &realms
}

// ServiceName returns the principal of the server on one of [Config.Hosts], without its realm. The
// login then holds a ticket for it.
func (l *Login) ServiceName(host string) (string, error) {
	names := l.servers[host]
	for _, name := range names {
		if _, _, ok := l.Client.GetCachedTicket(name); ok {
			return name, nil
		}
	}
	var failures []string
	for _, name := range names {
		_, _, err := l.Client.GetServiceTicket(name)
		if err == nil {
			return name, nil
		}
		failures = append(failures, name+": "+err.Error())
	}
	return "", fmt.Errorf("asking Kerberos for a ticket to %s", strings.Join(failures, "; or to "))
}
