package policy

import (
	"errors"
	"strings"
	"time"

	"go.yaml.in/yaml/v4"

	"github.com/lakecache/lakecache/internal/doubt"
	"github.com/lakecache/lakecache/lake"
)

// The keys of a rule that keeps a table warm. They are for that table alone, so they aren't inherited.
const (
	keyKeepWarm = "keep_warm"
	keyLocation = "location"
	keyWarmRate = "warm_rate"
)

// A KeepWarm is a table whose new files the cluster loads before they are asked for.
type KeepWarm struct {
	// Location is the table's folder, as mount/key or an origin URI, with no trailing slash.
	Location string
	// BytesPerSecond limits the loading. It is zero if the rule doesn't say.
	BytesPerSecond int64
	// NewestPartitions and MaxPartitionAge are the limits in force for the rule's scope, or zero for none.
	NewestPartitions int
	MaxPartitionAge  time.Duration
	// Scope and Line are the rule's.
	Scope lake.Scope
	Line  int
}

// KeepWarm returns the tables to keep warm, in the file's order.
func (p *Policy) KeepWarm() []KeepWarm {
	tables := make([]KeepWarm, len(p.warm))
	for i, t := range p.warm {
		v := p.resolve(t.Scope)
		if count := v.get(fieldNewest); count.limits() {
			t.NewestPartitions = int(count.value)
		}
		if age := v.get(fieldMaxAge); age.limits() {
			t.MaxPartitionAge = max(time.Duration(age.value), 1)
		}
		tables[i] = t
	}
	return tables
}

// readKeepWarm reads those of a rule's keys that keep its table warm.
func (b *builder) readKeepWarm(r *rule, targets []target, n *yaml.Node, values map[string]*yaml.Node) error {
	if values[keyKeepWarm] == nil {
		for _, key := range []string{keyLocation, keyWarmRate} {
			if value := values[key]; value != nil {
				return errorAt(value.Line, `%q does nothing without "keep_warm: true"`, key)
			}
		}
		return nil
	}
	on, err := readSetting(values[keyKeepWarm], keyKeepWarm, parseSwitch)
	if err != nil || on.value == 0 {
		return err
	}
	if values[keyLocation] == nil {
		return errorAt(on.line, `keep_warm needs the table's folder, as in "location: lake/sales.db/orders"`)
	}
	scope := targets[0].main
	if len(targets) > 1 || scope.wild() {
		return errorAt(on.line, "keep_warm is for one table, but the rule has a wildcard or several scopes")
	}
	location, err := readText(n, values, keyLocation)
	if err != nil {
		return err
	}
	t := KeepWarm{Location: strings.TrimRight(location, "/"), Scope: lake.Scope(scope.String()), Line: r.line}
	if folder, isMetadata := TableFolder(lake.Path(t.Location)); isMetadata {
		return errorAt(values[keyLocation].Line, "keep_warm follows a table's folder, not a file of its metadata: write %.200q", folder)
	}
	if first, seen := b.warmAt[t.Location]; seen {
		return errorAt(on.line, "%.200q is kept warm already, by the rule at line %d", t.Location, first)
	}
	if value := values[keyWarmRate]; value != nil {
		b.warn(value, keyWarmRate, doubt.Rate(value.Value))
		rate, err := readSetting(value, keyWarmRate, parseRate)
		if err != nil {
			return err
		}
		t.BytesPerSecond = rate.value
	}
	r.keptWarm, b.warmAt[t.Location] = true, r.line
	b.policy.warm = append(b.policy.warm, t)
	return nil
}

// checkKeepWarm refuses to warm a table that isn't admitted.
func (b *builder) checkKeepWarm() error {
	for _, t := range b.policy.warm {
		if admit, _ := b.policy.resolve(t.Scope).admission(); admit.value == admitNever {
			return errorAt(t.Line, "keep_warm for %q contradicts line %d, which admits none of it", t.Scope, admit.line)
		}
	}
	return nil
}

// parseRate reads a size for each second, such as "50MB" or "50 MB/s".
func parseRate(text string) (int64, error) {
	size, err := lake.ParseSize(strings.TrimSuffix(strings.ToLower(text), "/s"))
	if err != nil || size == 0 {
		return 0, errors.New("it takes the bytes to load each second, above zero, such as 50MB/s")
	}
	return int64(size), nil
}
